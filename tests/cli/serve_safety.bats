# What heapsnap serve refuses, and what it limits.

load ../lib
load ../serve/lib

crowd_has() { # COUNT LINE
    (($(grep -c "^$2" crowd.out) >= $1))
}

@test "the processes that speak HTTP have no privileges, and no handle to the target" {
    start_target leak
    start_server --type heap,cpu --dir series
    answers 200 /healthz
    front=$(worker http)
    assert_match "$(<"/proc/$front/status")" \
        $'Uid:(\t65534){4}\nGid:(\t65534){4}\n.*Groups:\t *\n.*CapPrm:\t0+\nCapEff:\t0+\n.*NoNewPrivs:\t1'
    refute_match "$(ls -l "/proc/$front/fd")" "/proc/$target|pidfd|bpf|perf_event|series|-> /"$'\n'
}

@test "an address other than loopback needs a token, or --no-auth" {
    make_network
    start_target leak
    for address in :6060 0.0.0.0:6060 '[::]:6060'; do
        run -2 "${INSIDE[@]}" "$HEAPSNAP" serve -p "$target" --listen "$address"
        assert_match "$output" 'other machines could reach .* add --token-file FILE, or --no-auth'
    done
    start_server --listen :6060 --no-auth
    answers 200 /debug/pprof/heap -H 'Host: pod.example:6060'
    stop_server

    echo open-sesame >token
    start_server --listen :6060 --token-file token
    for path in / /metrics /debug/pprof/ /debug/pprof/heap /pprof/heap /none; do
        answers 401 "$path"
    done
    for wrong in '' open-sesam open-sesame2 open-sesameopen-sesame; do
        answers 401 /metrics -H "Authorization: Bearer $wrong"
    done
    answers 200 /metrics -H 'Authorization: Bearer open-sesame'
    answers 200 / --user heapsnap:open-sesame
    assert_equal "$(get /healthz)" ok
    "${INSIDE[@]}" go tool pprof -raw http://heapsnap:open-sesame@127.0.0.1:6060/debug/pprof/heap >/dev/null
    refute_match "$(<serve.err)" sesam
}

@test "a token file that is missing, empty or not one word is refused, and not quoted" {
    start_target leak
    : >empty
    echo 'open sesame' >words
    for case in 'none:No such file' 'empty:is empty' 'words:one word'; do
        run -1 "$HEAPSNAP" serve -p "$target" --listen 127.0.0.1:0 --token-file "${case%:*}"
        assert_match "$output" "--token-file.*${case#*:}"
        refute_match "$output" sesame
    done
}

@test "on loopback, a foreign Host and another site's page are refused" {
    start_target leak
    start_server
    for host in other.example localhost.other.example 127.0.0.1.other.example:6060; do
        assert_match "$(reply_to /metrics -H "Host: $host")" '^403 the Host header names another'
    done
    for host in localhost localhost:9000 '[::1]:6060'; do
        answers 200 /metrics -H "Host: $host"
    done
    answers 403 /debug/pprof/goroutine -H 'Sec-Fetch-Site: cross-site' -H 'Sec-Fetch-Dest: image'
    assert_equal "$(metric thread_pauses_total)" 0
}

@test "no route gives memory contents, or another process" {
    start_target leak
    other=$target
    start_target texts
    start_exact_server --dir series
    ask_target add 50
    take_snapshot
    for path in debug/pprof/{heap,allocs,goroutine}\?{debug=0,debug=2,pid=$other} metrics; do
        get "/$path" | zcat -f >reply
        grep -qa texts reply
        run ! grep -qaE "same every time|of user[0-9]|PID $other" reply
    done
    for path in debug/pprof/{cmdline,symbol,trace,../../etc/passwd} series/heap.000001.pb.gz; do
        answers 404 "/$path" --path-as-is
    done
}

@test "large headers, bodies, other methods and bad queries are refused" {
    start_target leak
    start_server
    assert_match "$(reply_to /metrics -H "X-Large: $(printf %20000d 1)")" '^(400|413|000) '
    answers 413 /metrics -X GET -d body
    assert_match "$(reply_to /metrics -X DELETE)" '^(405|501) '
    for query in seconds={0,-1,301,1.5,x,99999999999999999999} debug=3 seconds; do
        answers 400 "/debug/pprof/profile?$query"
    done
    answers 400 '/?type=disk'
    answers 200 /healthz
}

@test "idle and slow clients are limited in number, and do not keep a scraper out" {
    start_target leak
    start_server
    crowd slow 100
    crowd deaf 50 /debug/pprof/allocs
    crowd idle 700
    wait_for crowd_has 188 closed
    wait_for answers 200 /debug/pprof/heap
    (($(find "/proc/$(worker http)/fd" -lname 'socket:*' | wc -l) <= 512 + 5))
    run ! crowd_has 700 closed # as they would be, had they only timed out
    refute_match "$(<serve.err)" warning
}

@test "timed requests are limited in number, and one whose client has gone makes room" {
    start_target leak
    start_server
    crowd patient 20 '/debug/pprof/heap?seconds=300'
    wait_for crowd_has 4 'status 503'
    assert_match "$(reply_to '/debug/pprof/heap?seconds=1')" '^503 too many requests'
    answers 200 /debug/pprof/heap
    kill -KILL "$crowd"
    wait "$crowd" || true
    answers 200 '/debug/pprof/heap?seconds=1'
}

@test "a serve that was killed can be started again at once, on its address and in its folder" {
    start_target leak
    start_server
    for _ in 1 2 3; do
        kill -KILL "$server"
        start_server --listen "${url#http://}"
    done
    stop_server
    assert_target_healthy
}

@test "--listen :PORT takes IPv4 and IPv6" {
    make_network
    start_target leak
    start_server --listen :6060 --no-auth
    for host in 127.0.0.1 '[::1]'; do
        "${INSIDE[@]}" curl -sSf -o /dev/null "http://$host:6060/metrics"
    done
}
