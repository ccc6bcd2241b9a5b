# The CPU time that a CPU profile adds to a pipelined redis request.
# shellcheck shell=bash source=../redis.bash
. "$BENCH/redis.bash"

taskset -cp 1 $$ >/dev/null
table "redis, SET with -P 16" Tool "Alone, ns a request" "Added CPU time" Range
compare "heapsnap --type cpu" "$ROUNDS" attached attach_heapsnap --type cpu

target "Under 1 % more CPU time a request" "$added %" "$added < 1"
finish
