# heapsnap serve: its routes, its types, and a process that comes and goes.

load ../lib
load ../daemons
load ../go
load ../serve/lib

has_worker() {
    worker "$1" >/dev/null
}

lacks_worker() {
    ! has_worker "$1"
}

# The target acts until the reply has come, so some of what it does falls within the seconds.
fetch_while_churning() { # PROFILE BLOCKS
    background fetch "$1"
    until has_ended $!; do
        ask_target churn "$2" >/dev/null
    done
    wait $!
}

@test "go tool pprof finds a leak in redis through /debug/pprof/heap" {
    start_redis
    load_leaking_module
    start_exact_server
    redis_load -n 500 -c 1 leak.malloc
    run -0 go tool pprof -top -unit=B "$url/debug/pprof/heap"
    assert_match "$output" 'Type: inuse_space.* 100000B [^B]* 100000B [ 0-9.]*% +remember'
    stop_server
    redis_is_up
}

@test "heap, allocs and gperftools' path are profiles of one recording, with the labels" {
    start_target leak
    start_exact_server --service shop --label version=1.2 --label zone=a
    leaked=$(ask_target leak 100)
    churned=$(ask_target churn 500)
    for route in debug/pprof/heap?gc=1:inuse pprof/heap:inuse debug/pprof/allocs:alloc; do
        get "/${route%:*}" -o heap.pb.gz
        top=$(pprof -top)
        assert_match "$top" "Service: shop.Label: version=1.2.Label: zone=a.*Type: ${route#*:}_space"
        refute_match "$top" Duration # Parca would take it for a delta
        assert_equal "$(pprof_flat inuse_space leak_here)" "$leaked"
    done
    assert_equal "$(pprof_flat alloc_space churn)" "$churned"
    ask_target churn 500
    fetch allocs
    assert_equal "$(pprof_flat alloc_space churn)" $((2 * churned))
    refute_match "$(pprof -raw)" 'bytes:\[' # Alloy matches samples by their labels too

    assert_match "$(get /debug/pprof/heap?debug=1)" '19.5 KiB .* leak_here'
    assert_match "$(get /debug/pprof/)" '>heap<.*>allocs<.*>profile<.*>goroutine<'
    assert_equal "$(get /healthz)" ok
    assert_match "$(get /debug/pprof/heap --head)" '200 OK.*application/octet-stream'
    assert_match "$(reply_to /debug/pprof/mutex)" '^404 heapsnap has no such profile'
    assert_match "$(reply_to /debug/pprof/mmap)" '^404 mmap is not recorded; add it to --type'
    run ! go tool pprof -top "$url/debug/pprof/heap?seconds=301"
    assert_match "$output" '400 Bad Request - seconds must be a whole number from 1 to 300'
    assert_target_healthy
}

@test "?seconds=N gives only the change, in which frees are negative" {
    start_target leak
    start_exact_server
    ask_target leak 100
    ask_target hoard 5000
    ask_target churn 20000
    fetch_while_churning 'allocs?seconds=1' 1
    assert_match "$(pprof -top)" 'Duration: ([0-9.]+s|9[0-9.]+ms)'
    assert_equal "$(pprof_flat inuse_space leak_here)" 0
    churned=$(pprof_flat alloc_objects churn)
    ((churned > 0 && churned < 20000))

    # The first profile is taken once the server holds one.
    front=$(worker http)
    background get '/debug/pprof/heap?seconds=2' -o heap.pb.gz
    wait_for sh -c "ls -l /proc/$front/fd | grep -q heapsnap-blob"
    ask_target unhoard
    wait $!
    assert_match "$(pprof -top -unit=B)" ' -40000B .* hoard'
}

@test "profile records CPU time on request, and lets go of its own accord" {
    start_target leak
    start_server --sample 1GiB
    lacks_worker cpu
    fetch_while_churning 'profile?seconds=1' 3000000
    assert_match "$(pprof -top)" 'Type: cpu.*Duration: '
    (($(pprof_cum samples churn) > 5))
    wait_for lacks_worker cpu
    has_worker heap
}

@test "goroutine gives the threads, and many requests cause one pause" {
    start_target burner
    start_server
    get '/debug/pprof/goroutine?try=[1-20]' -o heap.pb.gz
    assert_equal "$(pprof_cum threads main) $(pprof_cum threads work)" "1 1"
    assert_equal "$(metric thread_pauses_total)" 1
    assert_target_healthy
}

@test "a Go program's heap and goroutines are served" {
    GOGC=off start_go profiler
    start_server
    ask_target leak 50000
    ask_target wait 50
    ask_target collect
    fetch heap
    (($(pprof_cum inuse_space main.leakSessions) > 0))
    assert_match "$(get /debug/pprof/goroutine?debug=1)" '#1  50 '
    assert_target_healthy
}

