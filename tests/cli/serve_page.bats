# The live page of heapsnap serve, in Chromium and Firefox. serve/live.js has the steps.

load ../lib
load ../serve/lib

browse() { # SCENARIO
    node "$TESTS/serve/live.js" "$1" "$url/" "$server"
}

@test "the page shows the trend, a range as a diff or as it ended, and one version against another" {
    start_target leak
    start_exact_server --dir series --label version=1 --type threads,heap
    ask_target leak 100
    stop_server
    start_exact_server --dir series --label 'version=2 </script><b>'
    wait_for metric_reaches stored_snapshots 4
    for _ in 1 2 3; do
        ask_target leak 100
        take_snapshot
    done
    browse history
    assert_match "$(get '/?from=1&to=2')" 'No profile is stored for that time'
    assert_match "$(get '/?base=none')" 'No profile is stored of one of those versions'
    assert_match "$(get '/?base=1&version=1')" 'Both sides are the same version'
    assert_match "$(reply_to '/?range=12')" '^400 range must be FROM-TO'
}

@test "the page follows the process, pauses, and says when its data is old" {
    start_target leak
    mkdir disk
    mount -t tmpfs -o size=8m tmpfs disk
    cleanups+=("umount -l $PWD/disk")
    start_exact_server --every 1s --dir disk/series
    wait_for metric_reaches stored_snapshots 1
    browse trouble
    wait_for_server
}

@test "the page shows a restart, and CPU time" {
    start_named leak
    launch_server -n "$name" --type heap,cpu --sample 512k --max-overhead 100 --service 'a "b"/é'
    await_line '^heapsnap: recording'
    wait_for metric_reaches stored_snapshots 2
    for _ in 1 2 3; do
        ask_target leak 100000
        take_snapshot
    done
    end_target
    start_named leak
    await_line '^heapsnap: recording' 2
    for _ in 1 2; do
        ask_target churn 50000000
        take_snapshot
    done
    browse restart
    assert_match "$(get /debug/pprof/heap -o /dev/null -D -)" 'filename="a__b____-heap-[0-9TZ]+\.pb\.gz"'
}
