# --when: why and gcore wait for the process to grow.
# shellcheck disable=SC2154 # lib.bash sets the variables

load ../lib
load ../cores
load ../limits
load ../incidents

MIB_OF_BLOCKS=5041 # of the grower's, in a MiB

wait_in_background() { # ARGUMENT...
    : >heapsnap.err
    background "$@" >heapsnap.out 2>heapsnap.err
    recorder=$!
    wait_for grep -q '^heapsnap: waiting' heapsnap.err
}

@test "a share of the limit: the leak is named before the process is killed" {
    start_limited_grower 200 lose 125 $((5 * MIB_OF_BLOCKS))
    ask_why -p "$target" --when 70% --duration 2
    assert_match "$(<heapsnap.err)" "until 140 MiB of its cgroup's 200 MiB are in use"
    assert_equal "$(score lost 150 lose)" right
    (($(why_value '.total_bytes') >= 138 << 20))
    assert_equal "$(count_oom_kills)" 0
}

@test "waiting leaves the process alone, and Ctrl+C gives its last accounts" {
    start_grower lose 20 0
    wait_in_background "$HEAPSNAP" why -p "$target" --when +1GiB
    sleep 0.5
    refute_match "$(cat "/proc/$target/maps")" heapsnap
    assert_match "$(grep TracerPid "/proc/$target/status")" '\s0$'
    kill -TERM "$recorder"
    wait_for_recorder 1
    assert_match "$(<heapsnap.out)" 'used 2[0-9.]+ MiB when it was last seen'
    assert_match "$(<heapsnap.err)" 'the wait ended before heapsnap could look'
}

@test "a burst, and oom: the answer says who was killed, at what limit, and with how much" {
    for condition in 70% oom; do
        start_target hog
        limit_memory 300
        wait_in_background "$HEAPSNAP" why -p "$target" --when $condition
        for _ in $(seq 16); do
            (tell_target grow 20) || break
            sleep 0.05
        done 2>/dev/null
        wait_for_recorder 0
        assert_match "$(xargs <heapsnap.out -0 | tr '\n' ' ')" "hog \(PID $target\) was killed for lack of memory.* used [12][0-9][0-9] MiB.*limit of 300 MiB"
    done
}

@test "the answer is on disk while it waits, in case that heapsnap is killed too" {
    start_target hog
    limit_memory 300
    wait_in_background "$HEAPSNAP" why -p "$target" --when oom -o why.json
    ask_target grow 100
    has_grown() { jq -e '.total_bytes > 95 * 1048576' why.json >/dev/null 2>&1; }
    wait_for has_grown
    kill -KILL "$recorder"
    wait_for_recorder 137
    has_grown
    assert_equal "$(stat -c %a why.json)" 600
}

@test "growth counts the children's, and an exit is not called a kill" {
    CHILDREN=1 start_grower lose 10 $((5 * MIB_OF_BLOCKS))
    ask_why -p "$target" --when +5MiB --duration 1
    assert_equal "$(why_value '.findings[0] | "\(.kind) \(.pid)"')" "lost $culprit"
    pkill -P "$target"

    wait_in_background "$HEAPSNAP" why -p "$target" --when oom
    kill -KILL "$target"
    wait_for_recorder 1
    refute_match "$(<heapsnap.out)" 'lack of memory'
}

@test "gcore waits for a size" {
    start_target hog
    wait_in_background "$HEAPSNAP" gcore "$target" --when 50MiB -o core
    ask_target grow 30
    sleep 0.3
    [[ ! -e core ]]
    ask_target grow 30
    wait_for_recorder 0
    (($(stat -c %s core) > 50 << 20))
}

@test "a level that comes too late is pointed out, and a wrong condition is refused" {
    start_target hog
    limit_memory 100
    for case in '90%:too little to look' '1GiB:may be killed before that'; do
        wait_in_background "$HEAPSNAP" gcore "$target" --when "${case%:*}"
        wait_for grep -q "${case#*:}" heapsnap.err
        kill "$recorder"
    done
    for condition in 80 0% 100% soon + -5MiB ''; do
        run -2 "$HEAPSNAP" why -p "$target" --when "$condition"
    done
    run -2 "$HEAPSNAP" gcore "$target" --when oom
    run -2 "$HEAPSNAP" why core --when 80%
}
