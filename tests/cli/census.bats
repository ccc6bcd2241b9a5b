# heapsnap census, and strings --live.

load ../lib
load ../cores

census() { # JQ_EXPRESSION ARGUMENT...
    "$HEAPSNAP" census "${@:2}" --format json | jq -cr "$1"
}

SESSIONS='.types[] | select(.name == "app::Session") | [.blocks, .bytes]'

@test "C++ types are found in a stripped program and in its core, PIE or not" {
    for flags in -pie -no-pie; do
        build shapes.cc stripped -s $flags
        start_target ./stripped
        assert_equal "$(census "$SESSIONS" -p "$target")" "[502,$((502 * 56))]"
        gcore
        assert_equal "$(census "$SESSIONS" core)" "[502,$((502 * 56))]"
        kill "$target"
        wait "$target" || true
    done
    build shapes.cc without-rtti -fno-rtti
    start_target ./without-rtti
    assert_equal "$(census "$SESSIONS | first" -p "$target")" 502
}

@test "text and sizes are counted, and the regions add up to RSS" {
    start_target arenas
    ask_target lose 50000
    "$HEAPSNAP" census -p "$target" -o census.json
    assert_equal "$(jq -c '.texts[0] | [.name, .count, .bytes]' census.json)" '["forgotten item N",50000,10000000]'
    assert_equal "$(jq -c '.sizes[0] | [.name, .blocks]' census.json)" '["200",50000]'
    assert_near "$(jq '[.regions[].bytes] | add / 1024 | floor' census.json)" "$(target_status VmRSS)" 300
    assert_match "$(jq -r .verdict census.json)" '^[89][0-9] % is heap blocks in use'

    "$HEAPSNAP" census -p "$target" -o heap.pb.gz
    assert_equal "$(pprof_flat inuse_space '(text)')" 10000000
    "$HEAPSNAP" census -p "$target" --format csv | grep -qx 'size,"200",50000,10000000'
}

@test "memory that glibc keeps is called that, in a core of gdb's too" {
    start_target arenas
    ask_target mix 60000
    gdb_gcore core
    assert_match "$(census .verdict -p "$target")" '^6[0-9] % is free memory that glibc has not returned.*malloc_trim.0. would return about'
    assert_match "$("$HEAPSNAP" census core)" "estimated from the core's contents.*6[0-9] % is free memory"
}

@test "--base shows what grew" {
    start_target shapes
    gcore
    ask_target sessions 20000
    assert_equal "$(census "$SESSIONS | first" -p "$target" --base core)" 20000
    assert_equal "$(census .in_use.blocks -p "$target" --base core)" 60000
    assert_match "$("$HEAPSNAP" census -p "$target" --base core)" '\+20,000  app::Session.*of the growth is heap blocks in use'
    assert_equal "$(census .verdict core --base core)" "Nothing has grown."
}

@test "strings --live counts only blocks in use, and ranks by their bytes" {
    start_target texts
    ask_target add 100
    ask_target freed 100
    usable=$(ask_target repeated)
    "$HEAPSNAP" strings -p "$target" --top 0 -o all.json
    "$HEAPSNAP" strings -p "$target" --top 0 --live -o live.json
    assert_equal "$(count_of strings 'in freed memory' <all.json) $(count_of strings 'in freed memory' <live.json)" "100 0"
    "$HEAPSNAP" strings -p "$target" --top 50 -o top.json
    assert_equal "$(count_of strings 'in freed memory' freed_count <top.json) $(count_of strings 'in a large block' freed_count <top.json)" "100 0"
    assert_equal "$(jq -c '.strings[1] | [.string, .count, .block_bytes]' live.json)" '["in a large block",100,400800]'
    assert_equal "$(jq -c '.strings[0] | [.string, .count, .block_bytes]' live.json)" "[\"again and again\",65536,$usable]"
}
