# heapsnap gcore beside gdb's, on a 1 GiB heap. heapsnap flushes its core to disk and gdb does not,
# so fsync is made to do nothing.
# shellcheck shell=bash source=../lib.bash
. "$BENCH/lib.bash"

echo 'int fsync(int fd) { return 0; }' | cc -shared -fPIC -xc - -o nosync.so

by_heapsnap() {
    LD_PRELOAD=$PWD/nosync.so "$HEAPSNAP" gcore "$heap" -o core
}

by_gdb() {
    (ulimit -f $((8 << 20)) && gdb -q -nx -batch -p "$heap" -ex 'gcore core')
}

# Leaves the medians in $pause_ms and $total_s, and the core's size in $disk_mib.
measure() { # LABEL ROUNDS FUNCTION
    for _ in $(seq "$2"); do
        rm -f core
        longest_gap_ms >/dev/null
        echo "$(seconds "$3") $(longest_gap_ms)"
    done >rounds
    total_s=$(cut -d' ' -f1 rounds | median)
    pause_ms=$(cut -d' ' -f2 rounds | median)
    disk_mib=$(du -m core | cut -f1)
    row "$1" "$pause_ms" "$total_s" "$disk_mib"
}

table "A core of a 1 GiB heap" Tool "Pause, ms" "Whole capture, s" "On disk, MiB"
start_heap 1024 0
measure "gdb" 3 by_gdb
gdb_pause_ms=$pause_ms gdb_s=$total_s
measure "heapsnap" "$ROUNDS" by_heapsnap
target "Pause 40 times shorter than gdb's" "$(calc %.0f "$gdb_pause_ms / $pause_ms") times" \
    "$gdb_pause_ms >= 40 * $pause_ms"
target "No slower than gdb" "$total_s s beside $gdb_s s" "$total_s <= $gdb_s"
end_all

start_heap 1024 4096
rss_mib=$(($(status_kib "$heap" VmRSS) / 1024))
measure "gdb, 4 GiB more reserved" 1 by_gdb
measure "heapsnap, 4 GiB more reserved" "$ROUNDS" by_heapsnap
target "With the reservation, disk use within 1.1 times RSS" \
    "$(calc %.2f "$disk_mib / $rss_mib") times" "$disk_mib <= 1.1 * $rss_mib"
target "and still no slower than gdb without it" "$total_s s" "$total_s <= $gdb_s"
finish
