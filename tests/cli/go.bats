# Go programs, built with the system's Go. tests/conda has the same for the newest.

load ../lib
load ../go

rate_is() {
    [[ $(ask_target rate) == "$1" ]]
}

@test "a Go heap profile equals the program's own, live and from a core" {
    check_heap_equals_own
}

@test "so does that of a stripped, position-independent program" {
    check_heap_equals_own -buildmode=pie -ldflags='-s -w'
}

@test "so does that of a program built for a debugger" {
    check_heap_equals_own -gcflags='all=-N -l'
}

@test "goroutines equal the program's own, live and from a core" {
    check_goroutines_equal_own
    run -0 "$HEAPSNAP" threads core --format json
    assert_equal "$(jq -c '[.kind, (.groups[0] | .count, .state, .creator.function)]' <<<"$output")" \
        '["goroutines",500,"chan receive","main.startWaiters"]'
    assert_equal "$("$HEAPSNAP" threads core --format csv | grep -c '"chan receive","main.startWaiters",')" 500
    assert_match "$("$HEAPSNAP" threads core --os-threads)" '[0-9]+ threads, .*runtime.sysmon'
}

@test "a leak is named and sized in a stripped program without the profiler" {
    check_leak_without_profiler
}

@test "with cgo both heaps are recorded, and a C block has its Go callers" {
    check_both_heaps
}

@test "a burst of C allocations, with their goroutines' stacks, fits in the ring" {
    start_go native
    start_recording
    kill -STOP "$recorder"
    ask_target malloc 5000
    kill -CONT "$recorder"
    stop_recording
    refute_match "$(summary_note Dropped)" 'too fast'
    assert_near "$(pprof_cum inuse_space leak_in_c)" 5000000 2500000
}

@test "Go's CPU time is followed through its system stack" {
    check_cpu -ldflags='-s -w'
}

@test "the summary puts what grew first, and says how old the figures are" {
    GOGC=off start_go profiler
    ask_target hold 100
    ask_target collect
    start_recording
    ask_target leak 30000
    stop_recording
    assert_match "$(<heapsnap.out)" 'That did not change during the recording'
    assert_match "$(summary_note Age)" '^no collection ran during the recording; its last collection was [0-9.]+ m?s ago; .* leave out [0-9.]+ MiB'

    start_recording
    ask_target collect
    stop_recording
    assert_match "$(grep -A 2 '^#1 ' heapsnap.out)" main.newSession
    assert_match "$(grep -A 2 '^#2 ' heapsnap.out)" 'did not change.*main.holdBuffers'
    assert_match "$(summary_note Age)" '^2 collections ran during the recording'
}

@test "a Go program is not stopped, and its series and its exit are recorded" {
    start_go profiler
    background strace -f -o /dev/null -e trace=none -p "$target" 2>/dev/null
    wait_for target_is_traced
    start_recording --every 50ms -o series
    ask_target leak 30000
    ask_target collect
    local before
    before=$(find series -name '*.pb.gz' | wc -l)
    wait_for bash -c "((\$(find series -name '*.pb.gz' | wc -l) > $before + 1))"
    kill -KILL "$target"
    wait_for_recorder
    assert_match "$(<heapsnap.out)" 'main.newSession.*the process exited'
    assert_match "$("$HEAPSNAP" report series --view flat)" main.newSession
}

@test "sampling is turned off again when heapsnap is killed, and by the last of two" {
    start_go plain -ldflags='-s -w'
    start_recording
    refute_match "$(ask_target rate)" '^0$'
    kill -KILL "$recorder"
    wait_for rate_is 0

    start_recording -o first.pb.gz
    local first=$recorder
    start_recording
    kill -INT "$first"
    wait "$first"
    refute_match "$(ask_target rate)" '^0$'
    stop_recording
    rate_is 0
}

