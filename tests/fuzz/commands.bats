# The commands that need no target, on the fuzzers' seeds in $CORPUS. run-sanitized runs this.

load ../lib
load ../reports/lib

json() { # JQ_FILTER ARGUMENT...
    "$HEAPSNAP" "${@:2}" --format json >answer.json
    jq -c "$1" answer.json >value
}

@test "leaks, census, strings and threads read a core, in each format" {
    cp "$CORPUS/core/own" "$CORPUS/core/zstd" "$CORPUS/core/kernel" .
    json '[.lost, .indirectly_lost, .possibly_lost, .reachable | .blocks]' leaks zstd
    assert_equal "$(<value)" '[2,1,1,2]'
    json .in_use.blocks census kernel
    assert_equal "$(<value)" 6
    json '.patterns[0].string' strings own --live
    assert_equal "$(<value)" '"session N"'

    for command in leaks census strings threads; do
        for file in out.txt out.csv out.pb.gz; do
            "$HEAPSNAP" $command own -o $file
            [[ -s $file ]]
        done
    done
    run -0 "$HEAPSNAP" census own --base own
    assert_match "$output" 'Nothing has grown'
    run -0 "$HEAPSNAP" strings --raw kernel --encoding utf16 --base own
}

@test "report reads each kind of profile" {
    json .total report "$CORPUS/profile/gperftools"
    assert_equal "$(<value)" 600
    json .total report "$CORPUS/profile/cpu"
    assert_equal "$(<value)" 70000000
    run -0 report "$CORPUS"/profile/{jemalloc,tcmalloc} --base "$CORPUS/profile/pprof" --focus .
}

@test "report writes a profile and a series in each format" {
    synth small heap.pb.gz
    synth series series 5
    for extension in txt html svg pdf png xlsx csv json dot folded callgrind pb.gz; do
        for input in heap.pb.gz series; do
            report $input -o out.$extension
            [[ -s out.$extension ]]
        done
    done
}

@test "help, and a mistyped command" {
    for format in man bash zsh; do
        run -0 "$HEAPSNAP" help --format $format
        assert_match "$output" census
    done
    run -0 "$HEAPSNAP" record --help
    run -2 "$HEAPSNAP" cencus
    assert_match "$output" census
}
