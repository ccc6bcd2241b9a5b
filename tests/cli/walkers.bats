# leaks, census and why under each allocator that can be walked.

load ../lib
load ../cores
load ../daemons
load ../heaps
load ../incidents
load ../walkers

@test "glibc: a random program's blocks are found" {
    start_target shuffler
    check_shuffles glibc
}

@test "jemalloc: a random program's blocks are found, while threads allocate too" {
    PRELOAD=$JEMALLOC start_target shuffler
    ask_target own-cache
    check_shuffles jemalloc
    check_churn jemalloc
}

@test "jemalloc: cores" {
    PRELOAD=$JEMALLOC start_target shuffler
    check_shuffles jemalloc
    check_cores jemalloc
}

@test "redis: the totals are its own, and a module's leak is named with its whole size" {
    start_redis
    check_thinned_redis
    load_leaking_module
    redis_load -n 400000 -P 32 leak.malloc
    background redis-cli -s redis.sock -r 100000 -i 0.001 leak.malloc >/dev/null
    ask_why
    assert_equal "$(score lost 86 remember)" right
}
