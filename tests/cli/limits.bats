# A process that is near one of its limits is not pushed over it, nor stopped for long.
# shellcheck disable=SC2154 # lib.bash sets the variables

load ../lib
load ../cores
load ../limits
load ../incidents

@test "a daemon at 90 % of its limit lives through every command, from inside its cgroup and outside" {
    start_at_limit 200
    for place in inside outside; do
        for command in "${COMMANDS_AT_LIMIT[@]}"; do
            echo "$place, $command"
            try_at_limit $place "$command"
        done
    done
    assert_equal "$(try_at_limit inside threads) $(try_at_limit inside 'record --duration 100ms')" "answered answered"
}

@test "what fits neither heapsnap's share nor a disk is refused with the figures, on a core too" {
    start_at_limit 100
    gcore --freeze
    for command in "leaks core" "census --freeze -p $target"; do
        # shellcheck disable=SC2086 # it is several words
        TMPDIR=/dev/shm run -1 inside "$HEAPSNAP" $command
        assert_match "$output" 'needs more than the [0-9.]+ .iB of memory that heapsnap may take, of the [0-9.]+ MiB .*outside that cgroup'
    done
    run -1 inside "$HEAPSNAP" gcore "$target" --freeze -o /dev/shm/core-$$
    assert_match "$output" 'would lie in memory: the core needs 9[0-9.]+ MiB'
    inside "$HEAPSNAP" gcore "$target" --freeze -o second
    assert_equal "$(count_oom_kills)" 0
}

@test "a recording gives way when the daemon grows into its memory" {
    start_target hog
    limit_memory 200
    : >heapsnap.err
    background inside "$HEAPSNAP" -p "$target" -o heap.pb.gz >heapsnap.out 2>heapsnap.err
    recorder=$!
    wait_for grep -q '^heapsnap: recording' heapsnap.err
    for _ in $(seq 185); do
        ask_target grow 1
        sleep 0.03
    done
    wait_for_recorder 1
    assert_match "$(<heapsnap.err)" 'stopped early: recording for longer needs more than .* memory that heapsnap may take'
    assert_match "$(<heapsnap.err)" 'too little memory could be spared for debug information'
    (($(pprof_cum inuse_space main) > 100000000))
    assert_equal "$(count_oom_kills) $(gate_data_kib)" "0 "
}

@test "heapsnap pays for the gate's table, so that it takes nothing from the daemon's limit" {
    charged_kib() { # what cannot be dropped
        awk '$1 ~ /^(rss|anon|shmem)$/ { sum += $2 } END { print int(sum / 1024) }' "$cgroup/memory.stat"
    }
    start_target leak
    limit_memory 200
    start_exact_recording
    for _ in $(seq 10); do
        ask_target leak 4000
        sleep 0.3
    done
    (($(gate_data_kib) > 2048))
    sleep 2 # the kernel adds its counters up that often
    during=$(charged_kib)
    stop_recording
    sleep 2
    echo "$during KiB during the recording, $(charged_kib) after it"
    ((during - $(charged_kib) < 512))
}

@test "the limit is seen from a sidecar's cgroup namespace, and one that is hidden means no clone" {
    start_at_limit 100
    mkdir "$cgroup.sidecar"
    cleanups+=("rmdir $cgroup.sidecar")
    hide='umount -l /sys/fs/cgroup && exec "$@"'
    run -0 env cgroup="$cgroup.sidecar" bash -c "$(declare -f inside); inside \"\$@\"" - \
        unshare --cgroup --mount sh -c "$hide" - "$HEAPSNAP" gcore "$target" -o /dev/null --max-pause 1m
    assert_match "$output" 'it has room for [0-9.]+ MiB more memory'

    start_target /usr/bin/unshare --mount sh -c "$hide" - "$(target_path hog)"
    limit_memory 1000
    run -0 nsenter --mount="/proc/$target/ns/mnt" "$HEAPSNAP" gcore "$target" -o /dev/null
    assert_match "$output" 'its cgroup is not mounted'
}

