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

# With -P, -n must be a multiple of it: else redis-benchmark can take its own end for a failure.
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

# Opens a connection that keeps so many prepared statements until `disconnect`.
prepare_statements() { # COUNT
    rm -f to-sql
    mkfifo to-sql
    sql --unbuffered <to-sql >sql.log 3>&- &
    client=$!
    exec {to_sql}>to-sql
    seq "$1" | sed "s/.*/prepare s& from 'select v from t.a where id=& and v=\"forgotten-stmt\"';/" >&"$to_sql"
    echo "select 'prepared';" >&"$to_sql"
    wait_for grep -q prepared sql.log
}

has_no_statements() {
    [[ $(sql -e "show global status like 'Prepared_stmt_count'" | cut -f2) == 0 ]]
}

disconnect() {
    exec {to_sql}>&-
    wait "$client"
    wait_for has_no_statements
}

http_load() { # SOCKET
    curl -sf --unix-socket "$1" 'http://localhost/?[1-300]' >/dev/null
}

# $target is the master, which has two workers.
start_nginx() {
    cat >nginx.conf <<END
daemon off; user root; worker_processes 2; pid nginx.pid; events {}
http {
    access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
    uwsgi_temp_path t; scgi_temp_path t;
    server { listen unix:$PWD/nginx.sock; return 200 "ok"; }
}
END
    background nginx -p "$PWD" -e stderr -c nginx.conf 2>nginx.log
    target=$!
    wait_for http_load nginx.sock
}

postgres_sql() {
    psql -h "$postgres_folder" -U pg -Atc "$1" postgres
}

# It will not run as root, so it has a folder of its own that others can enter.
start_postgres() {
    local bin as_nobody=(setpriv --reuid=65534 --regid=65534 --clear-groups)
    bin=$(dirname "$(find /usr/lib/postgresql -name initdb -print -quit)")
    postgres_folder=$(mktemp -d)
    cleanups+=("rm -rf $postgres_folder")
    chown 65534 "$postgres_folder"
    env -C / "${as_nobody[@]}" "$bin/initdb" -N -A trust -U pg -D "$postgres_folder/pg" >postgres.log
    background env -C / "${as_nobody[@]}" "$bin/postgres" -D "$postgres_folder/pg" -k "$postgres_folder" \
        -c listen_addresses= -c fsync=off -c shared_buffers=16MB -c shared_memory_type=mmap \
        -c dynamic_shared_memory_type=mmap 2>postgres.log
    target=$!
    wait_for postgres_sql 'select 1'
}

# Opens a connection that stays. $backend is its process, and its answers go to sql.log.
connect_to_postgres() {
    mkfifo to-sql
    psql -h "$postgres_folder" -U pg -At postgres <to-sql >sql.log 2>&1 3>&- &
    exec {to_sql}>to-sql
    tell_postgres 'select pg_backend_pid();'
    wait_for test -s sql.log
    backend=$(<sql.log)
}

tell_postgres() {
    echo "$1" >&"$to_sql"
}
