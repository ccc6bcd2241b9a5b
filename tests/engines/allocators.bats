# Allocators other than glibc's and jemalloc's, found without flags.

load ../lib

check_counts() { # NAME
    start_exact_recording
    leaked=$(ask_target leak 100)
    ask_target churn 1000
    stop_recording
    assert_equal "$(summary_note Engine)" "$ENGINE, on $1"
    assert_equal "$(pprof_flat inuse_space leak_here) $(pprof_flat inuse_space churn)" "$leaked 0"
    assert_stack '^leak_here < .*main'
    assert_target_healthy
}

@test "tcmalloc and mimalloc" {
    for library in libtcmalloc_minimal.so.4:tcmalloc libmimalloc.so.2:mimalloc; do
        PRELOAD=$(cc -print-file-name="${library%:*}")
        start_target leak
        check_counts "${library#*:}"
    done
}

# Debian's mimalloc is built as C, and aborts where it would throw.
@test "a caught bad_alloc under tcmalloc" {
    PRELOAD=$(cc -print-file-name=libtcmalloc_minimal.so.4) start_target entrypoints
    record_command throw 4
    assert_equal "$answer" 4
}

@test "musl" {
    CC=musl-gcc build texts.c on-musl
    start_target ./on-musl
    record_command add 50
    assert_match "$(summary_note Engine)" ', on musl$'
    assert_equal "$(pprof_cum inuse_space add_set)" $((50 * (9 * 100 + 4000)))
}

@test "a static glibc" {
    build leak.c static -static
    start_target ./static
    check_counts glibc
}

@test "a jemalloc that is linked in under a prefix" {
    for prefix in je_ _rjem_; do
        renames=()
        for name in malloc free calloc realloc posix_memalign aligned_alloc memalign valloc mallocx \
            rallocx xallocx dallocx sdallocx; do
            renames+=(--redefine-sym "$name=$prefix$name")
        done
        objcopy "${renames[@]}" "$(cc -print-file-name=libjemalloc_pic.a)" jemalloc.a
        build leak.c leak.o -c
        objcopy "${renames[@]}" leak.o
        cc leak.o jemalloc.a -o prefixed -pthread -lm
        start_target ./prefixed
        check_counts jemalloc
        assert_match "$(summary_note Warning)" "not libc's malloc"
    done
}