@test "a profile that is not there is an error with the reason" {
    start_go plain -ldflags='-s -w'
    run -1 "$HEAPSNAP" -p "$target" --duration 0
    assert_match "$output" 'heap sampling is off.*with a --duration above 0'
    "$HEAPSNAP" gcore "$target" -o core
    run -1 "$HEAPSNAP" report core
    assert_match "$output" 'heap sampling was off'
    run -1 "$HEAPSNAP" -p "$target" --leaks
    assert_match "$output" 'is a Go program, whose collector'

    start_target leak
    run -2 "$HEAPSNAP" -p "$target" --duration 0
    assert_match "$output" "longer than 0: only a Go program's heap"
    "$HEAPSNAP" gcore "$target" -o core
    run -1 "$HEAPSNAP" report core
    assert_match "$output" 'not a Go program'
}

@test "a runtime that is not laid out as its version says is refused" {
    start_go profiler
    local program version
    program=$(readlink "/proc/$target/exe")
    version=$(go version "$program" | grep -oE 'go1\.[0-9]+')
    sed "s/$version/go1.99/g" "$program" >future
    chmod +x future
    start_target ./future
    run -1 "$HEAPSNAP" -p "$target" --duration 0
    assert_match "$output" 'not laid out as .*go1.99'
    run -1 "$HEAPSNAP" threads -p "$target"
    assert_match "$output" 'not laid out as .*go1.99.*try --os-threads'
}

@test "damage to a Go program's file or core gives an answer or an error, never a crash" {
    start_go profiler
    ask_target leak 20000
    ask_target wait 20
    "$HEAPSNAP" gcore "$target" -o core
    build scribbler.c scribbler
    local program round command status
    program=$(readlink "/proc/$target/exe")
    for round in $(seq 12); do
        cp --sparse=always core damaged.core
        cp "$program" damaged
        ./scribbler "$((${SEED:-1} * 100 + round))" "$(((round % 2) ? 300 : 5000))" \
            "$( ((round % 4 < 2)) && echo damaged || echo damaged.core)"
        for command in report threads; do
            status=0
            "$HEAPSNAP" $command damaged.core --exe damaged >/dev/null 2>heapsnap.err || status=$?
            ((status <= 1)) || fail "$command ended with $status in round $round"
        done
    done
}

@test "snapshots leave the stacks of running goroutines alone" {
    GOMAXPROCS=4 start_go plain -ldflags='-s -w'
    ask_target busy 8
    for _ in $(seq 15); do
        run -0 "$HEAPSNAP" threads -p "$target" -o heap.pb.gz
    done
    assert_equal "$(pprof_cum goroutine main.checkStack)" 8
    assert_equal "$(cat "/proc/$target"/task/*/children)" ''
    assert_target_healthy
}

exporter() { # PATH
    curl -sSf "http://127.0.0.1:$port/$1"
}

find_port() {
    port=$(sed -n 's/.*Listening on.*address=127.0.0.1:\([0-9]*\).*/\1/p' exporter.log)
    [[ $port ]]
}

goroutines_equal_exporters() {
    # Its own count includes the two that serve the request, of which one may have no frames yet.
    local own
    own=$(exporter 'debug/pprof/goroutine?debug=1' | sed 1d |
        awk -v RS= '/\n#/ && !/net\/http\.\(\*conn(Reader)?\)\./ { total += $1 } END { print total }')
    [[ $("$HEAPSNAP" threads -p "$target" --format json | jq .total) == "$own" ]]
}

@test "Debian's stripped node exporter: the heap and the goroutines equal its own" {
    GOGC=off background prometheus-node-exporter --web.listen-address=127.0.0.1:0 \
        --collector.disable-defaults --collector.meminfo --collector.cpu 2>exporter.log
    target=$!
    wait_for find_port
    for _ in $(seq 60); do exporter metrics >/dev/null; done
    exporter 'debug/pprof/heap?gc=1' >/dev/null
    "$HEAPSNAP" -p "$target" --duration 0 -o heap.pb.gz >heapsnap.out
    exporter debug/pprof/heap >own.pb.gz
    assert_same_heap own.pb.gz heap.pb.gz 'prometheus.(*Registry).Gather'
    wait_for goroutines_equal_exporters

    "$HEAPSNAP" -p "$target" --duration 50ms -o heap.pb.gz >heapsnap.out 2>heapsnap.err
    assert_match "$(<heapsnap.err)" 'go1[0-9.]+ and glibc, gate engine'
    exporter metrics >/dev/null
}