@test "a freeze is refused if it would pass --max-pause, and is ended if it does" {
    start_at_limit 100
    for command in 1:gcore 0:leaks 0:census 0:strings; do
        run "-${command%:*}" "$HEAPSNAP" "${command#*:}" -p "$target" -o /dev/null --max-pause 50ms
        assert_match "$output" 'clone is not safe .*would stop it for about [0-9.]+ ms, past --max-pause 50 ms.*--freeze'
        [[ $command == *gcore ]] || assert_match "$output" 'read while it runs'
    done
    run -1 "$HEAPSNAP" -p "$target" -o /dev/null --leaks --duration 10ms --max-pause 50ms
    assert_match "$output" 'cannot tell what is lost: .*past --max-pause'

    # Nothing reads this core, so only the deadline can end the pause.
    GROW_MIB=0 hold_gcore
    assert_target_healthy
    finish_gcore 1
    assert_match "$(<heapsnap.err)" 'let go at --max-pause 1.0 s.*--freeze'
}

@test "leaks, census and strings read a daemon while it runs if it may not be frozen" {
    start_limited_grower 110 lose-text 95 1000
    run -3 "$HEAPSNAP" leaks -p "$target" --max-pause 50ms --fail-on-leak -o why.json
    assert_near "$(why_value .lost.bytes)" $((95 * 3 << 18)) $((3 << 20))
    "$HEAPSNAP" census -p "$target" --max-pause 50ms -o why.json
    assert_match "$(why_value '[.texts[0].name, .warnings]')" 'ticket number N.*read while it runs'
    "$HEAPSNAP" strings -p "$target" --max-pause 50ms -o why.json
    assert_equal "$(why_value .patterns[0].string)" 'ticket number N'
    kill "$target"

    rm go said
    start_limited_grower 110 queue 95 1000
    run -1 "$HEAPSNAP" leaks -p "$target" --max-pause 50ms --fail-on-leak -o why.json
    assert_equal "$(why_value .lost.blocks)" 0
}

@test "a clone that would take too long is refused" {
    start_target hog
    ask_target grow 500
    run -1 gcore --max-pause 5ms
    assert_match "$output" 'making one would stop it for about'
}

@test "--leaks does not hold up a process that was killed, nor a large one past --max-pause" {
    start_target hog
    start_recording --leaks
    kill -KILL "$target"
    wait_for_recorder 1
    assert_match "$(<heapsnap.err)" 'it was killed, and its end was not held up'

    start_target hog
    ask_target grow 200
    start_recording --leaks --max-pause 200ms
    tell_target exit
    wait_for_recorder 1
    assert_match "$(<heapsnap.err)" 'cannot tell what is lost: .*past --max-pause 200 ms'

    start_target hog
    start_recording --leaks --freeze
    kill -KILL "$target"
    wait_for_recorder
}

@test "under RLIMIT_AS and RLIMIT_DATA, a malloc that worked before a recording works after it" {
    for limit in as:VmSize data:VmData; do
        for spare_mib in 10 100 1000; do
            start_target leak
            ask_target leak 1
            prlimit --pid "$target" "--${limit%:*}=$((($(target_status "${limit#*:}") + spare_mib * 1024 + 128) * 1024))"
            assert_equal "$(ask_target try $spare_mib)" 1
            record_command leak 10
            assert_equal "$(pprof_flat inuse_space leak_here) $(ask_target try $spare_mib)" "$answer 1"
            assert_match "$spare_mib $(summary_note Engine)" '^(10 probe|100+ gate)'
        done
    done
}

@test "a process that is a few mappings short of vm.max_map_count keeps them" {
    start_target leak
    mappings=$(ask_target spare-mappings 2)
    for engine in auto probe; do
        run -1 "$HEAPSNAP" -p "$target" --engine $engine --duration 10ms
        assert_match "$output" 'left under vm.max_map_count'
    done
    "$HEAPSNAP" census -p "$target"
    assert_equal "$(ask_target spare-mappings 2)" 2
    ((mappings > 60000))
}

@test "a clone does not take one of the last processes that a user may have" {
    cp "$(target_path leak)" /tmp/leak-$$
    cleanups+=("rm /tmp/leak-$$")
    start_target /usr/bin/setpriv --reuid=54321 --regid=54321 --clear-groups prlimit --nproc=3 /tmp/leak-$$
    run -0 gcore
    assert_match "$output" 'it is near its limit on processes'
}
