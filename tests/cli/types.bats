# --type cpu, mmap and faults.

load ../lib
load ../daemons

PAGE=4096

cpu_stacks() {
    pprof_stacks -sample_index=samples -tagshow=none
}

thread_samples() { # NAME
    pprof -top -sample_index=samples -tagfocus="thread=^$1\$" | sed -n 's/^Showing nodes accounting for \([0-9]*\).*/\1/p'
}

@test "70 and 30 % of the CPU time are measured within 3 points" {
    start_target burner
    start_recording --type cpu
    ask_target split 4000
    stop_recording
    local total
    total=$(pprof_cum samples main)
    assert_near $((1000 * $(pprof_cum samples seventy) / total)) 700 30
    assert_near $((1000 * $(pprof_cum samples thirty) / total)) 300 30
    assert_match "$(pprof -raw)" 'PeriodType: cpu nanoseconds.Period: 10101010.*samples/count cpu/nanoseconds'
    assert_match "$(grep -A 1 '^#1 ' heapsnap.out)" ' %, .*(burn_until|seventy)'
    assert_equal "$("$HEAPSNAP" report heap.pb.gz --format json | jq -r .metric)" cpu
    assert_target_healthy
}

@test "threads present and future are sampled once each, under their names, and a child is not" {
    start_target burner
    start_recording --type cpu --frequency 500
    ask_target threads
    ask_target fork
    stop_recording
    # Each has used 300 ms, or 150 samples. A second event on either would double that.
    assert_near "$(thread_samples early)" 150 70
    assert_near "$(thread_samples late)" 150 70
    refute_match "$(cpu_stacks)" in_child
    assert_match "$(<heapsnap.out)" 'Share +Thread.*% +(early|late)'
}

@test "JIT frames are named from the perf map, and passed only by a true frame pointer" {
    start_target burner
    cleanups+=("rm -f /tmp/perf-$target.map")
    start_recording --type cpu --frequency 500
    ask_target jit 100
    ask_target bare 100
    stop_recording
    local stacks
    stacks=$(cpu_stacks)
    assert_match "$stacks" 'called_by_jit < JS:framed \\x1b\[2J < run_jit < main < '
    assert_match "$stacks" 'called_by_jit < JS:bare \\x1b\[2J < \[cut short\]'
    refute_match "$stacks" replaced
}

@test "redis: a module's busy command is named under main" {
    start_redis
    load_leaking_module
    start_recording --type cpu
    redis_load -n 300 -c 1 leak.busy
    stop_recording
    assert_match "$(cpu_stacks)" 'count_primes < .*RedisModuleCommandDispatcher < call < .* < aeMain < main < '
    assert_match "$(grep -A 1 'Self ' heapsnap.out)" count_primes
    redis_is_up
}

@test "mappings are followed through partial unmapping, replacement, mremap and brk" {
    start_target mapper
    start_recording --type mmap
    ask_target map 25
    ask_target shapes
    stop_recording
    assert_equal "$(pprof_cum inuse_space map_and_keep)" $((25 * PAGE))
    assert_equal "$(pprof_cum inuse_space map_and_trim)" $((72 * PAGE))
    assert_equal "$(pprof_cum alloc_space map_and_trim)" $((100 * PAGE))
    assert_equal "$(pprof_cum inuse_space map_over)" $((3 * PAGE))
    assert_equal "$(pprof_cum inuse_space map_small)" 0
    assert_equal "$(pprof_cum inuse_space remap_larger)" $((400 * PAGE))
    assert_equal "$(pprof_cum inuse_space move_break)" $((30 * PAGE))
    assert_match "$(pprof -top -tagfocus=mapping=reserved)" map_over
    assert_match "$(<heapsnap.out)" 'It mapped .*in 1 mapping \[remapped\]'
}

@test "mappings stay right when threads are handed each other's addresses" {
    start_target mapper
    start_recording --type mmap --max-overhead 100
    local before
    before=$(target_status VmSize)
    ask_target churn 200
    stop_recording
    assert_equal "$(pprof_cum inuse_space churn)" $((4 * 2 * 2 * PAGE))
    assert_equal "$(pprof_cum alloc_objects churn)" 800
    assert_equal "$(pprof_table inuse_space | awk '{ sum += $1 } END { print sum / 1024 }')" \
        $(($(target_status VmSize) - before))
}

@test "an unmapping that is lost does not pass for a leak" {
    start_target mapper
    start_recording --type mmap --max-overhead 100
    kill -STOP "$recorder"
    ask_target churn 30000
    kill -CONT "$recorder"
    stop_recording
    assert_match "$(summary_note Dropped)" 'unmappings that came too fast'
    (($(pprof_cum inuse_space churn) <= 4 * 300 * 2 * PAGE))
}

