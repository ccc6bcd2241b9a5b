# Who holds the blocks, in the source's own names.

load ../lib
load ../cores
load ../heaps

# Prints the holder whose name ends with that, or with that and a type in brackets.
holder() { # END JQ_EXPRESSION
    jq -cr --arg last "$1" '[.holders[] | recurse(.holds[]) | select(.shared | not) |
        select(.name | endswith($last) or (split(" -> ")[-1] | startswith($last + " (")))][0] | '"$2" leaks.json
}

assert_elements() { # PREFIX MEMBER=COUNT...
    local pair
    for pair in "${@:2}"; do
        assert_equal "${pair%=*}=$(holder "$1${pair%=*}" '"\(.elements) \(.in_doubt)"')" "$pair false"
    done
}

typed_percent() { # [ARGUMENT...]
    "$HEAPSNAP" census "$@" --top 0 -o census.json
    jq '([.types[] | select(.name | startswith("(") | not) | .bytes] | add) * 100 / .in_use.bytes | floor' census.json
}

check_containers() { # PROGRAM
    start_target "$1"
    find_leaks
    assert_equal "$(<heapsnap.err)$(leaks_value '.lost.blocks + .possibly_lost.blocks')" 0
    assert_elements Server:: sessions_=5001 routes_=1002 idle_=303 log_=404 trail_=505 waiting_=606 \
        numbers_=7007 ports_=808 aliases_=909 seen_=1010 handlers_=111 'shards_[]=212' plan_=313 \
        matrix_=14 by_id_=315 by_age_=315 watched_=16 raw_=17 stats_.latencies=419
    assert_elements '' 'g_plain -> map<int, Hop>=218' 't_scratch (thread-local) -> vector<Hop>=520' \
        'singleton()::instance -> vector<long>=621' 'local in main() -> map<int, Hop>=722'
    assert_equal "$(holder Server::sessions_ '"\(.name): \(.contents)"')" \
        'g_server -> Server::sessions_ (unordered_map<int, Session>): 5,001 Session'
    assert_equal "$(holder Server::sessions_ '.holds | map(.contents)')" '["5,001 string"]'
    assert_equal "$(holder Server::handlers_ '.holds | map(.contents)')" '["111 Upload"]'
    assert_equal "$(holder Server::default_ .blocks) $(holder Server::backup_ .blocks) $(holder Server::banner_ .blocks)" '3 4 1'

    # A plain pointer to one route, and an iterator into the log, take nothing from their owners.
    assert_equal "$(holder Server::routes_ .blocks) $(holder Server::log_ .blocks)" "$((4 * 1002)) $((2 * 404))"
    assert_match "$(leaks_value '.holders[0] | recurse(.holds[]) | select(.shared) | "\(.name): \(.holds[0].contents)"')" \
        '^shared by Server::by_(id|age)_ .* and Server::by_(id|age)_ [^:]*: 315 Peer$'

    (($(typed_percent -p "$target") >= 80))
    assert_equal "$(jq '.types[] | select(.name == "Route") | .blocks' census.json)" $((1002 + 17 + 2))

    ask_target forget 5
    ask_target rings
    ask_target miscount
    find_leaks
    assert_equal "$(leaks_value '[.groups[] | select(.ring | not) | .blocks] | sort')" '[1,5]'
    assert_equal "$(leaks_value '[.groups[] | select(.ring) | .blocks] | add')" 50
    assert_match "$(leaks_value '.groups[] | select(.name == "Child") | .ring')" '^Child::parents_ .*-> Parent::child_'
    assert_equal "$(leaks_value '[.holders[] | recurse(.holds[]) | select(.in_doubt) | .elements]')" '[5001,1002,404]'
    assert_target_healthy
}

@test "libstdc++'s containers, built by gcc" {
    check_containers "$(target_path containers)"
}

@test "libstdc++'s containers, built by clang" {
    CXX=clang++ build containers.cc by-clang
    check_containers ./by-clang
}

