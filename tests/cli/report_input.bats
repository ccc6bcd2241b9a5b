# What `report` reads, checked against the tools that go with each format.

load ../lib
load ../reports/lib

build_profiled() {
    build profiled.c profiled
    build plugin.c plugin.so -shared -fPIC -DNAME=plugin_leak -DBYTES=30000
}

library() {
    "${CC:-cc}" -print-file-name="$1"
}

gperftools_profile() {
    build_profiled
    LD_PRELOAD=$(library libtcmalloc.so.4) HEAPPROFILE=$PWD/tc ./profiled "$PWD/plugin.so" 2>tc.log
    profile=tc.0001.heap
}

jemalloc_profile() { # [OPTIONS]
    build_profiled
    LD_PRELOAD=$JEMALLOC MALLOC_CONF=prof:true,prof_final:true,lg_prof_sample:14${1:-} \
        ./profiled "$PWD/plugin.so"
    profile=$(echo jeprof.*.heap)
}

# Each stack is rounded here and not there, hence the margin.
assert_same_as_peer() { # TABLE METRIC MARGIN COLUMN FUNCTION...
    local name expected column=4
    [[ $4 == cum ]] || column=1
    assert_near "$(query .total "$profile" --metric "$2")" \
        "$(awk '/^Total:/ { printf "%.0f", $2 }' <<<"$1")" "$3"
    for name in "${@:5}"; do
        expected=$(awk -v name="$name" -v column=$column \
            '$6 == name { sum += $column } END { printf "%.0f", sum }' <<<"$1")
        ((expected > 0)) || fail "the peer has no $name: $1"
        assert_near "$(figure "$4" "$name" "$profile" --metric "$2")" "$expected" "$3"
    done
}

@test "heapsnap's profiles, their sum and their difference equal go tool pprof's" {
    for run in 1 2; do
        start_target leak
        start_recording --sample 4k
        ask_target leak $((run * 5000))
        ask_target drip 8
        stop_recording
        mv heap.pb.gz "$run.pb.gz"
    done
    for metric in alloc_objects alloc_space inuse_objects inuse_space; do
        assert_same_as_pprof $metric 1.pb.gz
    done
    assert_same_as_pprof inuse_space 1.pb.gz 2.pb.gz
    assert_same_as_pprof inuse_space 1.pb.gz --base 2.pb.gz
}

@test "Go's heap and CPU profiles equal go tool pprof's" {
    GOCACHE=$PWD/cache GOPROXY=off CGO_ENABLED=0 go build -o profiled "$TESTS/targets/profiled.go"
    ./profiled
    for metric in alloc_objects inuse_space; do
        assert_same_as_pprof $metric heap.pb.gz
    done
    assert_same_as_pprof cpu cpu.pb.gz
    assert_equal "$(query .metric heap.pb.gz) $(query .metric allocs.pb.gz)" "inuse_space alloc_space"
}

@test "a diff holds across a restart at other addresses" {
    for count in 100 300; do
        start_target leak
        start_exact_recording
        ask_target hold
        ask_target leak $count
        stop_recording
        mv heap.pb.gz $count.pb.gz
        head -n 1 "/proc/$target/maps" >>addresses
    done
    assert_equal "$(sort -u addresses | wc -l)" 2
    assert_equal "$(query '.stacks[] | "\(.value) \(.frames[0].name)"' 300.pb.gz --base 100.pb.gz \
        --view stacks)" "40000 leak_here"
}

@test "a gperftools heap profile equals google-pprof's, in a shared module too" {
    gperftools_profile
    for metric in inuse_space alloc_objects; do
        table=$(google-pprof --text --show_bytes --$metric profiled "$profile" 2>peer.err)
        assert_same_as_peer "$table" $metric 0 flat leak_small leak_large plugin_leak
        assert_same_as_peer "$table" $metric 0 cum main plugin_run
    done
    assert_match "$(report "$profile")" "leak_small +profiled.c:$(line_of profiled.c 'SMALL LINE')"
}

