# The CPU time that each tool adds to a pipelined redis request. Two servers share one core and are
# loaded at once from another, and the tool is on one of them.
# shellcheck shell=bash source=../lib.bash
. "$BENCH/lib.bash"

info() { # NAME FIELD
    redis-cli -s "$1.sock" info | tr -d '\r' | sed -n "s/^$2://p"
}

start_server() { # NAME [WRAPPER...]
    background "$1.log" taskset -c 0 "${@:2}" \
        redis-server --port 0 --unixsocket "$1.sock" --save '' --dir "$PWD"
    wait_for redis-cli -s "$1.sock" ping
    started+=("$(info "$1" process_id)")
}

# Prints the server's CPU time and its count of requests.
reading() { # NAME
    redis-cli -s "$1.sock" info | tr -d '\r' | awk -F: '
        $1 == "used_cpu_sys" || $1 == "used_cpu_user" { seconds += $2 }
        $1 == "total_commands_processed" { requests = $2 }
        END { printf "%.0f %s ", seconds * 1e9, requests }'
}

# Leaves the median over the rounds in $added, as a percentage.
measure() { # LABEL
    local name
    for name in plain watched; do
        background "$name-load.log" taskset -c 1 \
            redis-benchmark -s $name.sock -q -t set -r 100000 -P 16 -n 2000000000
    done
    sleep 3
    for _ in $(seq "$ROUNDS"); do
        reading plain && reading watched && sleep 3 && reading plain && reading watched && echo
    done | awk '{ print ($5 - $1) / ($6 - $2), ($7 - $3) / ($8 - $4) }' >rounds
    added=$(awk '{ printf "%.1f\n", ($2 / $1 - 1) * 100 }' rounds | median)
    row "$1" "$(awk '{ printf "%.0f\n", $1 }' rounds | median)" "$added %"
    end_all
}

compare() { # LABEL ATTACH_FUNCTION [FLAG...]
    start_server plain
    start_server watched
    "$2" "$(info watched process_id)" "${@:3}"
    measure "$1"
}

compare_wrapped() { # LABEL WRAPPER...
    start_server plain
    start_server watched "${@:2}"
    measure "$1"
}

taskset -cp 1 $$ >/dev/null
table "redis, SET with -P 16" Tool "Alone, ns a request" "Added CPU time"
compare "none (the noise)" true
compare heapsnap attach_heapsnap
gate=$added
compare "heapsnap --engine probe" attach_heapsnap --engine probe
compare_wrapped "heaptrack (restart)" heaptrack -o heaptrack.data
compare_wrapped "jemalloc's sampler (restart)" env MALLOC_CONF=prof:true
row "bcc memleak" "" "cannot probe jemalloc"

target "At most 5 % more CPU time a request" "$gate %" "$gate <= 5"
finish
