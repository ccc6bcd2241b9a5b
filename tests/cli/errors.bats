# Each failure names its cause and the remedy, and has its exit status.

load ../lib

assert_usage_error() { # REGEX ARGUMENT...
    run -2 --separate-stderr "$HEAPSNAP" "${@:2}"
    assert_equal "$output" ""
    # shellcheck disable=SC2154
    assert_match "$stderr" "$1"
}

as_nobody() {
    setpriv --reuid=65534 --regid=65534 --clear-groups "/proc/self/fd/4" "$@" 4<"$HEAPSNAP"
}

@test "--help lists the options, and --version the version" {
    run -0 "$HEAPSNAP" --help
    assert_match "$output" '--sample auto\|all\|SIZE'
    run -0 "$HEAPSNAP" record -h
    assert_match "$output" '--max-overhead PERCENT'
    run -0 "$HEAPSNAP" --version
    assert_match "$output" '^heapsnap [0-9.]+$'
}

@test "a wrong command line exits with 2" {
    assert_usage_error 'Usage: heapsnap'
    assert_usage_error 'with -p PID' --duration 5
    assert_usage_error 'use -p 123' 123
    assert_usage_error "unknown command 'frob'" frob
    assert_usage_error "unknown option '--frob'" -p 1 --frob
    assert_usage_error "unknown option '--dur'" -p 1 --dur 5
    assert_usage_error "unexpected argument 'extra'" -p 1 extra
    assert_usage_error '-p needs a value' -p
    assert_usage_error "'1 2' is not a process id" -p '1 2'
    assert_usage_error 'only one process' -p 1 -p 2
    assert_usage_error "--duration: 'soon' is not a time" -p 1 --duration soon
    assert_usage_error 'longer than 0' -p $$ --duration 0
    assert_usage_error "'2GB' is not auto, all, or a size" -p 1 --sample 2GB
    assert_usage_error "'fast' is not auto, gate or probe" -p 1 --engine fast
    assert_usage_error "not a percentage" -p 1 --max-overhead 101
    assert_usage_error "not from 1k to 1MB" -p 1 --stack-bytes 2MB
    assert_usage_error "'5M' is ambiguous; write 5m for minutes or 5MB" -p 1 --every 5M
    assert_usage_error "not a time such as 30s or a size" -p 1 --every soon
    assert_usage_error "more than 0" -p 1 --every 0
    assert_usage_error "number is not from 1 to 6" -p 1 --alloc get:7
    assert_usage_error "must have from 1 to 511 bytes" -p 1 --alloc :1
    assert_usage_error "--free needs an --alloc" -p 1 --free put
    assert_usage_error "cannot judge a pool's blocks" -p 1 --alloc get --leaks
    assert_usage_error "are for --type heap, not cpu" -p 1 --alloc get --type cpu
}

@test "no such PID" {
    run -1 "$HEAPSNAP" -p 2147483647
    assert_match "$output" 'no process has PID 2147483647; .*pgrep'
}

@test "a kernel thread" {
    [[ $(</proc/2/comm) == kthreadd ]] || skip "this PID namespace has no kernel threads"
    run -1 "$HEAPSNAP" -p 2
    assert_match "$output" 'is a kernel thread, .*slabtop'
}

@test "a thread's id" {
    start_target checker epoll
    tasks=("/proc/$target/task/"*)
    for task in "${tasks[@]}"; do
        [[ ${task##*/} != "$target" && -e $task ]] && break
    done
    run -1 "$HEAPSNAP" -p "${task##*/}"
    assert_match "$output" "is a thread of process $target; use -p $target"
}

@test "a zombie" {
    background sh -c 'sleep 0.1 & echo $! >zombie; exec sleep 60'
    wait_for test -s zombie
    target=$(<zombie)
    wait_for target_state_is Z
    run -1 "$HEAPSNAP" -p "$target"
    assert_match "$output" 'has exited and is a zombie'
}

@test "no privilege over another user's process" {
    start_target leak
    run -1 as_nobody -p "$target" -o /dev/null
    assert_match "$output" 'no permission to inspect leak .*with sudo'
}

@test "no privilege for BPF" {
    start_target "$(command -v setpriv)" --reuid=65534 --regid=65534 --clear-groups \
        sh -c 'while read -r _; do echo ok; done'
    run -1 as_nobody -p "$target" -o /dev/null
    assert_match "$output" 'cannot load BPF programs .*with sudo'

    run -1 setpriv --bounding-set=-bpf,-sys_admin,-perfmon "$HEAPSNAP" -p "$target"
    assert_match "$output" 'cannot load BPF programs .*CAP_BPF and CAP_PERFMON'
    assert_equal "$(count_gates)" 0
}

@test "a kernel without BPF" {
    start_target leak
    run -1 strace -qq -o /dev/null -e inject=bpf:error=ENOSYS "$HEAPSNAP" -p "$target"
    assert_match "$output" 'cannot load BPF programs .*CONFIG_BPF_SYSCALL'
    assert_equal "$(count_gates)" 0
}

@test "a stripped static program is explained, and one with symbols is recorded" {
    build leak.c static -static
    start_target ./static
    record_command leak 10
    assert_equal "$(pprof_flat inuse_space leak_here)" "$answer"

    strip static -o stripped
    start_target ./stripped
    run -1 "$HEAPSNAP" -p "$target"
    assert_match "$output" 'linked statically and has no symbols'
}

@test "an unwritable output fails before the target is touched" {
    start_target leak
    mkdir folder
    for path in missing/heap.pb.gz folder missing/ /proc/heap.pb.gz; do
        run -1 "$HEAPSNAP" -p "$target" -o "$path"
        assert_match "$output" "^heapsnap: cannot write '$path': .*-o$"
    done
    assert_equal "$(count_gates)" 0
}

@test "a full disk fails before the target is touched" {
    start_target leak
    mkdir full
    # shellcheck disable=SC2016
    run -1 unshare --mount sh -c 'mount -t tmpfs -o size=4k none full && echo >full/filler &&
        exec "$0" -p "$1" -o full/heap.pb.gz' "$HEAPSNAP" "$target"
    assert_match "$output" 'No space left on device'
    assert_equal "$(count_gates)" 0
}
