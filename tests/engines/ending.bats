# However a recording ends, the profile is written and the target is as it was.

load ../lib

@test "the profile is written on SIGINT, SIGTERM and SIGHUP" {
    start_target leak
    for signal in INT TERM HUP; do
        start_exact_recording
        leaked=$(ask_target leak 10)
        kill "-$signal" "$recorder"
        wait_for_recorder
        assert_equal "$(pprof_flat inuse_space leak_here)" "$leaked"
        rm heap.pb.gz
    done
}

@test "the profile is written on time-out" {
    start_target leak
    tell_target drip 1000
    start_recording --duration 300ms
    wait_for_recorder
    (($(pprof_flat inuse_space leak_here) > 0))
}

@test "the profile is written, with names, when the target exits and its file is gone" {
    build leak.c doomed
    start_target ./doomed
    start_exact_recording
    rm doomed
    leaked=$(ask_target leak 10)
    tell_target exit
    wait_for_recorder
    assert_equal "$(pprof_flat inuse_space leak_here)" "$leaked"
    assert_equal "$(summary_note Ended)" "the process exited"
}

@test "under --every SIZE an exec ends the recording, and says so" {
    start_target leak
    start_exact_recording --every 1GB -o series
    leaked=$(ask_target leak 10)
    tell_target exec
    wait_for_recorder
    cp series/*.pb.gz heap.pb.gz
    assert_equal "$(pprof_flat inuse_space leak_here)" "$leaked"
    assert_match "$(summary_note Ended)" 'started another program'
    assert_equal "$(ask_target echo)" echo
}

@test "the entry points are restored, and no descriptor is left" {
    start_target leak
    before="$(ask_target entry-bytes) $(ls "/proc/$target/fd")"
    start_recording
    [[ $(ask_target entry-bytes) != "${before%% *}" ]]
    stop_recording
    assert_equal "$(ask_target entry-bytes) $(ls "/proc/$target/fd")" "$before"
}

@test "past --max-overhead it stops early, writes the profile and exits with 4" {
    start_target leak
    ask_target spin
    start_recording --sample all --max-overhead 5
    wait_for_recorder 4
    (($(pprof_flat alloc_space churn) > 0))
    assert_match "$(summary_note Ended)" 'passed --max-overhead 5 %'
}

@test "an idle process gets an explanation, not an empty answer" {
    start_target leak
    start_recording --duration 100ms
    wait_for_recorder
    assert_match "$(summary_note Empty)" 'no calls to its allocator \(glibc\) were seen: it is idle'
    assert_match "$(pprof -comments)" 'no calls to its allocator'
    assert_match "$(<heapsnap.err)" 'warning: no calls'

    start_recording --sample 1GiB --seed 1
    ask_target leak 1
    stop_recording
    assert_match "$(summary_note Empty)" 'no block was sampled'
}

@test "a stopped process stays stopped" {
    start_target leak
    kill -STOP "$target"
    wait_for target_state_is T
    start_recording --duration 100ms
    wait_for_recorder
    wait_for target_state_is T
    assert_match "$(summary_note Empty)" 'it is stopped'
    kill -CONT "$target"
    assert_target_healthy
}

@test "after a kill -9, nothing is left on disk and the next recording is exact" {
    start_target leak
    start_exact_recording
    ask_target hold
    kill -KILL "$recorder"
    wait_for_recorder 137
    assert_equal "$(find . -name '*heap*' ! -name 'heapsnap.???')" ""
    ask_target churn 1000

    record_command leak 10
    assert_equal "$(pprof_cum inuse_space main)" "$answer"
    (($(count_gates) <= 1))
}

has_new_recorder() {
    kill -USR1 "$recorder"
    ask_target leak 1 >/dev/null
    local newest
    newest=$(find . -name 'heap.*.pb.gz' | sort | tail -n 1)
    [[ $newest ]] && go tool pprof -tags "$newest" 2>/dev/null | grep -q successor
}

@test "an exec is followed, and each program keeps what it allocated" {
    cp "$(target_path leak)" successor
    start_target arenas
    start_exact_recording
    ask_target lose 100
    tell_target exec
    wait_for grep -q 'has started another program' heapsnap.err
    wait_for has_new_recorder
    leaked=$(ask_target leak 10000)
    stop_recording
    assert_equal "$(pprof_flat inuse_space lose)" 20000
    assert_near "$(pprof_flat inuse_space leak_here)" $((leaked + leaked / 100)) $((leaked / 100))
    assert_match "$(<heapsnap.out)" ' 1  successor.* 1  arenas'
}

@test "a main thread that exits meanwhile loses nothing in silence, and leaves no gate's data" {
    start_target arenas
    HEAPSNAP_NO_UPROBE_SESSIONS=1 start_exact_recording
    ask_target leave
    wait_for target_state_is Z
    ask_target lose 100
    wait_for_recorder 1
    assert_match "$(<heapsnap.err)" 'tied the probes to that|took the uprobe off'
    refute_match "$(cat heapsnap.err heapsnap.out)" 'stays mapped'
    assert_target_healthy
}

@test "a process whose main thread has exited is recorded, and its snapshot taken" {
    start_target arenas leave
    wait_for target_state_is Z
    start_exact_recording --leaks
    ask_target lose 100
    wait_for grep -q '^State:.S' "/proc/$target"/task/*/status # or it might be inside malloc, for all that can be seen
    stop_recording
    assert_equal "$(pprof_flat inuse_space lose)" 20000
    assert_match "$(<heapsnap.out)" '19.5 KiB LOST'
    assert_match "$("$HEAPSNAP" threads -p "$target")" ': 1 thread.* serve '
    "$HEAPSNAP" gcore "$target"
    assert_target_healthy
}
