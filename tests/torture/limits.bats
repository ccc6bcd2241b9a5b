# `make torture`: every command, $RUNS times, on daemons at 90 % of their limits.

load ../lib
load ../cores
load ../limits

check_at_limit() { # LIMIT_MIB
    local place command outcomes stall_ms
    start_at_limit "$1"
    for place in inside outside; do
        for command in "${COMMANDS_AT_LIMIT[@]}"; do
            ask_target stall
            for _ in $(seq "${RUNS:-20}"); do
                try_at_limit $place "$command"
            done >outcomes
            outcomes=$(sort outcomes | uniq -c | xargs)
            stall_ms=$(ask_target stall)
            echo "# $1 MiB, $place, $command: $outcomes; it stood still for $stall_ms ms at most" >&3
            ((stall_ms <= 1000))
        done
    done
}

@test "a limit of 128 MiB" {
    check_at_limit 128
}

@test "a limit of 512 MiB" {
    check_at_limit 512
}

@test "a limit of 2 GiB" {
    check_at_limit 2048
}
