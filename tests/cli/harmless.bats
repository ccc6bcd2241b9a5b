# Whatever a process does with its stacks and signals, heapsnap changes none of its data.
# shellcheck disable=SC2154 # lib.bash sets the variables

load ../lib
load ../cores

@test "no byte changes below a stack that is all but full" {
    for place in array pool handler; do
        start_target cramped $place
        assert_equal "$(ask_target check)" 0
        gcore
        "$HEAPSNAP" leaks -p "$target"
        start_exact_recording --engine gate
        ask_target check
        stop_recording
        (($(pprof_flat alloc_objects allocate) >= 12))
        assert_equal "$place $(ask_target check)" "$place 0"
        kill "$target"
    done
}

@test "coroutines that were suspended in the allocator's first instructions go on under the gate" {
    start_target preempted
    suspended=$(ask_target suspend 8)
    ((suspended >= 12))
    start_exact_recording --engine gate
    assert_equal "$(ask_target resume)" "$suspended"
    stop_recording
}

@test "a jump that would replace an instruction where a coroutine waits is not written" {
    start_target preempted
    start_exact_recording --engine gate --alloc pool_get
    stop_recording
    assert_equal "$(ask_target suspend-pool 2)" 2
    run -1 "$HEAPSNAP" -p "$target" --engine gate --alloc pool_get --duration 10ms
    assert_match "$output" 'pool_get has to replace several instructions: a signal handler may return'
    assert_equal "$(ask_target resume)" 2
}

@test "nor is it written if the memory cannot all be searched in time" {
    start_target preempted
    ask_target suspend 300
    run -1 "$HEAPSNAP" -p "$target" --engine gate --alloc pool_get --duration 10ms --max-pause 8ms
    assert_match "$output" 'cannot be searched within --max-pause|does not stop'
}

@test "coroutines that were suspended in the gate's stubs go on after its data is unmapped" {
    start_target preempted
    without_gate=$(ask_target suspend 36)
    ask_target resume
    start_recording --engine gate --sample 1GiB
    suspended=$(ask_target suspend 36)
    stop_recording
    assert_equal "$(gate_data_kib)" ""
    echo "$suspended places, and $without_gate without the gate"
    ((suspended >= without_gate + 3 * 10)) # no stub has fewer instructions
    assert_equal "$(ask_target resume)" "$suspended"
}

@test "the data stays while one is suspended in the gate's runtime, and goes at the next recording" {
    start_target preempted
    start_exact_recording --engine gate
    suspended=$(ask_target suspend 120)
    stop_recording
    assert_match "$(<heapsnap.err)" 'stays mapped in PID [0-9]+ until its next recording, because one of its threads'
    assert_equal "$(ask_target resume)" "$suspended"
    attach_and_detach 1
    assert_equal "$(gate_data_kib) $(count_gates)" " 1"
}

@test "a crash inside the allocator keeps its callers, for the program, for gdb and for threads" {
    build crasher.c crasher -rdynamic
    for function in malloc calloc realloc; do
        start_target ./crasher
        start_exact_recording --engine gate
        assert_equal "$(ask_target $function)" crashed
        assert_match "$(<target.err)" 'libc.*\(culprit\+.*\(main\+'
        assert_match "$(gdb -q -nx -batch -p "$target" -ex bt 2>&1)" ' culprit .* main '
        with_gate=$("$HEAPSNAP" threads -p "$target" --format json | jq -c '[.groups[0].frames[].function]')
        stop_recording

        start_target ./crasher
        ask_target $function
        assert_equal "$with_gate" "$("$HEAPSNAP" threads -p "$target" --format json | jq -c '[.groups[0].frames[].function]')"
    done
}

@test "a process that intercepts its own system calls is made to make none" {
    start_target leak
    assert_equal "$(ask_target dispatch)" 0
    run -0 gcore
    assert_match "$output" 'it intercepts its own system calls'
    run -1 "$HEAPSNAP" -p "$target" --engine gate
    assert_match "$output" 'it intercepts its own system calls'
    assert_target_healthy
}

@test "children that were forked during a recording lose the gate with their parent" {
    start_target brood
    start_recording --engine gate
    child=$(ask_target fork)
    [[ $(target=$child gate_data_kib) ]]
    stop_recording
    assert_equal "$(target=$child gate_data_kib)" ""
    assert_match "$(ask_target leak 1)" '^[0-9]+$'
}

@test "a gate that cannot be taken out is tried again, and the status is 1 if it stays" {
    start_target leak
    before=$(ask_target entry-bytes)
    for stays in yes no; do
        start_recording
        background strace -qq -e trace=none -p "$target"
        tracer=$!
        wait_for target_is_traced
        kill -QUIT "$recorder"
        if [[ $stays == yes ]]; then
            wait_for_recorder 1
            assert_match "$(<heapsnap.err)" 'the gate stays in place.*already has a tracer'
            kill "$tracer"
        else
            sleep 0.5
            kill "$tracer"
            wait_for_recorder
        fi
        wait "$tracer" || true
    done
    assert_equal "$(ask_target entry-bytes)" "$before"
}

@test "a recording stops while the process keeps loading hundreds of libraries" {
    build plugin.c plugin.so -shared -fPIC 
    for number in $(seq 200); do
        cp plugin.so "$number.so"
    done
    start_target plugins "$PWD"/[0-9]*.so
    start_recording
    tell_target hoard 1000000
    wait_for grep -q /200.so "/proc/$target/maps"
    kill -INT "$recorder"
    wait_for test ! -e "/proc/$recorder/exe"
    wait_for_recorder
}

@test "heapsnaps take turns, also with one that waits for the exit" {
    start_target arenas
    start_exact_recording --leaks
    ask_target lose 100
    for _ in 1 2 3; do
        others=()
        for command in gcore leaks census threads strings; do
            background "$HEAPSNAP" $command -p "$target" -o /dev/null >/dev/null
            others+=($!)
        done
        for other in "${others[@]}"; do
            wait "$other"
        done
    done
    assert_equal "$(children_of_target)" ""
    wait_for target_is_traced
    tell_target exit
    wait_for_recorder
    assert_match "$(<heapsnap.out)" '19.5 KiB LOST'
}

@test "a recording that starts beside another heapsnap's pause waits, and gets the gate" {
    start_target regions
    hold_gcore --freeze
    gcore_pid=$recorder
    background "$HEAPSNAP" -p "$target" --duration 10ms -o heap.pb.gz >summary.out 2>&1
    waiting=$!
    wait_for pgrep -P "$waiting" -x heapsnap-tracer
    recorder=$gcore_pid finish_gcore
    wait "$waiting"
    assert_match "$(<summary.out)" 'gate engine'
}

@test "heapsnap records from under a seccomp filter that kills on the return probes' call" {
    start_target leak
    "$(target_path leak)" 335 "$HEAPSNAP" -p "$target" --duration 10ms -o heap.pb.gz
}

@test "a child that is out of reach keeps none of the pages of its ancestor's table" {
    start_target leak
    start_exact_recording
    ask_target leak 20000
    child=$(ask_target orphan)
    cleanups+=("kill $child")
    table=/proc/$child/map_files/$(grep -A2 heapsnap-gate "/proc/$child/maps" | awk '$2 == "rw-s" { print $1 }')
    (($(stat -L -c %b "$table") > 500))
    stop_recording
    assert_equal "$(stat -L -c %b "$table")" 0
}
