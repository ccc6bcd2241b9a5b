# What heapsnap itself takes: the pause, the time to start, its CPU time and its memory.
# shellcheck shell=bash source=../lib.bash
. "$BENCH/lib.bash"

# Prints the seconds from the command to its first line, and the pause in milliseconds.
attach_once() {
    local before=$EPOCHREALTIME
    "$HEAPSNAP" -p "$(cat busy.pid)" --duration 200ms -o heap.pb.gz 2>&1 | {
        read -r
        calc '%.2f ' "$EPOCHREALTIME - $before"
        sed -n 's/.*paused for \([0-9.]*\) ms.*/\1/p'
    }
}

start_loop busy 1 48
toggle_loop busy
for _ in $(seq 21); do attach_once; done >attaches
toggle_loop busy
start_s=$(cut -d' ' -f1 attaches | median)
pause_ms=$(cut -d' ' -f2 attaches | median)
worst_pause_ms=$(cut -d' ' -f2 attaches | sort -g | tail -n 1)

# The first round fills the ring, whose pages count as heapsnap's once they are touched.
attach_heapsnap "$(cat busy.pid)"
toggle_loop busy
sleep 10
toggle_loop busy
early_kib=$(status_kib "$tool" VmRSS)
cpu_before=$(cpu_ns "$tool")
toggle_loop busy
sleep 20
toggle_loop busy
cpu_percent=$(calc %.1f "($(cpu_ns "$tool") - $cpu_before) / 20e9 * 100")
late_kib=$(status_kib "$tool" VmRSS)
detach
millions=$(tail -n 1 busy.out | awk '{ printf "%.0f", $2 / 1e6 }')

toggle_loop busy
/usr/bin/time -f %M -o peak "$HEAPSNAP" -p "$(cat busy.pid)" --duration 5 -o heap.pb.gz >peak.log 2>&1 ||
    die "heapsnap failed"
peak_mib=$(calc %.0f "$(cat peak) / 1024")

printf '\n### heapsnap itself, on the loop with 50 threads\n'
target "Pause under 5 ms" "$pause_ms ms; the worst of 21 was $worst_pause_ms ms" "$pause_ms < 5"
target "Recording within 0.5 s" "$start_s s" "$start_s < 0.5"
target "Under 3 % of a core" "$cpu_percent %" "$cpu_percent < 3"
target "Under 100 MiB" "$peak_mib MiB at the peak" "$peak_mib < 100"
target "Flat over ten million allocations" "$((late_kib - early_kib)) KiB more after $millions million" \
    "$late_kib - $early_kib < 1024 && $millions >= 10"
finish
