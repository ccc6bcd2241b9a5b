# The live page of heapsnap serve, in Chromium.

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
    assert_match "$(get '/?from=1&to=2')" 'No snapshot is stored for that time'
    assert_match "$(get '/?base=none')" 'No snapshot is stored of one of those versions'
}

@test "the page follows the process, and says when heapsnap has gone" {
    start_target leak
    start_exact_server --every 200ms
    browse growth
    wait_for_server
}
