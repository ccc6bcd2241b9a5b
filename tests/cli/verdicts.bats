# No block in use is called lost, no lost one is missed, and nothing is said that was not measured.

load ../lib
load ../cores
load ../heaps

NOT_REACHABLE='[.lost.blocks + .indirectly_lost.blocks, .possibly_lost.blocks] | join(" ")'

after() { # COMMAND
    start_target hiders
    ask_target "$1"
    find_leaks
}

@test "pointers that are unaligned, tagged, into a node, in a file, in the kernel or below a coroutine hold their blocks" {
    for way in packed tagged list tree table file epoll coroutine; do
        after $way
        assert_equal "$way: $(leaks_value "$NOT_REACHABLE") $(<heapsnap.err)" "$way: 0 0 "
        (($(leaks_value .reachable.blocks) >= 100))
    done
}

@test "what only looks like a string, a thread's cache or a dead stack holds its blocks" {
    for way in names cache former-stack; do
        after $way
        assert_equal "$way: $(leaks_value "$NOT_REACHABLE")" "$way: 0 0"
    done
    PRELOAD=libstdc++.so.6 after vectors
    assert_equal "$(leaks_value "$NOT_REACHABLE")" '0 0'
    after middle
    assert_equal "$(leaks_value "$NOT_REACHABLE")" '0 101'
}

@test "an ended thread's stack hides no leak where it has merged with the mapping above" {
    start_target arenas
    ask_target roof
    ask_target short-thread
    find_leaks
    assert_equal "$(leaks_value "$NOT_REACHABLE")" '1 0'
}

@test "a long array in a stripped program is one holder" {
    build hiders.c stripped -s
    start_target ./stripped
    ask_target array
    find_leaks
    assert_match "$(leaks_value '.holders[0] | "\(.name) \(.blocks)"')" '^variable in stripped \(a long array\) 89[0-9][0-9]$'
}

@test "a block is not lost while a variable points to its last word" {
    after last
    assert_equal "$(leaks_value '[.lost.blocks, .indirectly_lost.blocks]')" '[0,0]'
}

@test "an int over the low half of an old pointer casts no doubt on a large lost block" {
    after round
    assert_equal "$(leaks_value "$NOT_REACHABLE")" '1 0'
}

@test "what malloc left in the saved registers of a coroutine holds no block" {
    after context
    assert_equal "$(leaks_value '[.lost.blocks, .possibly_lost.blocks]')" '[100,0]'
}

@test "shared memory is read at the same instant as the rest" {
    after moving
    for _ in $(seq 10); do
        find_leaks
        assert_equal "$(leaks_value "$NOT_REACHABLE")" "0 0"
    done
}

@test "stacks in one mapping, short strings, guard pages and mremap hide no leak" {
    for way in stacks strings guards shrunk; do
        PRELOAD=libstdc++.so.6 after $way
        assert_equal "$way: $(leaks_value "$NOT_REACHABLE") $(<heapsnap.err)" "$way: 100 0 "
        gcore
        find_leaks core
        assert_equal "$way, core: $(leaks_value "$NOT_REACHABLE")" "$way, core: 100 0"
    done
}

@test "a core that lacks a root calls nothing lost, and does not pass" {
    after file
    gcore
    run -1 "$HEAPSNAP" leaks core --fail-on-leak
    assert_match "$output" 'only possibly lost.*Lost +0 B.*cannot tell that nothing is lost'
}

@test "a core that has lost a segment's header says so" {
    after packed
    gcore
    start=$(awk '/rw-p.*hiders$/ { sub(/-.*/, ""); print; exit }' "/proc/$target/maps")
    index=$(readelf -lW core | grep -E '^ +(LOAD|NOTE)' | grep -n "0x0*$start " | cut -d: -f1)
    printf '\0' | dd of=core bs=1 seek=$((64 + 56 * (index - 1))) conv=notrunc
    find_leaks core
    assert_match "$(leaks_value .lost.blocks) $(<heapsnap.err)" '^0 .*lacks .* that its own notes list'
}

@test "a compressed core that fails its checksum is not used" {
    after packed
    gcore
    for pack in 'gzip -1' 'zstd --check' 'xz -0' lz4; do
        $pack <core >packed
        [[ $pack == xz* ]] && back=40 || back=4
        printf 'wxyz' | dd of=packed bs=1 seek=$(($(stat -c %s packed) - back)) conv=notrunc
        run -1 "$HEAPSNAP" strings packed
        assert_match "$output" "data of 'packed' is damaged"
    done
}