# Its headers cannot be installed beside libunwind's, so they are only unpacked.
@test "libc++'s containers" {
    apt-get -qq download "$(apt-cache depends libc++-dev | grep -o 'libc++-[0-9]*-dev')"
    dpkg-deb --extract libc++-*.deb headers
    CXX=clang++ build containers.cc with-libcxx -nostdinc++ -isystem headers/usr/lib/llvm-*/include/c++/v1 \
        -nostdlib++ -l:libc++.so.1 -l:libc++abi.so.1
    check_containers ./with-libcxx
}

@test "Rust's containers" {
    rustc -O -g --edition 2021 "$TESTS/targets/containers.rs" -o in-rust
    start_target ./in-rust
    find_leaks
    assert_elements containers::Server:: sessions=5001 ordered=1002 idle=303 boxed=404 seen=505 \
        ports=606 frozen=707 jobs=90
    assert_equal "$(holder Server::chain .contents)" 'a list of 909 containers::Link'
    assert_equal "$(holder Server::counted .contents), $(holder Server::first .contents), $(holder Server::banner .contents)" \
        '1 containers::Session, 1 containers::Session, 1 string'
    assert_equal "$(holder Server::locked '.holds[0].elements')" 1010
    assert_equal "$(holder containers::Server::sessions '.holds | map(.contents)')" '["5,001 string"]'
    assert_equal "$(holder containers::Server::jobs '.holds | map(.contents) | sort')" '["30 string","300 u64"]'

    ask_target miscount
    find_leaks
    assert_equal "$(leaks_value '[.holders[] | recurse(.holds[]) | select(.in_doubt) | .elements]')" '[5001,1002]'
}

assert_structs_are_named() {
    assert_equal "$(holder daemon::clients .contents)" 'a list of 1,001 client (inferred)'
    assert_equal "$(holder daemon::timers .contents)" 'a list of 202 timer'
    assert_equal "$(holder 'book::pages[]' .contents)" '303 page'
    assert_equal "$(holder entry::value '"\(.name): \(.contents)"')" \
        'state -> daemon::buckets -> entry::value: 404 blocks of 200 bytes'
}

@test "C's intrusive lists and flexible arrays, and nothing beyond a void pointer" {
    for compiler in gcc clang 'gcc -gdwarf-4 -fdebug-types-section -no-pie'; do
        CC=$compiler build structs.c structs
        start_target ./structs
        find_leaks
        assert_structs_are_named
        kill "$target"
    done
}

@test "without debug information there are symbols, offsets, shapes and text, and a remedy" {
    build structs.c structs -Wl,--build-id
    mkdir debug
    objcopy --only-keep-debug structs debug/any-name
    strip --strip-debug structs
    start_target ./structs
    run -0 "$HEAPSNAP" leaks -p "$target" --top 0
    assert_match "$output" 'state.*-> a list of 1,001 blocks of 104 bytes.*e.g. "hello from a client of the daemon"'
    assert_match "$output" '-> at \+0x10: a list of 202 blocks of 88 bytes'
    assert_match "$output" 'no debug information for structs.*--debug-dir'

    find_leaks -p "$target" --debug-dir debug
    assert_structs_are_named
    assert_equal "$(leaks_value .hint)" null
}

assert_unused() { # FAULT
    find_leaks
    assert_match "$(<heapsnap.err)" "the debug information in '.*' is $1, so its types are not used"
    assert_equal "$(leaks_value '.holders[0] | "\(.name) \(.blocks) \(.holds[0].contents)"')" \
        'state 3317 a list of 1,001 blocks of 104 bytes'
    kill "$target"
}

@test "debug information that is broken, or another build's, is reported and left unused" {
    build structs.c structs -Wl,--build-id
    objcopy --dump-section .debug_abbrev=abbreviations structs
    head -c "$(stat -c %s abbreviations)" /dev/zero >zeros
    objcopy --update-section .debug_abbrev=zeros structs broken
    start_target ./broken
    assert_unused broken

    build structs.c other -O0 -Wl,--build-id
    objcopy --only-keep-debug other other.debug
    objcopy --strip-debug --add-gnu-debuglink=other.debug structs linked
    start_target ./linked
    assert_unused "another build's"

    # Here the sections themselves are another build's, in which the variable has another name.
    build structs.c other -Dstate=status
    sections=()
    for section in info abbrev str line line_str rnglists loclists; do
        objcopy --dump-section ".debug_$section=$section" other
        sections+=(--update-section ".debug_$section=$section")
    done
    objcopy "${sections[@]}" structs grafted
    start_target ./grafted
    assert_unused "another build's"
}

