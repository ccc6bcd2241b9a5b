# record --leaks.

load ../lib
load ../walkers

labelled() { # LABEL FUNCTION
    pprof -top -nodefraction=0 -sample_index=inuse_objects -tagfocus="leak=^$1\$" |
        awk -v name="$2" '$6 == name { sum += $1 } END { print sum + 0 }'
}

@test "each live sample gets its class, lost stacks come first, and older blocks are matched" {
    start_target arenas
    ask_target lose 700
    start_exact_recording --fail-on-leak
    ask_target lose 100
    ask_target lose-list 50
    ask_target mix 3000
    kill -INT "$recorder"
    wait_for_recorder 3
    assert_equal "$(labelled lost lose) $(labelled lost lose_list) $(labelled indirectly-lost lose_list)" "100 1 49"
    assert_equal "$(labelled reachable mix)" 1000
    assert_equal "$(pprof_flat inuse_space lose) $(pprof_flat alloc_objects mix)" "20000 3000"
    assert_match "$(<heapsnap.out)" 'Largest leak: #1, lose .*19.5 KiB LOST.    likely the same leak.* in 700 lost blocks.*#3 .*reachable'
    assert_target_healthy
}

@test "the snapshot is taken just before an exit, or a fatal signal" {
    for ending in exit TERM; do
        start_target arenas
        start_exact_recording --leaks
        ask_target short-thread
        [[ $ending == exit ]] || ask_target thread 0
        ask_target lose 100
        ask_target mix 300
        if [[ $ending == exit ]]; then tell_target exit 7; else kill -TERM "$target"; fi
        wait_for_recorder
        assert_match "$ending $(labelled lost lose) $(labelled reachable mix)" '^(exit 100 100|TERM 110 1100)$'
        assert_equal "$(summary_note Ended)" "the process exited"
        code=0
        wait "$target" || code=$?
        assert_match "$ending $code" '^(exit 7|TERM 143)$'
    done
}

@test "under an unknown allocator, a clone that is refused within the pause makes nothing look lost" {
    LD_PRELOAD=$(future_jemalloc) background "$(target_path leak)" 56 "$(target_path grower)" drift 10 100000 >said
    target=$!
    wait_for test -s said
    for _ in $(seq 6); do
        run -0 "$HEAPSNAP" -p "$target" --leaks --sample 1k --max-overhead 100 --duration 300ms -o heap.pb.gz
        assert_match "$output" 'No recorded block was found to be lost.*forbids clone'
    done
}

record_losses() { # TARGET
    start_target "$1"
    start_exact_recording --leaks
    ask_target lose 1000
    ask_target lose-large 20
    ask_target lose-list 500
    ask_target mix 300
    stop_recording
}

@test "under an unknown allocator, small blocks, large blocks and lists are lost, and the rest unknown" {
    PRELOAD=$(future_jemalloc) record_losses arenas
    assert_equal "$(labelled lost lose) $(labelled lost lose_list)" "1040 500"
    assert_equal "$(labelled unknown mix) $(labelled lost mix)" "100 0"
}

@test "under each other allocator, each sample gets its class" {
    for name in jemalloc tcmalloc mimalloc musl; do
        use_allocator $name
        record_losses "$(built arenas)"
        assert_equal "$name $(labelled lost lose) $(labelled lost lose_list) $(labelled indirectly-lost lose_list)" "$name 1040 1 499"
        assert_equal "$(labelled reachable mix)" 100
    done
}

@test "the watch for the exit loses no signal, causes no EINTR, and leaves job control working" {
    for activity in epoll signals; do
        start_target checker "$activity"
        start_recording --leaks --max-overhead 100
        for _ in $(seq 20); do
            kill -WINCH "$target"
        done
        assert_equal "$(ask_target check)" 0
        stop_recording
        refute_match "$(<heapsnap.out)" LOST
        assert_equal "$(ask_target check)" 0
        kill "$target"
    done

    start_target arenas
    start_recording --leaks
    kill -STOP "$target"
    wait_for target_state_is t
    kill -CONT "$target"
    assert_target_healthy
    kill -KILL "$recorder"
    assert_target_healthy
}
