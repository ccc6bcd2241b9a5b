# --children, -n and commands.

load ../lib
load ../daemons

labelled_bytes() { # LABEL FUNCTION
    pprof -top -unit=B -nodefraction=0 -tagfocus="$1" | awk -v name="$2" '$6 == name { sum += $1 } END { print sum + 0 }'
}

# Only a process that is being recorded shows in a profile, so this asks for one until it does.
is_recorded() { # PID
    kill -USR1 "$recorder"
    ask_target leak 1 >/dev/null
    local newest
    newest=$(find . -name 'heap.*.pb.gz' | sort | tail -n 1)
    [[ $newest ]] && go tool pprof -tags "$newest" 2>/dev/null | grep -q ": $1\$"
}

@test "present and future workers are followed through fork and exec, with labels and a summary by command" {
    cp "$(target_path brood)" helper
    start_target brood
    present=$(ask_target fork)
    start_exact_recording --children
    ask_target leak 1000
    future=$(ask_target fork)
    other=$(ask_target spawn)
    wait_for is_recorded "$future"
    wait_for is_recorded "$other"
    ask_target leak 10000
    stop_recording

    assert_near "$(labelled_bytes "pid=^$present\$" leak_here)" 2210000 10000
    assert_near "$(labelled_bytes "pid=^$future\$" leak_here)" 2010000 10000
    assert_near "$(labelled_bytes comm=helper leak_here)" 2010000 10000
    for where in "pid=$present" comm=helper; do
        "$HEAPSNAP" report heap.pb.gz --where "$where" -o picked.pb.gz
        assert_equal "$(go tool pprof -top -unit=B picked.pb.gz | awk '$6 == "leak_here" { print $1 + 0 }')" \
            "$(labelled_bytes "${where/=/=^}\$" leak_here)"
    done
    assert_match "$("$HEAPSNAP" report heap.pb.gz --where "pid=$present" --where comm=helper)" 'no stack passes'
    run -2 "$HEAPSNAP" report heap.pb.gz --where helper
    assert_match "$(<heapsnap.out)" 'MiB +[34]  brood.* 1  helper.*#1  4.0 MiB in brood. +leak_here.*#2  1.9 MiB in helper'
    assert_target_healthy
}

@test "a child that frees its copies of sampled blocks hides none of its parent's frees" {
    start_target leak
    start_exact_recording --children
    ask_target hold
    for _ in 1 2 3; do
        assert_equal "$(ask_target fork 10)" 0
    done
    ask_target release
    stop_recording
    assert_equal "$(pprof_flat alloc_space hold) $(pprof_flat inuse_space hold)" "1000000 0"
}

@test "a worker that is forked during a recording gets a table of its own" {
    start_target brood
    start_exact_recording --children
    worker=$(ask_target fork)
    wait_for is_recorded "$worker"
    assert_equal "$(awk '$2 == "rw-s" { print $5 }' "/proc/$target/maps" "/proc/$worker/maps" | sort -u | wc -l)" 2
    stop_recording
}

@test "--leaks takes each child's snapshot just before it exits" {
    start_target brood
    ask_target fork
    ask_target fork
    start_exact_recording --children --fail-on-leak
    ask_target leak 100
    ask_target reap
    kill -INT "$recorder"
    wait_for_recorder 3
    assert_near "$(labelled_bytes 'leak=^lost' leak_here)" 40000 400
    assert_match "$(<heapsnap.out)" '#1  39.1 KiB in brood, of which .* LOST'
}

has_snapshots() {
    (($(find series -name '*.pb.gz' | wc -l) >= 3))
}

@test "a series of a family, and the other types" {
    start_target brood
    worker=$(ask_target fork)
    start_exact_recording --children --every 100ms -o series
    ask_target leak 500
    wait_for has_snapshots
    stop_recording
    cp "$(find series -name '*.pb.gz' | sort | tail -n 1)" heap.pb.gz
    assert_equal "$(pprof_flat inuse_space leak_here)" 100000
    "$HEAPSNAP" report series | grep -q leak_here

    for type in faults mmap cpu; do
        start_recording --children --type $type
        ask_target leak 1000000
        stop_recording
        assert_match "$type $(pprof -tags)" "comm: .*brood.*pid: .*$worker"
    done
}

@test "nginx: given the master, the workers are covered, and without --children it says so" {
    start_nginx
    start_recording
    http_load nginx.sock
    stop_recording
    assert_match "$(summary_note Empty)" 'add --children'

    start_exact_recording --children
    http_load nginx.sock
    stop_recording
    (($(pprof_cum alloc_objects ngx_create_pool) >= 300))
    assert_match "$(<heapsnap.out)" ' 3  nginx'
}

# shellcheck disable=SC2154 # connect_to_postgres sets $backend
@test "postgres: given the postmaster, a backend is covered" {
    start_postgres
    connect_to_postgres
    start_recording --children
    tell_postgres "select length(repeat('x', 5000000));"
    wait_for grep -q 5000000 sql.log
    stop_recording
    assert_stack '< repeat < .* < PostmasterMain < main' -tagfocus "pid=^$backend\$"
}

@test "a command is recorded from before main, keeps its output, and passes on its status" {
    run -7 --separate-stderr "$HEAPSNAP" --sample all -o heap.pb.gz -- "$(target_path brood)" 1000
    assert_equal "$output" "its own output"
    assert_match "$stderr" 'heapsnap: recording brood.*#1 .*200,000 bytes.*leak_here.*Profile +heap.pb.gz'
    assert_equal "$(pprof_flat inuse_space leak_here) $(pprof_flat inuse_space before_main)" "200000 33"

    run -7 "$HEAPSNAP" --leaks -o heap.pb.gz -- "$(target_path brood)" 100
    assert_match "$output" 'LOST'
    run -143 "$HEAPSNAP" -o heap.pb.gz -- sh -c 'kill $$'
    run -0 prlimit --nofile=777:4096 "$HEAPSNAP" -o heap.pb.gz -- sh -c 'ulimit -n; grep SigIgn /proc/$$/status'
    assert_match "$output" "777.$(grep SigIgn /proc/self/status)"
}

@test "a command that cannot be run, or recorded, has a status of its own, and does nothing" {
    run -127 "$HEAPSNAP" -- ./missing
    assert_match "$output" "cannot run './missing'"
    run -125 "$HEAPSNAP" -o /nonexistent/heap.pb.gz -- touch made
    [[ ! -e made ]]
    run -2 "$HEAPSNAP" -p 1 -- true
}

@test "-n takes a whole name, and lists the candidates" {
    name=brood-$RANDOM-with-a-long-name
    cp "$(target_path brood)" "$name"
    start_target "./$name"
    run -0 "$HEAPSNAP" -n "$name" --duration 10ms
    assert_match "$output" "PID $target"
    run -1 "$HEAPSNAP" -n "${name%-name}"
    assert_match "$output" 'no process is called'

    worker=$(ask_target fork)
    run -1 "$HEAPSNAP" -n "$name"
    assert_match "$output" "2 processes are called .*$target .*$worker .*--children"
    run -0 "$HEAPSNAP" -n "$name" --children --duration 10ms
}

@test "too few descriptors for a family give an error" {
    start_target leak
    for limit in $(seq 6 14); do
        run prlimit --nofile="$limit" "$HEAPSNAP" -p "$target" --children --duration 10ms -o heap.pb.gz
        assert_match "$limit: $status $output" ': [14] .*heapsnap: '
    done
}
