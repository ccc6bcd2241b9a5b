# Real daemons for the tests, each on a socket in the test's own folder.
# shellcheck shell=bash disable=SC2034

redis() {
    redis-cli -s redis.sock "$@" | tr -d '\r'
}

redis_is_up() {
    [[ $(redis ping 2>/dev/null) == PONG ]]
}

redis_info() { # FIELD
    redis info everything | sed -n "s/^$1://p"
}

redis_load() {
    redis-benchmark -s redis.sock -q "$@" >/dev/null 2>&1
}

start_redis() {
    build redis_module.c leak.so -shared -fPIC
    background redis-server --port 0 --unixsocket redis.sock --save '' --dir "$PWD" \
        --enable-module-command yes >redis.log
    target=$!
    wait_for redis_is_up
}

load_leaking_module() {
    assert_equal "$(redis module load "$PWD/leak.so")" OK
}

sql() {
    mariadb --no-defaults -S "$PWD/my.sock" -uroot -N "$@"
}

mariadb_is_up() {
    sql -e 'select 1' >/dev/null 2>&1
}

start_mariadb() {
    mariadb-install-db --no-defaults --datadir="$PWD/my" --skip-test-db \
        --auth-root-authentication-method=normal >install.log 2>&1
    background mariadbd --no-defaults --user=root --datadir="$PWD/my" --socket="$PWD/my.sock" \
        --skip-networking --feedback=OFF >mariadb.log 2>&1
    target=$!
    wait_for mariadb_is_up
    sql -e 'create database t; create table t.a(id int primary key, v varchar(100))'
}
