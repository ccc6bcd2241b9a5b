# What --type mmap and faults add to system calls and page faults, in the target and in a bystander.
# The two take turns, since a tracepoint that slows both would not show side by side.
# shellcheck shell=bash source=../lib.bash
. "$BENCH/lib.bash"

start_calls() { # NAME
    mkfifo "$1.in"
    background "$1.log" ./calls "$1.in" "$1.out"
}

measure() { # LABEL NAME
    local round column cells=()
    : >"$2.out"
    for round in $(seq "$ROUNDS"); do
        printf x >"$2.in"
        wait_for has_lines "$2.out" "$round"
    done
    for column in 1 2 3; do
        cells+=("$(cut -d' ' -f$column "$2.out" | median)")
    done
    row "$1" "${cells[@]}"
}

cc -O2 -g "$BENCH/calls.c" -o calls || exit 1
start_calls bystander
start_calls watched
watched=$!

table "Nanoseconds of CPU time" Recording "Empty system call" "mmap and munmap" "Page fault"
measure none watched
for type in mmap faults; do
    attach_heapsnap "$watched" --type $type --max-overhead 100
    measure "--type $type" watched
    measure "--type $type, a bystander" bystander
    require_all_alive
    detach
    unset 'started[-1]'
done
measure "none, again" watched
