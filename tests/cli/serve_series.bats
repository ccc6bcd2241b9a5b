# heapsnap serve --dir and --keep.

load ../lib
load ../serve/lib

has_file() { # NUMBER
    compgen -G "series/heap.*" | awk -F. -v least="$1" '$2 >= least { found = 1 } END { exit !found }'
}

sums() { # FOLDER
    sha256sum "$1"/*.pb.gz
}

@test "report and pprof read the series, and a second server is kept out of it" {
    start_target leak
    start_exact_server --dir series
    for _ in 1 2 3; do
        ask_target leak 100
        take_snapshot
    done
    run -1 "$HEAPSNAP" serve -p "$target" --listen 127.0.0.1:0 --type cpu --dir series
    assert_match "$output" "another heapsnap serve keeps its series in 'series'"
    assert_match "$("$HEAPSNAP" report series)" 'inuse_space 0 B to 58.6 KiB.* 4 profiles.*leak_here'
    ask_target leak 100
    stop_server
    cp series/heap.000005.pb.gz heap.pb.gz
    assert_equal "$(pprof_flat inuse_space leak_here)" 80000
}

@test "files and folders that someone deletes are forgotten, and the series goes on" {
    start_target leak
    start_server --dir series
    take_snapshot
    rm series/heap.000001.pb.gz
    refute_match "$(get /)" heap.000001
    rm -r series
    kill -USR1 "$server"
    wait_for has_file 1
    wait_for sh -c "curl -s $url/metrics | grep -qx 'heapsnap_stored_snapshots 1'"
    refute_match "$(<serve.err)" warning
}

@test "--keep SIZE thins the series, keeps both its ends, and deletes only its own files" {
    start_target leak
    "$HEAPSNAP" -p "$target" --duration 120ms --every 50ms -o series >heapsnap.out 2>&1
    echo mine >series/notes.txt
    echo mine >series/heap.000010.pb.gz
    sha256sum series/* >others
    start_server --dir series --every 50ms --keep 20KB
    wait_for has_file 30
    stop_server
    sha256sum --quiet -c others
    assert_equal "$(find series -name '[!.]*' -type f | wc -l)" $(($(wc -l <others) + 5))
    [[ -e series/heap.000011.pb.gz ]]
    has_file 30
}

@test "--keep TIME drops what is older, even from an earlier server, but not while it is being read" {
    start_target leak
    start_server --dir series
    stop_server
    exec {reader}<series
    flock --shared "$reader"
    start_server --dir series --every 50ms --keep 200ms {reader}<&-
    wait_for has_file 12
    [[ -e series/heap.000001.pb.gz ]]
    exec {reader}<&-
    wait_for test ! -e series/heap.000005.pb.gz
    stop_server
    (($(sums series | wc -l) <= 7))
}

@test "after kill -9 at any moment, every file is whole and the series goes on" {
    start_target leak
    # A reader's lock holds off thinning, which would pass for loss.
    mkdir series
    exec {reader}<series
    flock --shared "$reader"
    for round in 1 2 3 4; do
        start_server --dir series --every 50ms
        wait_for has_file $((round * 4))
        sums series >stored
        mapfile -t workers < <(pgrep -P "$server")
        kill -KILL "$server" "${workers[@]}"
        wait_for has_ended "$server" "${workers[@]}"
        cat stored >>all
    done
    start_server --dir series
    ask_target leak 100
    wait_for metric_reaches stored_snapshots 17
    stop_server
    sha256sum --quiet -c all
    gzip -t series/*
    run -0 --separate-stderr "$HEAPSNAP" report series
    assert_match "$output" " $(sums series | wc -l) profiles"
    assert_equal "$stderr" ""
    assert_target_healthy
}

@test "on a full disk nothing stored is lost, scrapes go on, and so does the series once there is room" {
    start_target leak
    mkdir disk
    mount -t tmpfs -o size=256k tmpfs disk
    cleanups+=("umount -l $PWD/disk")
    start_exact_server --dir disk/series --keep 8KB
    take_snapshot
    sums disk/series >stored
    run ! cp /dev/zero disk/filler

    leaked=$(ask_target leak 100)
    kill -USR1 "$server"
    await_line 'No space left on device.*what is stored stays'
    wait_for metric_reaches store_failures_total 1
    fetch heap
    assert_equal "$(pprof_flat inuse_space leak_here)" "$leaked"
    stop_server
    has_said '2 profiles could not be stored'

    start_exact_server --dir disk/series
    await_line 'No space left on device'
    assert_equal "$(sums disk/series)" "$(<stored)"
    answers 200 /
    rm disk/filler
    take_snapshot
    has_said 'profiles are being stored again'
    assert_match "$("$HEAPSNAP" report disk/series)" ' 3 profiles'
}
