# leaks, census and why under each allocator that can be walked.

load ../lib
load ../cores
load ../daemons
load ../heaps
load ../incidents
load ../walkers

check_random_program() { # ALLOCATOR
    use_allocator "$1"
    start_target "$(built shuffler)"
    [[ $1 != jemalloc ]] || ask_target own-cache
    check_shuffle "$1"
    check_cores "$1"
    start_stripped shuffler
    read -r _ _ lost <<<"$(ask_target shuffle "$SEED")"
    check_churn "$1"
}

@test "glibc: a random program's blocks are found, in cores and while threads allocate too" {
    check_random_program glibc
}

@test "jemalloc: a random program's blocks are found, in cores and while threads allocate too" {
    check_random_program jemalloc
}

@test "tcmalloc: a random program's blocks are found, in cores and while threads allocate too" {
    check_random_program tcmalloc
}

@test "mimalloc: a random program's blocks are found, in cores and while threads allocate too" {
    check_random_program mimalloc
}

@test "musl: a random program's blocks are found, in cores and while threads allocate too" {
    check_random_program musl
}

NOT_REACHABLE='[.lost.blocks + .indirectly_lost.blocks, .possibly_lost.blocks] | join(" ")'

@test "the known leaks of a stripped program are found under each allocator, and nothing else" {
    for name in jemalloc tcmalloc mimalloc musl; do
        use_allocator $name
        start_stripped arenas
        for command in 'mix 3000' 'lose 100' map 'thread 0' short-thread 'lose-list 50'; do
            ask_target "$command"
        done
        read -r _ _ lost <<<"$(ask_target count)"
        find_leaks
        assert_equal "$name $(leaks_value "$NOT_REACHABLE") $(<heapsnap.err)" "$name $lost 0 "
        "$HEAPSNAP" strings --live -p "$target" -o strings.json
        assert_equal "$name $(count_of patterns 'forgotten item N' <strings.json)" "$name 112"
    done
}

@test "disguised pointers hold their blocks under each allocator" {
    for name in jemalloc tcmalloc mimalloc musl; do
        use_allocator $name
        for way in packed tagged list tree table file epoll coroutine; do
            [[ "$name $way" != 'musl coroutine' ]] || continue # it has no makecontext
            start_stripped hiders
            ask_target $way
            find_leaks
            assert_equal "$name $way $(leaks_value "$NOT_REACHABLE")" "$name $way 0 0"
        done
    done
}

@test "a pointer past a header holds its block, however the allocator has rounded that up" {
    for name in glibc jemalloc tcmalloc mimalloc musl; do
        use_allocator $name
        start_target "$(built shuffler)"
        ask_target inside
        find_leaks
        assert_equal "$name $(leaks_value "$NOT_REACHABLE")" "$name 0 0"
    done
}

@test "C++ objects are in the same classes under each allocator" {
    for name in glibc jemalloc tcmalloc mimalloc; do
        use_allocator $name
        start_stripped shapes
        find_leaks
        found=$(leaks_value '[.lost, .indirectly_lost, .possibly_lost] | map(.blocks)')
        assert_equal "$name $found" "$name ${expected:=$found}"
    done
}

@test "what musl adds to each block is not called free" {
    use_allocator musl
    GROWER=$(built grower) start_grower lose-text 30 0
    take_census
    (($(census_value .kept.between_blocks) < $(census_value .in_use.bytes) / 10))
}

@test "a static, stripped program on musl" {
    use_allocator musl
    start_target "$(built shuffler -static -s)"
    read -r blocks _ lost <<<"$(ask_target shuffle "$SEED")"
    find_leaks
    assert_equal "$(leaks_value '[.allocator, .lost.blocks, .reachable.blocks] | join(" ")')" "musl $lost $blocks"
}

@test "a stripped jemalloc inside the program is walked beside glibc" {
    build shuffler.c shuffler -s -Wl,--whole-archive -l:libjemalloc_pic.a -Wl,--no-whole-archive -lstdc++ -lm
    start_target ./shuffler
    ask_target shuffle "$SEED"
    read -r _ _ lost <<<"$(ask_target lose-in-libc 77)"
    find_leaks
    assert_equal "$(leaks_value "$NOT_REACHABLE") $(<heapsnap.err)" "$lost 0 "
    assert_match "$("$HEAPSNAP" census -p "$target")" 'of jemalloc, and in glibc'
}

