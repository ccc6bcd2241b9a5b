# What `make incidents` runs. Every process has grown before heapsnap starts. A case fails if its
# answer is wrong, and the last test fails unless nine in ten are right. The cases with the tag
# "heap" are run again under each $ALLOCATOR.

load ../lib
load ../cores
load ../daemons
load ../go
load ../go_heap
load ../incidents
load ../walkers

WATCH=6

setup_file() {
    use_allocator "${ALLOCATOR:-glibc}"
    cd "$BATS_FILE_TMPDIR" || return
    GROWER=$(built grower)
    export GROWER PRELOAD
}

# A recording must not point at a leak either.
judge_healthy() {
    ask_why
    note "$(score_healthy)"
    "$HEAPSNAP" -p "$target" --duration "$WATCH" -o heap.pb.gz >heapsnap.out
    refute_match "$(<heapsnap.out)" 'Likeliest leak'
}

judge_holder() { # MIB FUNCTION PART_OF_ITS_PATH
    ask_why
    [[ $(why_value '.findings[0].holder') == *"$3"* ]] || note wrong
    note "$(score held "$1" "$2")"
}

own_mib() { # [PID]
    awk '$1 == "RssAnon:" { print int($2 / 1024) }' "/proc/${1:-$target}/status"
}

keep_doing() { # COMMAND...
    while "$@" >/dev/null 2>&1; do :; done
}

warm_up() { # COMMAND...
    local until=$((SECONDS + 8))
    while ((SECONDS < until)); do "$@" >/dev/null; done
    background keep_doing "$@"
}

# bats test_tags=heap
@test "a block a second is lost" { start_grower lose 200 1 && judge lost 200 lose; }
# bats test_tags=heap
@test "copies of a text are lost" { start_grower lose-text 100 20 && judge lost 100 lose_text; }
# bats test_tags=heap
@test "the same beside a busy function" { BUSY=1000 start_grower lose 500 1 && judge lost 500 lose; }
# bats test_tags=heap
@test "a leak that has stopped" { start_grower lose 100 0 && judge lost 100 -; }
# bats test_tags=heap
@test "a list grows" { start_grower hold 200 5 && judge held 200 hold; }
# bats test_tags=heap
@test "a list grows in one of three children" { CHILDREN=1 start_grower hold 100 5 && judge held 100 hold; }
# bats test_tags=heap
@test "few blocks keep a large heap" { start_grower fragment 200 0 && judge fragmentation "$(own_mib)" -; }
@test "threads are never joined" { start_grower forget-thread 100 5 && judge stacks 90 forget_thread; }
@test "threads pile up" { start_grower add-thread 100 1 && judge stacks 100 add_thread; }
@test "anonymous mappings" { start_grower map 100 1 && judge mappings 100 map_anonymous; }
@test "shared mappings" { start_grower map-shared 100 1 && judge mappings 100 map_shared; }
@test "mapped files" { LOCKED=1 start_grower map-file 100 1 && judge mappings 100 map_file; }
@test "mapped files whose pages the kernel drops" { start_limited_grower 66 map-file 100 2 && judge mappings 60 map_file; }
@test "memfds" { start_grower memfd 100 1 && judge descriptors 100 -; }
@test "sockets that nothing reads" { start_grower socket 40 1 && judge descriptors 40 -; }
@test "a file on tmpfs" { start_limited_grower 1000 tmpfs 100 1 && judge kernel 100 -; }
# bats test_tags=heap
@test "a leak at 90 % of the limit" { start_limited_grower 1000 lose 900 5 && judge lost 900 lose; }
# bats test_tags=heap
@test "a list at 90 % of the limit" { start_limited_grower 500 hold 450 5 && judge held 450 hold; }

@test "a leak in a static program, built without optimisation" {
    build grower.c static -static -O0
    GROWER=./static start_grower lose 100 5
    judge lost 100 lose
}

@test "a Go program keeps what it should drop" {
    start_go profiler
    ask_target leak 1000000
    ask_target collect
    judge_holder 977 main.newSession main.sessions
}

@test "a Go service caches every page" {
    start_go_service cache 15000
    judge_holder 75 main.render 'main.shop.pages (map[string]*main.page)'
}

@test "the same, stripped" {
    start_go_service cache 15000 -ldflags='-s -w'
    judge_holder 75 main.render 'main.shop.pages (map[string]*main.page)'
}

@test "healthy: that service without the cache" {
    start_go_service none 15000
    judge_healthy
    assert_equal "$(why_value .findings)" '[]'
}

@test "a Go service does not close the bodies that it gets" {
    start_go_service body 2000
    ask_why
    note "$(why_value 'if .findings[0] | .growth_bytes_per_s > 0 and (.what | test("^2,... goroutines")) and
                          (.advice | test("HTTP body")) then "right" else "wrong" end')"
}

@test "a Go program starts goroutines that never end" {
    start_go holders
    ask_target goroutine 30000
    ask_target goroutine-on 200
    judge_holder 85 '?' 'goroutines of main.handle [chan receive]'
}

@test "etcd: one key is overwritten 2,500 times" {
    start_etcd
    printf '{"key": "a2V5", "value": "%s"}' "$(head -c 30000 /dev/urandom | base64 -w0)" >put.json
    curl -sS -d @put.json "$url/v3/kv/put?[1-2500]" >/dev/null
    judge_holder 80 'go.etcd.io/etcd/etcdserver/etcdserverpb.(*InternalRaftRequest).Marshal' raft.MemoryStorage.ents
}

