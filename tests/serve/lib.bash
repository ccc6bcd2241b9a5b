# What the tests of `heapsnap serve` share. The server's PID is in $server, and its address in $url.
# shellcheck shell=bash

export PPROF_TMPDIR=$BATS_TEST_TMPDIR no_proxy='*'
INSIDE=() # put before a command, it enters the network of make_network

make_network() {
    background unshare --net sh -c 'busybox ip link set lo up && touch up && exec sleep 3600'
    INSIDE=(nsenter "--net=/proc/$!/ns/net")
    wait_for test -e up
}

has_said() { # REGEX [TIMES]
    (($(grep -cE "$1" serve.err) >= ${2:-1}))
}

has_said_or_ended() {
    has_said "$@" || [[ ! -e /proc/$server/exe ]]
}

await_line() { # REGEX [TIMES]
    wait_for has_said_or_ended "$@"
    has_said "$@"
}

launch() { # COMMAND...
    : >serve.err
    background "${INSIDE[@]}" "$@" 2>serve.err
    server=$!
    await_line '^heapsnap: serving on'
    url=http://127.0.0.1:$(sed -nE 's|^heapsnap: serving on .*:([0-9]+)/$|\1|p' serve.err)
}

# Profiles come only from take_snapshot, unless a flag says otherwise.
launch_server() { # FLAG...
    launch "$HEAPSNAP" serve --listen 127.0.0.1:0 --every 1d "$@"
}

start_server() { # [FLAG...]
    launch_server -p "$target" "$@"
    await_line '^heapsnap: recording'
}

start_exact_server() {
    start_server --sample all --max-overhead 100 "$@"
}

wait_for_server() { # [EXPECTED STATUS]
    recorder=$server wait_for_recorder "$@"
}

stop_server() {
    kill -TERM "$server"
    wait_for_server
}

worker() { # NAME
    pgrep -P "$server" -x "heapsnap-$1"
}

# A process loses its memory before it lets go of its files, so this asks for zombies at least.
has_ended() { # PID...
    local pid
    for pid; do
        ! grep -qsP '^State:\t[^ZX]' "/proc/$pid"/task/*/status || return
    done
}

get() { # PATH [CURL FLAG...]
    "${INSIDE[@]}" curl -sS --fail-with-body --max-time "$PATIENCE" "${@:2}" "$url$1"
}

# Prints the status, a space and the body.
reply_to() { # PATH [CURL FLAG...]
    get "$@" -o reply -w '%{http_code} ' 2>/dev/null || true
    tr -d '\0' <reply
}

answers() { # STATUS PATH [CURL FLAG...]
    [[ $(reply_to "${@:2}") == "$1 "* ]]
}

# Into heap.pb.gz, where the pprof helpers look.
fetch() { # PROFILE
    get "/debug/pprof/$1" -o heap.pb.gz
}

metric() { # NAME
    get /metrics | awk -v name="heapsnap_$1" '$1 == name { print $2 }'
}

metric_reaches() { # NAME VALUE
    local value
    value=$(metric "$1")
    [[ $value ]] && ((value >= $2))
}

take_snapshot() {
    local before
    wait_for metric_reaches stored_snapshots 1
    before=$(metric stored_snapshots)
    kill -USR1 "$server"
    wait_for metric_reaches stored_snapshots $((before + 1))
}

# Starts a copy of a target under a name that no other process has, which is in $name.
start_named() { # TARGET
    name=daemon-$$
    rm -f "$name"
    cp "$(target_path "$1")" "$name"
    start_target "$PWD/$name"
}

end_target() {
    kill -KILL "$target"
    wait "$target" || true
}

crowd() { # KIND COUNT [PATH]
    rm -f crowd.out
    background node "$TESTS/serve/crowd.js" "$url${3:-/}" "$1" "$2" >crowd.out
    crowd=$!
    wait_for grep -qs '^connected' crowd.out
}