@test "debug information with random damage gives an answer, with the same totals" {
    cp "$(target_path containers)" program
    start_target ./program
    gcore
    find_leaks core
    expected=$(leaks_value .in_use)
    objcopy --dump-section .debug_info=sound program copy
    for seed in $(seq "${SEED:-1}" $((${SEED:-1} + ${ROUNDS:-12}))); do
        python3 -c 'import random, sys
random.seed(int(sys.argv[1])); data = bytearray(open("sound", "rb").read())
for _ in range(1 << random.randrange(7)): data[random.randrange(len(data))] ^= 1 << random.randrange(8)
open("damaged", "wb").write(data)' "$seed"
        objcopy --update-section .debug_info=damaged program damaged-program
        find_leaks core --exe damaged-program
        assert_equal "$seed $(leaks_value .in_use)" "$seed $expected"
    done
}

@test "--base shows which holder grew, and by how much" {
    start_target containers
    "$HEAPSNAP" gcore "$target" -o before
    ask_target routes 3000
    gcore
    find_leaks core --base before
    assert_equal "$(leaks_value '[.holders[] | .name]') $(leaks_value .in_use.blocks)" '["g_server"] 12000'
    assert_equal "$(holder Server::routes_ '"\(.blocks) \(.bytes)"')" "12000 $(leaks_value .in_use.bytes)"
    run -0 "$HEAPSNAP" leaks -p "$target" --base before --fail-on-leak
    assert_match "$output" '\+12,000 +-> Server::routes_ .*: now 4,002 .*All that was added is still held'
    refute_match "$output" sessions_
    "$HEAPSNAP" leaks core --base before -o heap.pb.gz
    assert_equal "$(pprof_cum inuse_objects g_server)" 12000

    ask_target rings
    run -3 "$HEAPSNAP" leaks -p "$target" --base core --fail-on-leak
    assert_match "$output" 'in \+50 blocks.*more is lost than in the base'
}

@test "--at shows a block's type, its text, what points to it, and the path from a root" {
    start_target containers
    gcore
    ask_gdb() {
        gdb -batch -nx -ex "printf \"%#lx\\n\", $1" "$(target_path containers)" core 2>/dev/null | tail -n 1
    }
    route=$(ask_gdb g_last_route)
    find_leaks core --at "$route"
    assert_equal "$(leaks_value '[.address, .type, .class]')" "[\"$route\",\"Route\",\"reachable\"]"
    assert_equal "$(leaks_value '.pointers[] | select(.source == "g_last_route") | .address')" "$(ask_gdb '&g_last_route')"
    assert_match "$(leaks_value .holder)" '^g_server -> Server::routes_ .* -> Route$'

    run -0 "$HEAPSNAP" leaks core --at "$(ask_gdb 'g_server->banner_._M_dataplus._M_p + 5')"
    assert_match "$output" 'the address is at \+0x5.*Type +string.Text +"b{1024}".*1 place points to it'
    assert_match "$output" "from a root:.* g_server. +$(ask_gdb '&g_server->banner_') +owning +Server, in Server::banner_$"

    run -1 "$HEAPSNAP" leaks core --at "$(ask_gdb '&g_server')"
    assert_match "$output" 'outside the heap'
    run -2 "$HEAPSNAP" leaks core --at sessions
    run -2 "$HEAPSNAP" leaks core --at "$route" --format csv
}

@test "why names the container and its elements" {
    start_target containers
    ask_target routes 100000
    "$HEAPSNAP" why -p "$target" --duration 0 -o why.json
    assert_match "$(jq -r '.findings[0] | "\(.kind); \(.holder); \(.what)"' why.json)" \
        '^held; g_server -> Server::routes_ \(map<long, unique_ptr<Route>>\); 101,002 unique_ptr<Route>'

    # The server's other containers are not counted with it. Each block has a header of 8 bytes.
    find_leaks
    assert_equal "$(jq '.findings[0].bytes' why.json)" "$(holder Server::routes_ '.bytes + 8 * .blocks')"
}