@test "only the target's mappings are recorded, also in a PID namespace" {
    start_target mapper
    local other=$to_target other_answers=$from_target
    start_target "$(command -v unshare)" --pid --fork --kill-child "$(target_path mapper)"
    read -r target _ <"/proc/$target/task/$target/children" || true
    start_recording --type mmap
    ask_target map 7
    to_target=$other from_target=$other_answers ask_target map 100
    stop_recording
    assert_equal "$(pprof_cum inuse_space map_and_keep)" $((7 * PAGE))
}

@test "page faults name the stack that touches new pages, and count a reused page once" {
    start_target mapper
    start_exact_recording --type faults
    ask_target grow 1000
    ask_target reuse 50
    stop_recording
    assert_equal "$(pprof_cum touched_space grow_pool)" $((1000 * PAGE))
    assert_equal "$(pprof_cum faults reuse_pages)" 500
    assert_equal "$(pprof_cum touched_pages reuse_pages)" 10
    assert_match "$(grep -A 3 '^#1 ' heapsnap.out)" 'in 1,000 pages.*none touched again.*grow_pool'
}

@test "sampled page faults add up to the growth in RSS" {
    start_target mapper
    start_recording --type faults --sample 64k --seed 1
    local before grown
    before=$(target_status VmRSS)
    ask_target grow 20000
    stop_recording
    grown=$((($(target_status VmRSS) - before) * 1024))
    assert_near "$(pprof_cum touched_space grow_pool)" "$grown" $((grown / 6))
}

@test "a burst of page faults fits in the ring" {
    start_target mapper
    start_recording --type faults
    kill -STOP "$recorder"
    ask_target grow 5000
    kill -CONT "$recorder"
    stop_recording
    refute_match "$(summary_note Dropped)" 'too fast'
    assert_near "$(pprof_cum touched_pages grow_pool)" 5000 2500
}

@test "when RSS grows and the heap does not, the summary says which type to try" {
    start_target mapper
    record_command map 5000
    assert_match "$(summary_note Hint)" '^RSS grew by far more than the heap, in new mappings; --type mmap'
    record_command grow 5000
    assert_match "$(summary_note Hint)" 'inside mappings that it had; --type faults'
    record_command grow 10
    assert_equal "$(summary_note Hint)" ''
}

has_profiles() { # FOLDER COUNT
    (($(find "$1" -name '*.pb.gz' | wc -l) >= $2))
}

@test "each type makes a series that report can show, beside the others on one process" {
    start_target mapper
    local type recorders=()
    for type in cpu mmap faults; do
        start_recording --type $type --every 100ms -o $type
        recorders+=("$recorder")
    done
    ask_target map 100
    ask_target churn 300
    ask_target grow 40000
    for type in cpu mmap faults; do
        wait_for has_profiles $type 2
    done
    for recorder in "${recorders[@]}"; do
        stop_recording
    done
    assert_match "$("$HEAPSNAP" report cpu --view cum)" grow_pool
    assert_match "$("$HEAPSNAP" report mmap --view cum)" map_and_keep
    assert_match "$("$HEAPSNAP" report faults --view cum)" grow_pool
    "$HEAPSNAP" report cpu -o cpu.html
}

@test "an idle process gives the reason for each type, and a kill leaves it sound" {
    start_target mapper
    wait_for target_state_is S
    local type
    for type in cpu:'too little CPU time' mmap:'mapped nothing' faults:'no page fault'; do
        "$HEAPSNAP" -p "$target" --type "${type%%:*}" --duration 20ms -o heap.pb.gz >heapsnap.out 2>heapsnap.err
        assert_match "$(summary_note Empty)" "${type#*:}"
    done
    for type in cpu mmap faults; do
        start_recording --type $type
        kill -KILL "$recorder"
        assert_equal "$(ask_target map 100)" ok
    done
}

@test "options that do not go with a type are refused" {
    local flags
    for flags in '--type wall' '--frequency 50' '--type cpu --frequency 0' '--type cpu --sample 1k' \
        '--type mmap --engine gate' '--type cpu --every 5MB' '--type faults --duration 0' \
        '--duration 0 --every 1s' '--type mmap --leaks'; do
        # shellcheck disable=SC2086 # several words
        run -2 "$HEAPSNAP" -p $$ $flags
    done
}

@test "a CPU series has names of its own, and a share of one core at most for one thread" {
    start_target leak
    start_recording --type cpu --every 1h -o series/
    ask_target churn 20000000
    stop_recording
    assert_equal "$(ls series)" cpu.000001.pb.gz
    assert_match "$(<heapsnap.out)" ', ([0-9]{1,2}|1[0-4][0-9]) % of one core'
}
