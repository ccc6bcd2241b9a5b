# The report's page, in Chromium and Firefox. reports/scenarios.js has the steps.

load ../lib
load ../incidents
load ../reports/lib

@test "the page of a profile, of a diff and of nothing" {
    synth small small.pb.gz
    synth small base.pb.gz 2000 5000
    report small.pb.gz -o small.html
    report small.pb.gz --base base.pb.gz -o diff.html
    report small.pb.gz --focus absent -o empty.html
    browse profile
}

@test "the page of a series" {
    synth series series 41
    synth crowded crowded
    report series -o series.html
    report crowded -o crowded.html
    browse series
}

@test "the pages of a C++ program: a series, a diff, its holders, and why it grows" {
    cp "$(target_path router)" router-with-a-long-name
    start_target "$PWD/router-with-a-long-name"
    start_recording --every 1d --sample 4k -o real/
    for count in 1 2 3; do
        ask_target learn 500
        kill -USR1 "$recorder"
        wait_for test -e "real/heap.00000$count.pb.gz"
    done
    stop_recording
    report real -o real.html
    report real/heap.000003.pb.gz --base real/heap.000001.pb.gz -o diff.html
    "$HEAPSNAP" leaks -p "$target" -o holders.pb.gz
    report holders.pb.gz -o holders.html

    tell_target grow 600000
    "$HEAPSNAP" why -p "$target" --duration 2 -o why.html
    kill -STOP "$target"
    browse real
}

@test "why's page holds no text from the process's memory" {
    start_grower lose-text 20 0
    "$HEAPSNAP" why -p "$target" --duration 0 -o why.json
    "$HEAPSNAP" why -p "$target" --duration 0 --format html >why.html
    grep -q ticket why.json
    grep -q 'which is withheld' why.html
    run ! grep ticket why.html
}
