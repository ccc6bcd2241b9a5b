# heapsnap leaks beside that of a commit which had neither dominators nor types, by CPU time.
# That is built from the history, unless $BEFORE names it.
# shellcheck shell=bash source=../lib.bash
. "$BENCH/lib.bash"

if [[ -z ${BEFORE:-} ]]; then
    mkdir before
    git -C "$BENCH/.." archive 984f914 | tar -x -C before
    before/contrib/build >before.log 2>&1 || die "cannot build the earlier commit"
    BEFORE=$PWD/before/build/heapsnap
fi

make_server_core() { # BLOCKS
    rm -f core
    c++ -O2 -g "$BENCH/server.cc" -o heap || exit 1
    rm -f heap.in
    mkfifo heap.in
    exec {to_heap}<>heap.in
    background heap.log sh -c "exec ./heap $1 <heap.in"
    until grep -q ready heap.log; do
        require_all_alive
        sleep 1
    done
    "$HEAPSNAP" gcore "$!" -o core >gcore.log 2>&1 || die "gcore failed"
    exec {to_heap}>&-
    end_all
}

time_leaks() { # HEAPSNAP TIMES
    /usr/bin/time -f '%U %S %M' -a -o "$2" "$1" leaks core -o leaks.json || die "leaks failed"
}

# Leaves the times in $before_s and $now_s, and the memory in $block_bytes.
measure() { # NAME ROUNDS
    rm -f before.times now.times
    for _ in $(seq "$2"); do
        time_leaks "$BEFORE" before.times
        time_leaks "$HEAPSNAP" now.times
    done
    local blocks
    blocks=$(jq .in_use.blocks leaks.json)
    before_s=$(awk '{ print $1 + $2 }' before.times | median)
    now_s=$(awk '{ print $1 + $2 }' now.times | median)
    block_bytes=$(calc %.0f "$(awk '{ print $3 }' now.times | median) * 1024 / $blocks")
    row "$1" "$(calc %.1f "$blocks / 1e6")" "$before_s" "$now_s" "$block_bytes"
    target "$1: at most twice the time" "$(calc %.2f "$now_s / $before_s") times" "$now_s <= 2 * $before_s"
}

table "Holders in a core" Heap "Million blocks" "Without, s" "With, s" "Own bytes a block"
make_core 1024
measure "One list" "$ROUNDS"

make_server_core 7000000
measure "Containers" "$ROUNDS"
small_s=$now_s small_bytes=$block_bytes
make_server_core 70000000
measure "Ten times as many" 1
(($(jq '[.. | .elements? // empty] | min' leaks.json) == 10000000)) || die "the wrong elements were counted"
target "Linear: at most 1.3 times as long a block" "$(calc %.2f "$now_s / 10 / $small_s") times" \
    "$now_s <= 13 * $small_s"
target "No more memory a block" "$block_bytes and $small_bytes bytes" "$block_bytes <= $small_bytes"
finish
