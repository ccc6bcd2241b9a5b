# A daemon leaks towards a limit of 500 MiB, under --when 70%, $RUNS times in each way. Its size at the
# kill is compared with that of a twin that nobody has watched.
# shellcheck disable=SC2154

load ../lib
load ../cores
load ../limits
load ../incidents
load ../triggers
load ../serve/lib

RUNS=${RUNS:-20}
SLACK_KIB=512 # the kernel charges in batches of 256 KiB for each core, so twins differ too

KILL='[.oom_kill.pid, .oom_kill.limit_bytes / 1048576, .total_bytes > 300 * 1048576]'

# ONE_RUN leaves its answer in why.json, and fails if that falls short.
repeat() { # ONE_RUN
    local right=0 least_kib=$((1 << 30)) twin_kib
    start_glutton 500 100 500
    kill -USR1 "$target"
    await_kill
    twin_kib=$fatal_kib
    for _ in $(seq "$RUNS"); do
        rm -rf series why.json
        if $1; then
            right=$((right + 1))
        else
            jq -c '[.oom_kill, .total_bytes, (.findings[] | [.kind, .bytes, .site.function])]' why.json
        fi
        least_kib=$((fatal_kib < least_kib ? fatal_kib : least_kib))
    done
    echo "# $right of $RUNS; killed at $least_kib KiB or more, and the twin at $twin_kib" >&3
    ((right == RUNS && least_kib >= twin_kib - SLACK_KIB))
}

ask_why_of_glutton() { # START_MIB MIB_A_SECOND
    start_glutton 500 "$@"
    wait_in_background "$HEAPSNAP" why -p "$target" --when 70% -o why.json
    kill -USR1 "$target"
}

serve_glutton() { # START_MIB MIB_A_SECOND
    start_glutton 500 "$@"
    start_server --dir series --when 70%
    await_line '^heapsnap: waiting'
    kill -USR1 "$target"
}

why_slowly() {
    ask_why_of_glutton 335 5
    wait "$recorder"
    kill -USR1 "$target"
    await_kill && [[ $(score lost 420 gulp) == right ]]
}

why_in_burst() {
    ask_why_of_glutton 10 500
    await_kill && wait_for_recorder 0 && [[ $(why_value "$KILL") == "[$target,500,true]" ]]
}

serve_slowly() {
    serve_glutton 335 5
    await_line '^heapsnap: incident'
    kill -USR1 "$target"
    await_kill && wait_for_server || return
    local answers=(series/incidents/2*.json)
    cp "${answers[0]}" why.json
    [[ $(score lost 400 gulp) == right ]]
}

serve_in_burst() {
    serve_glutton 10 500
    await_kill && wait_for_server && cp series/incidents/2*.json why.json &&
        [[ $(why_value "$KILL + [.findings[0].site.function]") == "[$target,500,true,\"gulp\"]" ]]
}

@test "at 5 MiB a second, why names the leak" {
    repeat why_slowly
}

@test "at 500 MiB a second, why has the accounts, the process that was killed and the limit" {
    repeat why_in_burst
}

@test "at 5 MiB a second, serve names the leak" {
    repeat serve_slowly
}

@test "at 500 MiB a second, serve has the stack too" {
    repeat serve_in_burst
}