@test "mariadbd: statements are prepared and never closed" {
    start_mariadb
    before=$(own_mib)
    prepare_statements 15000
    judge held $(($(own_mib) - before)) '?'
}

@test "mariadbd: what stays after a large connection" {
    start_mariadb
    before=$(own_mib)
    for _ in 1 2 3; do
        prepare_statements 5000
        disconnect
    done
    judge fragmentation $(($(own_mib) - before)) -
}

# shellcheck disable=SC2154 # connect_to_postgres sets $backend
@test "postgres: a backend keeps prepared statements" {
    start_postgres
    connect_to_postgres
    tell_postgres "select format('prepare s%s as select * from pg_class where oid = %s', n, n) from generate_series(1, 4000) n \\gexec"
    tell_postgres "select 'prepared';"
    wait_for grep -q '^prepared' sql.log
    culprit=$backend
    judge held "$(own_mib "$backend")" '?'
}

memcached_load() { # KEYS
    awk -v keys="$1" 'BEGIN { for (i = 0; i < keys; i++) printf "set k%d 0 0 500 noreply\r\n%0500d\r\n", i, i; print "quit\r" }' |
        python3 -c 'import socket, sys
s = socket.socket(socket.AF_UNIX); s.connect("memcached.sock"); s.sendall(sys.stdin.buffer.read()); s.recv(1)'
}

start_memcached() {
    background memcached -u root -m 1000 -s "$PWD/memcached.sock"
    target=$!
    wait_for test -S memcached.sock
}

@test "memcached: a limit that is too high" {
    start_memcached
    memcached_load 300000
    judge held 172 '?'
}

start_script() { # COMMAND...
    background "$@" >said
    target=$!
    wait_for test -s said
}

@test "node: objects are kept in an array" {
    start_script node -e 'const kept = []; const add = () => kept.push({ text: "x".repeat(50) + kept.length });
        for (let i = 0; i < 2e6; i++) add(); console.log("up"); setInterval(add, 10)'
    judge runtime "$(own_mib)" '?'
}

@test "python: small objects are kept in a list" {
    start_script /usr/bin/python3 -c 'import time
kept = [{"id": n} for n in range(700000)]
print("up", flush=True)
time.sleep(600)'
    judge held "$(own_mib)" -
}

@test "python: large objects are kept in a list" {
    start_script /usr/bin/python3 -c 'import time
kept = [b"x" * (10000 + n % 2) for n in range(15000)]
print("up", flush=True)
time.sleep(600)'
    judge held 145 '?'
}

@test "redis: keys without an expiry" {
    start_redis
    redis_load -n 400000 -r 10000000 -d 300 -P 16 -t set
    judge held "$(own_mib)" '?'
}

# bats test_tags=heap
@test "healthy: a cache that turns over" { start_grower turn-over 40 5000 && judge_healthy; }
# bats test_tags=heap
@test "healthy: a busy function" { BUSY=1000 start_grower idle 0 0 && judge_healthy; }

@test "healthy: redis overwrites its keys" {
    start_redis
    warm_up redis_load -n 160000 -r 50000 -P 16 -t set
    judge_healthy
}

@test "healthy: nginx" {
    start_nginx
    warm_up http_load nginx.sock
    judge_healthy
}

@test "healthy: memcached" {
    start_memcached
    warm_up memcached_load 20000
    judge_healthy
}

@test "healthy: mariadbd" {
    start_mariadb
    sql -e 'use t; insert a select seq, md5(seq) from seq_1_to_10000'
    warm_up mariadb-slap --no-defaults -S "$PWD/my.sock" -uroot --create-schema=t -c 4 --number-of-queries=4000 \
        -q 'select * from a where id between 100 and 120 order by v'
    judge_healthy
}

@test "healthy: postgres" {
    start_postgres
    warm_up postgres_sql 'select count(*) from pg_class a, pg_type b'
    judge_healthy
}

@test "healthy: python's HTTP server" {
    start_script /usr/bin/python3 -u -m http.server -b 127.0.0.1 0 2>/dev/null
    warm_up curl -sf --noproxy '*' "$(grep -o 'http://[0-9.:]*' said)/?[1-100]"
    judge_healthy
}

@test "healthy: node's HTTP server" {
    start_script node -e 'require("http").createServer((_, reply) => reply.end("ok")).listen("node.sock", () => console.log("up"))'
    warm_up http_load node.sock
    judge_healthy
}

@test "healthy: prometheus-node-exporter" {
    background prometheus-node-exporter --web.listen-address=127.0.0.1:0 2>exporter.log
    target=$!
    wait_for grep -q 'Listening on' exporter.log
    warm_up curl -sf --noproxy '*' "http://$(sed -n 's/.*Listening on. address=//p' exporter.log)/metrics"
    judge_healthy
}

@test "healthy: sccache" {
    export SCCACHE_SERVER_PORT=$((20000 + RANDOM % 10000)) SCCACHE_DIR=$PWD/cache
    background env SCCACHE_START_SERVER=1 SCCACHE_NO_DAEMON=1 SCCACHE_IDLE_TIMEOUT=0 sccache
    target=$!
    wait_for grep -q ":$(printf %04X "$SCCACHE_SERVER_PORT") 00000000:0000 0A" /proc/net/tcp
    warm_up sccache -s
    judge_healthy
}

# bats test_tags=heap
@test "nine in ten are right" {
    echo "# $(sort "$BATS_FILE_TMPDIR/scores" | uniq -c | xargs)" >&3
    (($(grep -c right "$BATS_FILE_TMPDIR/scores") * 10 >= $(wc -l <"$BATS_FILE_TMPDIR/scores") * 9))
}