@test "tcmalloc's sampled profiles are scaled as google-pprof scales them" {
    gperftools_profile
    # pprof takes heap/N for heap_v2 at half the interval, and google-pprof for an older sampler.
    for kind in heap_v2/524288 heap/1048576; do
        # A sampled profile lists live blocks only.
        sed "1s|heapprofile|$kind|; /^ *0:/d" tc.0001.heap >sampled.heap
        profile=sampled.heap
        [[ $kind == heap/* ]] || table=$(google-pprof --text --show_bytes profiled $profile 2>peer.err)
        assert_same_as_peer "$table" inuse_space 20 flat leak_small leak_large plugin_leak
    done
}

@test "a jemalloc profile equals jeprof's, without the allocator's frames" {
    jemalloc_profile ,prof_accum:true
    for metric in inuse_space inuse_objects alloc_space; do
        table=$(jeprof --text --show_bytes --$metric profiled "$profile" 2>peer.err)
        assert_same_as_peer "$table" $metric 5 cum leak_small leak_large plugin_leak main
    done
    assert_equal "$(figure flat leak_small "$profile")" "$(figure cum leak_small "$profile")"
}

@test "a metric that a profile lacks is refused, with those that it has" {
    jemalloc_profile
    run -1 report "$profile" --metric alloc_space
    assert_match "$output" "no metric 'alloc_space', only inuse_objects, inuse_space"
}

@test "a gperftools CPU profile equals google-pprof's" {
    build profiled.c profiled -O0
    profile=cpu.prof
    LD_PRELOAD=$(library libprofiler.so.0) CPUPROFILE=$profile ./profiled 2>cpu.log
    table=$(google-pprof --text --no-auto-signal-frm profiled $profile 2>peer.err)
    assert_same_as_peer "$table" samples 0 cum spin_long spin_short main
    assert_same_as_peer "$table" samples 0 flat spin
    assert_equal "$(query .total $profile)" $(($(query .total $profile --metric samples) * 10000000))
    head -c 100 $profile >cut.prof
    run -1 report cut.prof
    assert_match "$output" "'cut.prof': it is cut short"
    synth small heap.pb.gz
    run -1 report heap.pb.gz --base $profile
    assert_match "$output" "it measures cpu, and the other inuse_space"
}

@test "--exe and --sysroot find binaries that have moved, and a wrong one is not used" {
    gperftools_profile
    mkdir -p "root$PWD"
    mv profiled moved
    mv plugin.so "root$PWD"
    run -0 report "$profile"
    assert_match "$output" "cannot find '$PWD/profiled'.*use --exe.*profiled\+0x"
    assert_equal "$(figure flat leak_small "$profile" --exe moved)" 4000000
    assert_equal "$(figure flat plugin_leak "$profile" --sysroot root)" 3000000
    run -0 report "$profile" --exe "$HEAPSNAP"
    assert_match "$output" "only another build of '$PWD/profiled'.*profiled\+0x"
    run -1 report "$profile" --exe absent
    assert_match "$output" "cannot open the program 'absent'"
}

@test "--exe names a recording of a stripped program" {
    build leak.c whole
    strip whole -o stripped
    start_target ./stripped
    record_command leak 10
    assert_equal "$(figure flat leak_here heap.pb.gz)" 0
    assert_equal "$(figure flat leak_here heap.pb.gz --exe whole)" "$answer"
}

@test "CRLF, a byte-order mark, compression and standard input change nothing" {
    for make in gperftools_profile jemalloc_profile; do
        $make
        expected=$(query .functions "$profile")
        assert_match "$expected" leak_small
        sed 's/$/\r/' "$profile" >crlf
        printf '\xef\xbb\xbf' | cat - crlf >bom
        iconv -t UTF-16 crlf >utf16
        gzip -c bom >packed
        for file in crlf bom utf16 packed; do
            assert_equal "$(query .functions $file)" "$expected"
        done
    done
    synth small heap.pb.gz
    for pack in cat gzip zstd xz lz4 bzip2; do
        assert_equal "$(zcat heap.pb.gz | $pack | query .total -)" 10000
    done
}

@test "an empty, cut or foreign file is called that, and leaves no output" {
    refused() {
        run -1 report bad -o out.html
        assert_match "$output" "$1"
        [[ ! -e out.html ]]
    }
    gperftools_profile
    synth small heap.pb.gz
    : >bad
    refused "'bad': it is empty"
    head -c 100 heap.pb.gz >bad
    refused "gzip data of 'bad' is cut short"
    zcat heap.pb.gz | head -c 100 >bad
    refused "it is cut short"
    head -n 3 "$profile" >bad
    refused "cut short before its list of mapped files"
    sed '/plugin.so/,$d' "$profile" >bad
    refused "cut short in its list of mapped files"
    sed '3s/@/?/' "$profile" >bad
    refused "line 3 is not part of a gperftools heap profile"
    cp profiled bad
    truncate -s 10G bad
    refused "a program or a core, not a profile"
    echo '<html>404' >bad
    refused "not a profile of pprof, gperftools or jemalloc"
}

@test "the limits on unpacked size and on depth are stated and kept" {
    head -c 16M /dev/zero | gzip -1 >part
    for _ in $(seq 1000); do echo part; done | xargs cat >bomb
    ulimit -v 1500000
    run -1 report bomb
    assert_match "$output" 'unpacks to more than the limit of 256 MiB'
    run -1 report - <bomb
    assert_match "$output" 'unpacks to more than the limit of 256 MiB'
    truncate -s 100G huge
    run -1 report huge
    assert_match "$output" 'more than the limit of 256 MiB'
    { echo 'heap_v2/1'; echo "@$(printf ' 0x10%.0s' $(seq 5000))"; echo; } >deep.heap
    run -1 report deep.heap
    assert_match "$output" 'deeper than the limit of 4,096 frames'
}

@test "the deepest stack goes through every format, and one frame more is refused" {
    synth deep deep.pb.gz 4096
    for extension in txt html svg pdf png xlsx csv json dot folded callgrind pprof; do
        report deep.pb.gz -o out.$extension
    done
    assert_equal "$(tr ';' '\n' <out.folded | wc -l)" 4096
    synth deep deep.pb.gz 4097
    run -1 report deep.pb.gz
    assert_match "$output" 'deeper than the limit of 4,096 frames'
}

@test "a profile's own list of frames to drop is obeyed" {
    synth pruned heap.pb.gz
    assert_equal "$(report heap.pb.gz --format folded)" 'main;caller 100'
    assert_same_as_pprof inuse_space heap.pb.gz
}

@test "a folder of gperftools profiles is a series, by the times of its files" {
    HEAP_PROFILE_ALLOCATION_INTERVAL=500000 gperftools_profile
    mkdir series
    mv tc.*.heap series
    touch series/*
    assert_match "$(report series 2>&1)" 'hold no time.*cp -p'
    minutes=0
    for file in series/*; do
        touch -d "$((++minutes)) minutes" "$file"
    done
    run -0 query '.snapshots | "\(length) \(.[-1].time - .[0].time | . / 60 | round)"' series
    assert_equal "$output" "$minutes $((minutes - 1))"
    assert_equal "$(query '.growth[] | select(.frames[0].name == "leak_large") | .value' series)" 5000000
}

@test "folded stacks, Go's text, brief maps and a missing last newline are read as pprof reads them" {
    printf 'main;parse line 300\r\nmain;reply 700' >stacks
    assert_equal "$(query .total stacks)" 1000
    assert_equal "$(report stacks --format folded | sort | xargs)" 'main;parse line 300 main;reply 700'

    while read -r kind maps; do
        printf "heap profile: 3: 900 [3: 900] @ $kind\n3: 900 [3: 900] @ 0x5010\n\nMAPPED_LIBRARIES:\n%b" "$maps" >old
        expected=$(go tool pprof -raw -symbolize=none old | awk '/^ +[0-9]+ +[0-9]+:/ { print $2 + 0 }')
        assert_near "$(query .total old)" "$expected" 1
        assert_match "$(report old 2>&1)" "cannot find '/srv/app'.*app\\+0x100f"
    done <<'END'
heapprofile 4000-6000 r-xp 00000000 08:01 7 /srv/app
heap/8192 build=/srv\n  4000-6000: $build/app\n
heap_v2/8192 0x5000-0x6000 /srv/app (@1000) abc123\n
END

    printf 'heap profile: 1: 64 [1: 64] @ heap/2\n1: 64 [1: 64] @ 0x11 0x21\n#\t0x10\tmain.hold+0x8\t/a b/m.go:7\n#\t0x20\tmain.main+0x9\t\t/a b/m.go:9\n\n# runtime.MemStats\n# Alloc = 1\n' >text
    assert_equal "$(report text --format folded)" 'main.main;main.hold 64'
}
