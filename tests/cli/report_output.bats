# Each format of `report`, opened by a reader that is not ours.

load ../lib
load ../reports/lib

@test "text: flat and cumulative tables, whole stacks, and a diff" {
    synth small heap.pb.gz
    synth small base.pb.gz 2000 5000
    run -0 report heap.pb.gz
    assert_equal "${lines[0]}" 'daemon: inuse_space 9.8 KiB in 4 stacks'
    assert_match "${lines[2]}" '^ +5.9 KiB +60.0% +5.9 KiB +60.0%  leak$'
    run -0 report heap.pb.gz --view cum --top 1
    assert_match "$output" '0 B +0.0% +9.8 KiB +100.0%  main..And 6 more functions'
    run -0 report heap.pb.gz --view stacks
    assert_match "$output" '#3  600 B \(6.0%\).    thread=boot. +cache +daemon.c:5. +warm .* main '
    run -0 report heap.pb.gz --base base.pb.gz
    assert_match "$output" '\+2.0 KiB, from 7.8 KiB to 9.8 KiB.*\+3.9 KiB.* leak.*-2.0 KiB.* cache'
}

@test "--focus and --ignore choose stacks, and an empty result says why" {
    synth small heap.pb.gz
    assert_equal "$(query .total heap.pb.gz --focus 'cache|walk' --ignore '^warm$')" 3400
    run -0 report heap.pb.gz --focus absent -o out.csv
    assert_match "$output" 'no stack passes --focus'
    run -0 report heap.pb.gz --base heap.pb.gz
    assert_match "$output" 'differs from the base'
}

@test "a wrong command line is refused before anything is lost" {
    synth small heap.pb.gz
    refused() {
        run -2 report "${@:2}"
        assert_match "$output" "$1"
    }
    refused 'name a profile'
    refused "no format 'gif'" heap.pb.gz --format gif
    refused "no format goes with the name 'out.gif'" heap.pb.gz -o out.gif
    refused 'not a regular expression' heap.pb.gz --focus '('
    refused 'csv has no --view flame' heap.pb.gz --format csv --view flame
    refused 'growth is of a series' heap.pb.gz --view growth
    refused 'name it alone' heap.pb.gz .
    refused 'would replace the input' heap.pb.gz -o ./heap.pb.gz
    run -1 report heap.pb.gz -o /dev/full
    assert_match "$output" 'No space left'
}

@test "folded stacks, pprof and callgrind keep the figures" {
    synth small heap.pb.gz
    assert_equal "$(report heap.pb.gz --format folded)" 'main;serve;handle;cache 3000
main;serve;handle;leak 6000
main;walk;walk;walk 400
main;warm;cache 600'

    report heap.pb.gz -o copy.pb.gz
    assert_same_as_pprof inuse_objects copy.pb.gz
    assert_equal "$(query .stacks copy.pb.gz --view stacks)" "$(query .stacks heap.pb.gz --view stacks)"

    report heap.pb.gz -o callgrind.out.1
    run -0 callgrind_annotate --auto=no --threshold=100 callgrind.out.1
    assert_match "$output" '10,000 \(100.0%\) +PROGRAM TOTALS.*6,000 [^/]*/src/daemon.c:leak.3,600 '
    refute_match "$output" WARNING
    run -0 callgrind_annotate --auto=no --threshold=100 --inclusive=yes callgrind.out.1
    assert_match "$output" '10,000 [^/]*/src/daemon.c:main.* 9,000 [^/]*/src/daemon.c:handle'
    assert_match "$output" ' 400 [^/]*/src/daemon.c:walk'
}

@test "flame graphs and trend charts need no graphviz" {
    synth small heap.pb.gz
    synth series series 41
    for extension in svg pdf png; do
        PATH=/nonexistent "$HEAPSNAP" report heap.pb.gz -o flame.$extension
        PATH=/nonexistent "$HEAPSNAP" report series -o trend.$extension
    done
    assert_match "$(pdftotext -layout flame.pdf -)" 'main \(9.8 KiB\).*cache \(2.9 KiB\) +leak \(5.9 KiB\)'
    assert_match "$(pdftotext -layout trend.pdf -)" 'RSS.*#1 leak < handle < serve +\+117 KiB an hour +grew steadily'
    for name in flame trend; do
        (($(xmllint --xpath 'count(//*[local-name()="path"])' $name.svg) > 20))
        # graphviz decodes the picture to put it in a PDF.
        dot -Tpdf <<<"graph { n [label=\"\", image=\"$name.png\"] }" >framed.pdf
        assert_match "$(pdfimages -list framed.pdf)" ' image +1872 +[0-9]{3} +rgb'
    done
}

