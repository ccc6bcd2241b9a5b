# A daemon at 90 % of its cgroup's limit, and every command that looks at it.
# shellcheck shell=bash disable=SC2154

COMMANDS_AT_LIMIT=(gcore census leaks strings 'strings --live' threads
    'record --duration 300ms' 'record --duration 300ms --leaks --sample all')

# Where the kernel can, any kill in the cgroup takes the daemon along, as under Kubernetes.
start_at_limit() { # LIMIT_MIB
    start_target hog
    limit_memory "$1"
    [[ ! -e $cgroup/memory.oom.group ]] || echo 1 >"$cgroup/memory.oom.group"
    ask_target grow $(($1 * 9 / 10))
    ask_target scribble
}

# Runs a command in the daemon's cgroup, as `docker exec` would.
inside() {
    sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$cgroup" "$@"
}

outside() {
    "$@"
}

count_oom_kills() {
    cat "$cgroup"/memory.{oom_control,events} 2>/dev/null | sed -n 's/^oom_kill //p'
}

# Prints "answered" or "refused", if the refusal names the cause. The daemon must live either way.
try_at_limit() { # inside|outside COMMAND
    local words code=0
    read -ra words <<<"$2"
    "$1" "$HEAPSNAP" "${words[@]}" -p "$target" -o answer >heapsnap.out 2>heapsnap.err || code=$?
    assert_equal "$(count_oom_kills)" 0 || return
    assert_target_healthy || return
    if ((code == 0)); then
        [[ -s answer ]] && rm answer && echo answered
    else
        assert_match "$code $(<heapsnap.err)" '^[14] .*(--max-pause|--max-overhead|memory that heapsnap may take)' &&
            echo refused
    fi
}
