# --max-memory, and work on disk when memory is short.
# shellcheck disable=SC2154 # lib.bash sets the variables

load ../lib
load ../cores
load ../limits

# Runs heapsnap, and prints the most anonymous memory that the kernel showed for it, in MiB.
peak_mib() { # ARGUMENT...
    "$HEAPSNAP" "$@" >heapsnap.out 2>heapsnap.err &
    local pid=$! most=0 kib
    while kib=$(grep -s RssAnon "/proc/$pid/status"); do
        kib=${kib//[^0-9]/}
        most=$((kib > most ? kib : most))
    done
    wait $pid && echo $((most / 1024))
}

@test "leaks, census and why keep to --max-memory, and answer as they do without it" {
    start_target hog
    ask_target grow 400
    gcore
    mkdir scratch
    for command in leaks census why; do
        free_mib=$(peak_mib $command core -o free.json)
        bound_mib=$(TMPDIR=$PWD/scratch peak_mib $command core -o bound.json --max-memory 32MiB)
        echo "$command: $free_mib and $bound_mib MiB"
        ((bound_mib <= 32 && free_mib > 40))
        cmp free.json bound.json
    done
    assert_equal "$(ls -A scratch)" ""

    TMPDIR=/dev/shm run -1 "$HEAPSNAP" leaks core --max-memory 32MiB
    assert_match "$output" 'needs more than --max-memory 32.0 MiB; .*/dev/shm could not be used: it lies in memory'
    TMPDIR=/nowhere run -1 "$HEAPSNAP" leaks core --max-memory 32MiB
    assert_match "$output" '/nowhere could not be used: No such file'
    run -2 "$HEAPSNAP" why core --max-memory 1MB
}

@test "in a daemon's cgroup, work that does not fit goes to disk, and the daemon lives" {
    start_target hog
    limit_memory 330
    [[ ! -e $cgroup/memory.oom.group ]] || echo 1 >"$cgroup/memory.oom.group"
    ask_target grow 290
    "$HEAPSNAP" leaks -p "$target" --freeze -o outside.json
    inside "$HEAPSNAP" leaks -p "$target" --freeze -o inside.json
    assert_equal "$(jq -c '[.in_use, .lost, .holders[0]]' inside.json)" "$(jq -c '[.in_use, .lost, .holders[0]]' outside.json)"
    assert_equal "$(count_oom_kills)" 0
    assert_target_healthy
}
