# heapsnap leaks beside plain reads of the same core, which is in the page cache. The heap is one
# list of all the blocks but the lost ones.
# shellcheck shell=bash source=../lib.bash
. "$BENCH/lib.bash"

# Leaves the time in $leaks_s, and the memory in $block_bytes.
measure() { # MIB ROUNDS
    make_core "$1"
    read_s=$(ROUNDS=$2 median_seconds dd if=core of=/dev/null bs=128k)
    leaks_s=$(ROUNDS=$2 median_seconds /usr/bin/time -f %M -o peak "$HEAPSNAP" leaks core -o leaks.json)
    local blocks
    blocks=$(jq .in_use.blocks leaks.json)
    (($(jq .lost.blocks leaks.json) == (blocks + 97) / 100)) || die "the wrong blocks are lost"
    block_bytes=$(calc %.0f "$(<peak) * 1024 / $blocks")
    row "$1" "$(calc %.1f "$blocks / 1e6")" "$read_s" "$leaks_s" "$block_bytes"
}

table "Leaks in a core" "Heap, MiB" "Million blocks" "One read, s" "leaks, s" "Own bytes a block"
measure 1024 "$ROUNDS"
small_s=$leaks_s
target "Less than 25 reads" "$(calc %.1f "$leaks_s / $read_s") reads" "$leaks_s < 25 * $read_s"
target "At most 48 bytes a block" "$block_bytes" "$block_bytes <= 48"
measure 10240 3
target "Linear: at most 1.3 times as long a block" "$(calc %.2f "$leaks_s / 10 / $small_s") times" \
    "$leaks_s <= 13 * $small_s"
finish
