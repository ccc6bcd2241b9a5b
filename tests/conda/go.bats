# Programs built with the newest Go that conda-forge has.

load ../lib
load ../go

setup_file() {
    local prefix=${TMPDIR:-/tmp}/heapsnap-conda/go
    [[ -x $prefix/bin/go ]] || micromamba create -y -q -p "$prefix" -c conda-forge go-nocgo
    export GO=$prefix/bin/go
}

@test "the newest Go's heap profile equals its own, stripped and position-independent" {
    check_heap_equals_own -buildmode=pie -ldflags='-s -w'
}

@test "the newest Go's goroutines equal its own" {
    check_goroutines_equal_own -buildmode=pie -ldflags='-s -w'
}

@test "a leak is named and sized in the newest Go without the profiler" {
    check_leak_without_profiler -buildmode=pie
}

@test "both heaps of the newest Go with cgo are recorded" {
    check_both_heaps -buildmode=pie
}

@test "the newest Go's CPU time is followed through its system stack" {
    check_cpu -buildmode=pie -ldflags='-s -w'
}
