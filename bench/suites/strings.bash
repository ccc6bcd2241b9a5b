# heapsnap strings beside the usual pipeline, on cores in the page cache.
# shellcheck shell=bash source=../lib.bash
. "$BENCH/lib.bash"

LARGE_GIB=10

pipeline() {
    strings core | sort | uniq -c | sort -n >pipeline.txt
}

make_core 1024
table "Strings in a core" Command Seconds
row "cat, 1 GiB" "$(median_seconds dd if=core of=/dev/null bs=128k)"
pipeline_s=$(seconds pipeline)
row "strings, sort, uniq and sort, 1 GiB" "$pipeline_s"
small_s=$(median_seconds "$HEAPSNAP" strings core)
row "heapsnap strings, 1 GiB" "$small_s"

"$HEAPSNAP" strings core --raw --encoding ascii --top 0 --format json |
    jq -r '.strings[] | "\(.count) \(.string)"' | sort >found
differing=$(sed 's/^ *//' pipeline.txt | sort | comm -3 - found | wc -l)

bounded_s=$(seconds /usr/bin/time -f %M -o peak "$HEAPSNAP" strings core --max-memory 32MB)
row "heapsnap strings --max-memory 32MB, 1 GiB" "$bounded_s"

make_core $((LARGE_GIB * 1024))
large_s=$(ROUNDS=3 median_seconds "$HEAPSNAP" strings core)
row "heapsnap strings, $LARGE_GIB GiB" "$large_s"

target "15 times faster than the pipeline" "$(calc %.0f "$pipeline_s / $small_s") times" \
    "$pipeline_s >= 15 * $small_s"
target "The pipeline's counts exactly" "$differing of $(wc -l <found) rows differ" "$differing == 0"
target "Linear: at most 1.3 times as long a GiB" \
    "$(calc %.2f "$large_s / $LARGE_GIB / $small_s") times" "$large_s <= 1.3 * $LARGE_GIB * $small_s"
target "Within --max-memory 32MB" "$(calc %.0f "$(<peak) / 1024") MiB" "$(<peak) <= 32768"
finish
