# Snapshots of Debian's own daemons.

load ../lib
load ../cores
load ../daemons

assert_core_near_rss() {
    local rss_kib
    rss_kib=$(target_status VmRSS)
    (($(du -k core | cut -f1) <= rss_kib * 11 / 10 && $(stat -c %s core) < 2 << 30))
}

@test "redis: the leaked tokens come first" {
    start_redis
    load_leaking_module
    redis_load -t set -r 20000 -P 16 -n 50000
    redis_load -P 16 -n 48000 leak.malloc
    gcore
    assert_core_near_rss
    "$HEAPSNAP" strings core -o strings.json
    assert_equal "$(jq -r '.patterns[0].string' strings.json)" 'auth-token user=N'
    assert_near "$(jq '.patterns[0].count' strings.json)" 48000 100
    assert_match "$("$HEAPSNAP" threads core)" 'aeMain.* main '
    redis_is_up
}

@test "mariadbd: with terabytes reserved, its core is no larger than its RSS" {
    start_mariadb
    gcore
    assert_core_near_rss
    run -0 gdb -q -nx -batch -ex bt "$(command -v mariadbd)" core
    assert_match "$output" 'handle_connections_sockets.*mysqld_main'
    mariadb_is_up
}