@test "the totals are the allocator's own, and the parts add up to RSS" {
    for name in jemalloc tcmalloc mimalloc; do
        use_allocator $name
        start_target shuffler
        ask_target fragment 60
        take_census
        assert_within_percent "$(census_value .in_use.bytes)" "$(ask_target allocated)" 2
        assert_within_percent "$(census_value .kept.between_blocks)" $((45 << 20)) 5
        assert_equal "$(census_value '.kept.slabs | max_by(.free_blocks) | .size')" 256
        assert_near "$(census_value '[.regions[].bytes] | add / 1024 | floor')" "$(target_status VmRSS)" 1000
        (($(census_value '.regions[] | select(.name == "anonymous") | .bytes') < 1 << 20))
    done
}

@test "the call that census advises returns what it promises" {
    use_allocator jemalloc
    MALLOC_CONF=dirty_decay_ms:-1 start_target shuffler
    check_promise arena.4096.purge
    use_allocator tcmalloc
    TCMALLOC_RELEASE_RATE=0 start_target shuffler
    check_promise ReleaseFreeMemory
}

free_pages_mib() {
    ask_target release 60 >/dev/null
    take_census
    census_value '.kept.free_pages / 1048576 | round'
}

@test "the setting that census advises leaves no free pages" {
    for name in jemalloc tcmalloc mimalloc; do
        use_allocator $name
        MALLOC_CONF=dirty_decay_ms:-1 MIMALLOC_DECOMMIT_DELAY=600000 start_target shuffler
        (($(free_pages_mib) > 45))
        read -ra settings <<<"$(census_value .verdict | grep -oE '[A-Z_]+=[a-z_:,0-9]+' | xargs)"
        start_target "$(command -v env)" "${settings[@]}" "$(target_path shuffler)"
        assert_equal "$name $(free_pages_mib)" "$name 0"
    done
}

@test "the setting that census advises shrinks the threads' caches" {
    for row in jemalloc:MALLOC_CONF=tcache:false tcmalloc:TCMALLOC_MAX_TOTAL_THREAD_CACHE_BYTES=1048576; do
        use_allocator "${row%%:*}"
        cached=()
        for setting in UNUSED=1 "${row#*:}"; do
            start_target "$(command -v env)" "$setting" "$(target_path shuffler)"
            ask_target fill-caches 16
            take_census
            cached+=("$(census_value .kept.thread_caches)")
            [[ $setting != UNUSED=1 ]] || assert_match "$(census_value .verdict)" "$(cut -d= -f1 <<<"${row#*:}")[^ ]* cuts"
        done
        ((cached[1] < cached[0] / 2))
    done
}

@test "a link that is overwritten after free is reported, and the answer does not pass" {
    for name in tcmalloc mimalloc; do
        use_allocator $name
        start_target shuffler
        ask_target shuffle "$SEED"
        ask_target overwrite
        find_leaks
        assert_match "$(<heapsnap.err)" "$name's .*0x[0-9a-f]+ .*is corrupt"
    done
}

@test "a heap with many words overwritten gets warnings or a refusal" {
    for name in jemalloc tcmalloc mimalloc musl; do
        use_allocator $name
        LD_BIND_NOW=1 start_target "$(built shuffler)"
        ask_target fragment 30
        ask_target scribble "$SEED"
        run timeout 60 "$HEAPSNAP" leaks -p "$target"
        assert_match "$name $status $output" "^$name [01] .*(is corrupt|is damaged|cannot be walked)"
    done
}

@test "a program's own pools are named as such" {
    start_target arenas
    ask_target lose-large 200
    take_census
    assert_match "$(census_value .verdict)" 'pools of its own.*--alloc'
    ask_target lose 100000
    take_census
    refute_match "$(census_value .verdict)" pool
}

@test "redis: the totals are its own, and a module's leak is named with its whole size" {
    start_redis
    check_thinned_redis 1000000
    load_leaking_module
    redis_load -n 400000 -P 32 leak.malloc
    background redis-cli -s redis.sock -r 100000 -i 0.001 leak.malloc >/dev/null
    ask_why
    assert_equal "$(score lost 86 remember)" right
}