@test "the call graph is DOT, and is drawn if dot is there" {
    synth small heap.pb.gz
    report heap.pb.gz -o graph.dot
    edges=$(gvpr 'E { printf("%s > %s:%s\n", tail.label, head.label, label) }' graph.dot |
        sed -E 's/\\n[^)]*\)//g')
    assert_match "$edges" 'handle > cache: 2.9 KiB'
    assert_equal "$(wc -l <<<"$edges")" 7
    report heap.pb.gz --view graph -o graph.pdf
    assert_match "$(pdftotext graph.pdf -)" 'leak.5.9 KiB of 5.9 KiB \(60.0%\)'
    run -1 env PATH=/nonexistent "$HEAPSNAP" report heap.pb.gz --view graph -o graph.svg
    assert_match "$output" 'needs dot; install graphviz'
    [[ ! -e graph.svg ]]
}

@test "CSV and xlsx have a row a profile, and xlsx a line chart" {
    synth series series 300
    report series -o out.csv
    report series -o out.xlsx
    python <<'END'
import csv, datetime, openpyxl
book = openpyxl.load_workbook("out.xlsx")
rows = list(book["Snapshots"].values)
text = list(csv.reader(open("out.csv")))
assert len(rows) == len(text) == 301 and list(rows[0]) == text[0]
assert rows[0][:4] == ("time (UTC)", "RSS (bytes)", "inuse_space (bytes)", "#1 leak < handle < serve")
for i, (row, line) in enumerate(zip(rows[1:], text[1:])):
    time = datetime.datetime(2026, 1, 1) + datetime.timedelta(seconds=30 * i)
    assert row[0] == time == datetime.datetime.fromisoformat(line[0]), (row, line)
    assert row[1:4] == (600 * 2**20 + 4096 * i, sum(row[3:6]), 1000 * (i + 1)), row
    assert [str(cell) for cell in row[1:]] == line[1:]
chart, = book["Chart"]._charts
assert isinstance(chart, openpyxl.chart.LineChart)
assert [line.val.numRef.f for line in chart.series] == [f"Snapshots!${c}$2:${c}$301" for c in "BCDEF"]
assert list(book["Growth"].values)[1][:4] == (120000, 299000, 300000, "grew steadily")
assert list(book["Functions"].values)[1][:3] == ("cache", 500 * 2**20, 500 * 2**20)
END
}

@test "hostile names stay text in every format" {
    synth hostile series
    sort >names <<'END'
</script><script>window.injected=1</script>
<!--<script>
<img src=x onerror="window.injected=1">
say "it's" \N &amp; \
semi;colon 12
=cmd|calc
(1) two\x0alines\x1b[2J
bad\xff\xc0utf8\xef\xbf\xbf
main
END
    for extension in html svg pdf png xlsx json dot folded callgrind pb.gz; do
        report series -o out.$extension
    done
    report series --view flat -o out.txt
    report series --view flat -o out.csv
    holds_all() {
        local text name
        text=$(cat)
        while read -r name; do
            [[ $text == *"$name"* ]] || fail "no '$name' in: $text" || return
        done <names
    }

    jq -r '.functions[].name' out.json | sort | diff - names
    holds_all <out.txt
    refute_match "$(report series --top 0)" $'\033|\xff'
    pdftotext out.pdf - | holds_all
    go tool pprof -raw out.pb.gz | holds_all
    callgrind_annotate --auto=no --inclusive=yes --threshold=100 out.callgrind 2>&1 | holds_all
    dot -Tpdf out.dot | pdftotext - - | holds_all
    xmllint --noout out.svg
    assert_equal "$(grep -cE '^main;[^;]+ 6000$' out.folded) $(wc -l <out.folded)" "8 8"
    python <<'END'
import csv, openpyxl
names = open("names").read().splitlines()
book = openpyxl.load_workbook("out.xlsx")
assert sorted(row[0] for row in list(book["Functions"].values)[1:]) == names
assert not [cell for sheet in book for row in sheet for cell in row if cell.data_type == "f"]
cells = [row["name"] for row in csv.DictReader(open("out.csv"))]
assert sorted(cells) == sorted(name.replace("=cmd", "'=cmd") for name in names), cells
END
    browse hostile
}

@test "a flame graph of many deep stacks stays small enough to open" {
    awk 'BEGIN { for (k = 0; k < 2000; k++) { for (d = 0; d < 300; d++) printf "f%d;", int(k / 2 ^ (d % 11)) % 2; print "g 1" } }' >deep
    "$HEAPSNAP" report deep -o deep.svg
    (($(stat -c %s deep.svg) < 12000000))
}
