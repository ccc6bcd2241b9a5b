# `report` on a large profile, a long series, and files past its limits.
# shellcheck shell=bash source=../lib.bash
. "$BENCH/lib.bash"
"$BENCH/../contrib/install-node-modules" >&2 || exit 1

synth() {
    node "$BENCH/../tests/reports/synth.js" "$@" || die "cannot make $2"
}

# Appends seconds and peak KiB to NAME.times.
measure() { # NAME STATUS COMMAND...
    /usr/bin/time -q -f '%e %M' -a -o "$1.times" "${@:3}" >run.log 2>&1
    (($? == $2)) || die "$1 did not exit with $2"
}

seconds() {
    cut -d' ' -f1 "$1.times" | median
}

mib() {
    calc %.0f "$(cut -d' ' -f2 "$1.times" | median) / 1024"
}

synth large large.pb.gz 200000
measure pprof 0 go tool pprof -top large.pb.gz
for _ in 1 2 3; do
    measure table 0 "$HEAPSNAP" report large.pb.gz --view flat
    measure html 0 "$HEAPSNAP" report large.pb.gz -o large.html
    node "$BENCH/page.js" large.html >>page.times || die "the page failed"
done
page_s=$(calc %.2f "$(seconds page) / 1000")
control_s=$(calc %.2f "$(cut -d' ' -f2 page.times | median) / 1000")

# A day's files, and a tenth of them, with the same stacks.
synth series short 288 50
synth series long 2880 50
measure short 0 "$HEAPSNAP" report short -o short.html
measure long 0 "$HEAPSNAP" report long -o long.html

head -c 16M /dev/zero | gzip >part
for _ in $(seq 1000); do echo part; done | xargs cat >bomb
synth deep deep.pb.gz 100000
measure bomb 1 "$HEAPSNAP" report bomb
measure gzip 0 sh -c 'gzip -dc bomb | head -c 256M >/dev/null'
measure deep 1 "$HEAPSNAP" report deep.pb.gz

table "Reports" Task Seconds "Peak MiB"
row "200,000 stacks: table" "$(seconds table)" "$(mib table)"
row "200,000 stacks: go tool pprof -top" "$(seconds pprof)" "$(mib pprof)"
row "200,000 stacks: writing the page ($(du -m large.html | cut -f1) MiB)" "$(seconds html)" "$(mib html)"
row "288 files to a page" "$(seconds short)" "$(mib short)"
row "2,880 files to a page" "$(seconds long)" "$(mib long)"

ratio=$(calc %.1f "$(seconds pprof) / $(seconds table)")
target "Table 3 times faster than pprof" "$ratio times" "$ratio >= 3"
target "Page usable within 2 s" "$page_s s; its slowest control takes $control_s s" "$page_s < 2"
target "Ten times the files in under 1.25 times the memory" "$(mib short) and $(mib long) MiB" \
    "$(mib long) < 1.25 * $(mib short)"
target "16 GB refused before gzip has unpacked the limit" \
    "$(seconds bomb) s in $(mib bomb) MiB; gzip $(seconds gzip) s" "$(seconds bomb) < $(seconds gzip)"
target "100,000 frames refused within 1 s" "$(seconds deep) s" "$(seconds deep) < 1"
finish