@test "--type collects several kinds side by side, each into a series of its own" {
    start_target mapper
    start_server --type heap,cpu,threads,mmap,faults --dir series --service maps
    ask_target map 10
    ask_target grow 100
    fetch mmap
    (($(pprof_cum inuse_space map_and_keep) > 0))
    fetch faults
    (($("$HEAPSNAP" report heap.pb.gz --format json | jq .total) > 0))
    stop_server
    assert_equal "$(cd series && echo {.,*}/*.000001.pb.gz)" \
        "./heap.000001.pb.gz cpu/cpu.000001.pb.gz faults/faults.000001.pb.gz mmap/mmap.000001.pb.gz threads/threads.000001.pb.gz"
    for file in series/{.,*}/*.000001.pb.gz; do
        zgrep -q 'Service: maps' "$file"
    done
    assert_match "$("$HEAPSNAP" report series/mmap)" map_and_keep
    assert_equal "$("$HEAPSNAP" report series/cpu --format json | jq -r .metric)" cpu
    assert_target_healthy
}

@test "record's options steer the heap's recording, beside other types" {
    start_target pool
    start_exact_server --type cpu,heap --alloc pool_get:2 --free pool_put:2
    held=$(ask_target plain 100)
    fetch heap
    assert_equal "$(pprof_cum inuse_space main)" "$held"
}

@test "/metrics has the live bytes, RSS, cost and losses, whatever the names hold" {
    start_target leak
    ask_target rename
    start_exact_server --label 'app.version=1 "x" \y'
    leaked=$(ask_target leak 300)
    wait_for metric_reaches 'live_bytes{type="heap"}' "$leaked"
    assert_equal "$(metric 'live_bytes{type="heap"}')" "$leaked"
    assert_near "$(metric target_resident_bytes)" $(($(target_status VmRSS) * 1024)) 500000
    assert_match "$(metric 'overhead_ratio{type="heap"}')" '^0\.[0-9]+$'
    assert_equal "$(metric 'lost_samples_total{type="heap"}')" 0
    get /metrics >scraped
    promtool check metrics <scraped
    grep -qF 'label_app_version="1 \"x\" \\y"} 1' scraped
    run ! grep -q $'\e' scraped serve.err
}

@test "-n waits for the daemon, and attaches again after each restart" {
    launch_server -n "daemon-$$" --sample all --dir series
    await_line 'waiting for a process'
    assert_match "$(reply_to /healthz)" "^503 waiting for a process called 'daemon-$$'"
    answers 503 /debug/pprof/heap
    assert_equal "$(metric recording)" 0
    for round in 1 2 3; do
        start_named leak
        await_line "^heapsnap: recording $name \(PID $target,"
        leaked=$(ask_target leak $((round * 100)))
        fetch heap
        assert_equal "$(pprof_flat inuse_space leak_here)" "$leaked"
        end_target
        await_line "\(PID $target\) has exited"
    done
    assert_equal "$(metric targets_total)" 3
    stop_server
    run -0 "$HEAPSNAP" report series
    assert_match "$output" 'inuse_space 0 B to 58.6 KiB.*3 recordings'
}

@test "with -p it follows an exec, and ends when the process does" {
    start_target leak
    start_server
    tell_target exec
    await_line '^heapsnap: recording cat '
    workers=$(pgrep -P "$server")
    end_target
    wait_for_server
    has_said 'has exited'
    # shellcheck disable=SC2086
    has_ended $workers
}

@test "workers that are killed are started again" {
    start_target leak
    start_exact_server
    kill -KILL "$(worker http)" "$(worker store)" "$(worker heap)"
    await_line 'HTTP server ended'
    await_line 'cannot collect heap .* killed by signal 9; it will be tried again'
    wait_for answers 200 /healthz
    leaked=$(ask_target leak 100)
    fetch heap
    assert_equal "$(pprof_flat inuse_space leak_here)" "$leaked"
    answers 200 /
}

@test "the target's code is restored at --duration, and when heapsnap is killed" {
    start_target leak
    before=$(ask_target entry-bytes)
    "$HEAPSNAP" serve -p "$target" --listen 127.0.0.1:0 --duration 100ms
    assert_equal "$(ask_target entry-bytes)" "$before"

    start_server
    [[ $(ask_target entry-bytes) != "$before" ]]
    workers=$(pgrep -P "$server")
    kill -KILL "$server"
    # shellcheck disable=SC2086
    wait_for has_ended $workers
    assert_equal "$(ask_target entry-bytes)" "$before"
}

@test "past --max-overhead it keeps what it has, and exits with 4" {
    start_target leak
    ask_target spin
    start_server --sample all --max-overhead 5 --dir series
    wait_for_server 4
    has_said 'stopped early: the cost passed --max-overhead 5 %'
    assert_match "$("$HEAPSNAP" report series --metric alloc_space)" churn
}

@test "mistakes in the command are named" {
    start_target leak
    while IFS='|' read -r code flags expected; do
        # shellcheck disable=SC2086
        run "-$code" "$HEAPSNAP" serve --listen 127.0.0.1:0 --duration 50ms ${flags/PID/$target}
        assert_match "$output" "$expected"
    done <<'END'
2||name one process
2|-p PID -n x|name one process
2|-p PID --type heap,disk|'disk' is not heap, cpu
2|-p PID --type cpu --engine gate|--engine is for --type heap
2|-p PID --listen example:80|not a numeric address
2|-p PID --every 1ms|50ms or more
2|-p PID --keep 5M|--keep
2|-p PID --label version|not KEY=VALUE
2|-p PID --label a.b=1 --label a_b=2|'a_b' is given twice
2|-p PID --leaks|--leaks
1|-p PID --dir /proc/none|choose another folder with --dir
1|-p 4194303|4194303
END
    start_server
    run -1 "$HEAPSNAP" serve -p "$target" --listen "${url#*//}"
    assert_match "$output" 'Address already in use; choose another address with --listen'
    run -1 "$HEAPSNAP" serve -p "$target" --listen 127.0.0.1:0
    assert_match "$output" 'cannot collect heap from leak'
    assert_equal "$(get /healthz)" ok
}