@test "census promises of malloc_trim what it then returns, and its advice can be pasted" {
    after free
    promised=$("$HEAPSNAP" census -p "$target" | sed -n 's/.*would return about \([0-9]*\).* MiB.*/\1/p')
    before=$(target_status VmRSS)
    ask_target trim
    assert_near "$promised" $(((before - $(target_status VmRSS)) / 1024)) 1
    assert_near "$promised" 24 2

    after guards
    assert_match "$("$HEAPSNAP" leaks -p "$target")" "heapsnap -p $target --leaks"
}

@test "census names huge pages that are mostly empty, and only if the kernel gave it some" {
    start_target hiders
    ask_target sparse
    huge=$(awk '$1 == "AnonHugePages:" { print int($2 / 1024) }' "/proc/$target/smaps_rollup")
    named=$("$HEAPSNAP" census -p "$target" | sed -n 's/.* \([0-9]*\)\.[0-9] MiB is in huge pages.*/\1/p')
    assert_near "${named:-0}" "$huge" 1
}

check() { # EXPECTED_STATUS COMMAND...
    run "-$1" "$HEAPSNAP" --fail-on-leak -o heap.pb.gz -- "${@:2}"
}

@test "--fail-on-leak judges a command however it is started, and not its wrappers" {
    cp "$(target_path launched)" .
    for way in leak:3 clean:0; do
        printf 'all:\n\t@./launched %s\n' "${way%:*}" >Makefile
        check "${way#*:}" make
        for wrapper in '' env 'timeout 60' './launched spawn'; do
            # shellcheck disable=SC2086
            check "${way#*:}" $wrapper ./launched "${way%:*}"
        done
        check "${way#*:}" sh -c "./launched clean; (./launched ${way%:*} &); true"
    done
    check 3 ./launched fork
    assert_match "$output" 'launched \(PID [0-9]+\) has lost memory.*LOST.*lose'

    build launched.c early.so -shared -fPIC -DLIBRARY
    check 3 env LD_PRELOAD=./early.so ./launched clean
}

@test "--fail-on-leak does not pass if nothing was recorded, or the recording stopped early" {
    check 1 sh -c :
    assert_match "$output" 'cannot tell that nothing is lost'
    start_target leak
    run -1 "$HEAPSNAP" -p "$target" --fail-on-leak --duration 50ms -o heap.pb.gz
    assert_match "$output" 'cannot tell that .* loses nothing: nothing was recorded'

    start_recording --fail-on-leak --sample all --max-overhead 1
    tell_target churn 100000000000
    wait_for_recorder 1
    assert_match "$(<heapsnap.err)" 'loses nothing: the recording stopped early'
}

@test "--leaks has its answer when the process exits as the time ends" {
    for ms in 97 99 100 101 102 104 106 109; do
        run -0 "$HEAPSNAP" --leaks --duration 100ms -o heap.pb.gz -- "$(target_path launched)" until $ms
        assert_match "$output" 'No recorded block is lost'
    done
}

daemon_is_recorded() {
    grep -qs heapsnap-gate "/proc/$(pgrep -P "$recorder" -r S -x launched)/maps"
}

@test "a daemon is recorded after its launcher has gone" {
    background "$HEAPSNAP" --children --leaks --sample all -o heap.pb.gz -- "$(target_path launched)" daemon
    recorder=$!
    wait_for daemon_is_recorded
    touch go
    wait_for_recorder
    assert_equal "$(pprof_flat inuse_objects serve)" 100

    rm go
    run -0 "$HEAPSNAP" -o heap.pb.gz -- sh -c "$(target_path launched) daemon >/dev/null 2>&1 3>&-"
    touch go
    assert_match "$output" 'has left process [0-9]+ running.*add --children'
}

@test "the last process to exit keeps what it held, though an earlier one takes longer to judge" {
    run -0 "$HEAPSNAP" --children --leaks --sample all -o heap.pb.gz -- "$(target_path launched)" heavy
    assert_equal "$(pprof_flat inuse_objects serve)" 100
}

@test "what a worker held until it exited is not held" {
    start_target brood
    ask_target fork
    start_exact_recording --children
    ask_target leak 100
    ask_target reap
    stop_recording
    assert_equal "$(pprof_flat alloc_space leak_here) $(pprof_flat inuse_space leak_here)" "20000 0"
}
