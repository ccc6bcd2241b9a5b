# heapsnap strings.

load ../lib
load ../cores

count_strings() {
    "$HEAPSNAP" strings "$@" --format json -o strings.json
}

assert_count() { # TABLE TEXT COUNT
    assert_equal "$2: $(count_of "$1" "$2" <strings.json)" "$2: $3"
}

check_against_pipeline() { # FILE MIN_LENGTH [ENCODING GNU_FLAG]
    strings -a -n "$2" ${4:+"$4"} "$1" | sort | uniq -c | sed 's/^ *//' | sort >expected
    count_strings --raw --encoding "${3:-ascii}" --top 0 --min-len "$2" "$1"
    jq -r '.strings[] | "\(.count) \(.string)"' strings.json | sort >found
    (($(wc -l <expected) > 0))
    cmp expected found
}

@test "--raw gives exactly the counts of strings, sort and uniq" {
    start_target texts
    ask_target add 3000
    gcore
    { head -c 1000000 /dev/urandom && head -c 600000 /dev/zero | tr '\0' x && printf '\0the end'; } >noise
    for length in 1 4 9; do
        check_against_pipeline core $length
        check_against_pipeline noise $length
    done
    seq 100000 | sed 's/.*/line & of text/' | iconv -t utf16le >wide
    check_against_pipeline wide 4 utf16 -el
}

@test "strings that differ by a counter, a hex id or a UUID fold into patterns" {
    start_target texts
    ask_target add 1000
    count_strings -p "$target"
    assert_equal "$(jq -c '.strings[0] | [.string, .count, .bytes]' strings.json)" '["the same every time",2000,38000]'
    assert_count patterns 'session N of userN' 1000
    assert_count patterns 'object HEX at HEX' 1000
    assert_count patterns 'request UUID done' 1000
    assert_equal "$(jq -r '.patterns[] | select(.string | startswith("session")) | .example' strings.json)" 'session 0 of user0'
    assert_equal "$(stat -c %a strings.json)" 600
}

@test "UTF-8 stays whole, UTF-16 is found on request, and code and pointers are not text" {
    start_target texts
    ask_target add 1000
    ask_target distinct 1
    echo 0x37 >"/proc/$target/coredump_filter"
    gcore
    count_strings core --top 0
    assert_count strings 'grüße 世界 🙂' 1000
    assert_count strings '[]A\A]A^A_' 0
    count_strings core --top 0 --raw
    (($(count_of strings '[]A\A]A^A_' <strings.json) > 0))
    count_strings core --top 0 --min-len 11
    assert_count strings 'grüße 世界 🙂' 0
    count_strings core --encoding utf16
    assert_count strings 'wideЖtext' 1000

    start_target leak
    ask_target hoard 20000
    count_strings -p "$target" --top 1
    (($(jq '.strings[0].count' strings.json) < 50))
}

@test "--top and --sort" {
    printf 'short\0short\0short\0a much longer string\0a much longer string\0once\0' >file
    count_strings --raw file --top 2
    assert_equal "$(jq -c '[.strings[].string]' strings.json)" '["short","a much longer string"]'
    count_strings --raw file --top 1 --sort bytes
    assert_equal "$(jq -c '[.strings[].string]' strings.json)" '["a much longer string"]'
}

@test "--base shows what grew" {
    start_target texts
    ask_target add 1000
    gcore
    ask_target distinct 50
    ask_target add 30
    count_strings -p "$target" --base core
    assert_count strings 'the same every time' 60
    assert_count patterns 'session N of userN' 30
    run -0 "$HEAPSNAP" strings core --base core
    assert_match "$output" 'No string became more common'
}

@test "control characters never reach the terminal, and no CSV cell is a formula" {
    start_target texts
    ask_target add 100
    for format in text csv json; do
        "$HEAPSNAP" strings -p "$target" --top 0 --format $format >out
        grep -q '\[2J' out
        run -1 grep -P '[\x00-\x09\x0b-\x1f\x7f]|\xc2\x9b|\xe2\x80\xae' out
    done
    "$HEAPSNAP" strings -p "$target" --top 0 -o out.csv
    grep -qxF 'string,"'"'"'=cmd|""calc""",100,1100,""' out.csv
    run -1 grep -E '^[a-z]+," *[-+=@]' out.csv
}

@test "as pprof, a pattern holds its strings" {
    start_target texts
    ask_target add 1000
    "$HEAPSNAP" strings -p "$target" -o heap.pb.gz
    assert_equal "$(pprof_flat strings '"the same every time"')" 2000
    assert_equal "$(pprof_cum strings 'session N of userN')" 1000
}

@test "--max-memory holds when every string differs, and the top rows stay exact" {
    start_target texts
    for _ in 1 2 3; do
        ask_target distinct 700000
        ask_target add 100
    done
    gcore
    run -0 /usr/bin/time -f %M -o peak "$HEAPSNAP" strings core --max-memory 32MB -o strings.json
    assert_match "$output" 'approximate.*count of up to [0-9]{1,2} may be missing'
    (($(<peak) < 32768))
    assert_count strings 'the same every time' 600
    assert_count patterns 'session N of userN' 300
    assert_equal "$(jq .approximate strings.json)" true
    count_strings core
    assert_equal "$(jq .approximate strings.json)" false
}

@test "an empty answer says why, and the input is never replaced" {
    head -c 100 /dev/zero >zeros
    run -0 "$HEAPSNAP" strings --raw zeros
    assert_match "$output" 'no strings were found; try a lower --min-len'
    run -2 "$HEAPSNAP" strings --raw zeros -o zeros
    assert_match "$output" 'would replace the input'
    start_target regions
    run -0 "$HEAPSNAP" strings -p "$target" --top 0
    assert_match "$output" 'MADV_DONTDUMP is left out'
    refute_match "$output" dont_dump-1
}

@test "text that looks like data comes before noise" {
    printf 'UUUUUUUUUU\0%.0s' {1..9} >file
    printf '[]A\\A]A^A_\0%.0s' {1..8} >>file
    printf 'order for alice\0%.0s' {1..2} >>file
    assert_equal "$("$HEAPSNAP" strings --raw file --format json | jq -c '.strings | map(.count)')" '[2,9,8]'
}
