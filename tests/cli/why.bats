# heapsnap why. `make incidents` has more cases.

load ../lib
load ../cores
load ../incidents

WATCH=2

@test "old lost blocks get the site of new ones, past the program's own wrapper" {
    start_grower lose 50 20
    ask_why
    assert_equal "$(score lost 50 lose)" right
    assert_near "$(why_value '.findings[0].growth_bytes_per_s | round')" $((20 * 208)) 2000
    assert_near "$(why_value '([.findings[].bytes] | add) / 1024 | round')" "$(target_status RssAnon)" 500

    run -0 "$HEAPSNAP" why -p "$target" --duration 1 --show-library-frames
    assert_match "$output" '^grower .* grows by .*1\. Lost: 50.*Made by +checked_malloc.*called by lose'
    ask_why -p "$target" --duration 1 --hide '^lose$'
    assert_equal "$(why_value '.findings[0].site.function')" main
}

@test "a slow leak is named beside a busy function with the same size and the same wrapper" {
    BUSY=1000 start_grower lose 50 2
    ask_why
    assert_equal "$(score lost 50 lose)" right
}

lost_by() { # FUNCTION KEY
    why_value ".findings[] | select(.site.function == \"$1\").$2 | round"
}

@test "two lines that lose blocks with one text each get their own bytes and growth" {
    start_grower lose-two-sizes 20 1000
    ask_why -p "$target" --duration 1
    assert_near $((100 * $(lost_by lose_name growth_bytes_per_s) / $(lost_by lose_title growth_bytes_per_s))) 33 3
    kill "$target"

    start_grower lose-twins 20 50000
    ask_why -p "$target" --duration 1
    assert_near $((100 * $(lost_by lose_name bytes) / $(why_value '[.findings[].bytes] | add'))) 60 20
    assert_equal "$(why_value '[.findings[] | [.site.function, .site.inferred]] | sort')" '[["lose_name",true],["lose_title",true]]'
}

@test "sockets and pipes are measured, and one that is closed meanwhile leaves its epoll set" {
    for way in socket pipe; do
        start_grower $way 20 0
        ask_why -p "$target" --duration 0
        assert_match "$(score descriptors 20 -) $(why_value '.findings[0].what')" "^right .*$way"
    done
    start_target poller
    for _ in $(seq 10); do
        "$HEAPSNAP" census -p "$target" >/dev/null
    done
    assert_target_healthy
}

@test "the child that grows is found, with its holder" {
    CHILDREN=1 start_grower hold 50 1000
    ask_why
    assert_equal "$(score held 50 hold) $(why_value '[.findings[0].holder, (.processes | length)]')" 'right ["backlog",4]'
    ask_why -p "$target" --duration 0 --no-children
    assert_equal "$(why_value '[(.processes | length), .findings]')" '[1,[]]'
}

@test "a cache that turns over is not growing" {
    start_grower turn-over 40 5000
    run -0 "$HEAPSNAP" why -p "$target" --duration 2
    assert_match "$output" 'Nothing was seen to grow.*Nothing in its heap is lost.*Held by +cache'
}

@test "each other kind of cause is named" {
    while read -r way kind rate site; do
        start_grower "$way" 40 "$rate"
        ask_why
        assert_equal "$way: $(score "$kind" 42 "$site")" "$way: right"
        kill "$target"
    done <<'END'
fragment fragmentation 0 -
forget-thread stacks 20 forget_thread
map mappings 4 map_anonymous
memfd descriptors 4 -
END
    rm said
    start_limited_grower 1000 tmpfs 40 4
    ask_why
    assert_equal "$(score kernel 42 -)" right
}

@test "a process is not charged with the cgroup of the shell that it shares with heapsnap" {
    mkfifo go
    # shellcheck disable=SC2016
    background sh -c 'read -r _ <go; head -c 50M /dev/zero >"$1"; sleep 60 & "$0" why -p $! --duration 0 -o why.json; kill $!' \
        "$HEAPSNAP" "/dev/shm/heapsnap-test.$$"
    target=$! recorder=$!
    cleanups+=("rm -f /dev/shm/heapsnap-test.$$")
    limit_memory 1000
    echo >go
    wait_for_recorder
    assert_equal "$(why_value '.findings | map(.kind)')" '[]'
}

@test "a daemon with no room for a copy is read while it runs" {
    start_limited_grower 220 lose 200 50
    ask_why
    assert_equal "$(score lost 200 lose)" right
    assert_match "$(<heapsnap.err)" 'read while it ran'
    kill -0 "$target"
}

@test "memory that is kept from children and is slow to copy means a short pause, and still an answer" {
    GROWER=/usr/bin/python3 start_grower -uc 'import mmap, time
area = mmap.mmap(-1, 100 << 20, mmap.MAP_PRIVATE)
area.madvise(mmap.MADV_DONTFORK)
area.write(bytes([1]) * len(area))
print(1)
time.sleep(100)'
    strace -f -qq -o copies -e trace=pwrite64 -e inject=pwrite64:delay_enter=50000 \
        "$HEAPSNAP" why -p "$target" --duration 0 -o why.json 2>heapsnap.err
    assert_match "$(why_value '.findings[0].kind') $(<heapsnap.err)" '^mappings .*read while it ran'
    (($(grep -c ", 262144, " copies) < 10)) # of the 20 that the pause has time for
}

@test "what is in use is not called lost in a process that is read while it runs" {
    for way in hold queue; do
        rm -f go said
        start_limited_grower 110 $way 80 10000
        ask_why -p "$target" --duration 0
        assert_match "$way $(<heapsnap.err)" 'read while it ran'
        assert_equal "$way $(why_value '[.findings[] | .kind]')" "$way [\"held\"]"
        kill "$target"
    done
}

@test "a list that is held from both ends is one cause" {
    start_grower ring 50 100
    ask_why
    assert_equal "$(score held 50 hold_from_both_ends)" right
    assert_match "$(why_value '.findings[0].holder')" 'backlog.*last|last.*backlog'
}

is_watched() {
    (($(count_gates) > 0))
}

@test "a core, an interruption and an exit each give what there is" {
    start_grower lose-text 20 100
    gcore
    ask_why core
    assert_equal "$(score lost 20 -)" right
    assert_match "$(why_value '.findings[0].what')" 'ticket number N'
    run -0 "$HEAPSNAP" why core --format markdown
    assert_match "$output" '    1\. Lost: 20.*text, which is withheld'
    refute_match "$output" ticket

    background ask_why -p "$target" --duration 1h
    recorder=$!
    wait_for is_watched
    kill -KILL "$target"
    wait_for_recorder
    assert_equal "$(score lost 20 -)" right
    assert_match "$(<heapsnap.err)" 'exited .* how it was at the start'

    start_grower hold 20 100
    background "$HEAPSNAP" why -p "$target" --duration 1h -o why.json
    recorder=$!
    wait_for is_watched
    stop_recording
    assert_equal "$(score held 20 '?')" right
}

@test "a heap that cannot be walked is called unexplained" {
    LD_PRELOAD=$(future_jemalloc) start_grower hold 50 0
    ask_why -p "$target" --duration 0
    assert_equal "$(score held 50 hold)" silent
    assert_match "$(<heapsnap.err)" "jemalloc's, which cannot be walked"
}

@test "a bundle gives the same answer, and has text or a core only when asked" {
    start_grower lose-text 20 100
    "$HEAPSNAP" why -p "$target" --duration 1 --bundle plain.gz -o live.md
    run -1 "$HEAPSNAP" why -n "absent-$$" --bundle whole --with-core
    ask_why -p "$target" --duration 1 --bundle whole --with-core --with-contents
    assert_match "$(<heapsnap.err)" "'whole' holds .*a core"
    kill "$target"

    "$HEAPSNAP" why plain.gz -o again.md
    cmp live.md again.md
    assert_match "$(<again.md)" 'withheld.*Made by +lose_text'
    refute_match "$(gzip -dc plain.gz)" ticket
    "$HEAPSNAP" why plain.gz -o page.html
    gzip -dc plain.gz | jq -r .heap_profile | base64 -d >heap.pb.gz
    (($(pprof_cum inuse_objects lose_text) > 0))

    "$HEAPSNAP" why whole -o again.json
    cmp why.json again.json
    run -2 "$HEAPSNAP" why whole --format markdown
    assert_match "$output" 'add --with-contents'
    run -0 "$HEAPSNAP" threads whole/core.zst --sysroot whole
    assert_match "$output" 'main +grower.c'

    head -c 300 plain.gz >cut.gz
    run -1 "$HEAPSNAP" why cut.gz
    assert_match "$output" 'cut short'
}

@test "what a family copies after a fork is named, and so is memory that is lazily freed" {
    start_target stories
    ask_target fork 100
    ask_why -p "$target" --duration 3
    assert_match "$(why_value '.findings[0] | [.kind, .what]')" 'mappings.*copies of pages that its 4 processes shared'
    assert_near "$(why_value '.findings[0].growth_bytes_per_s | round')" $((15 << 20)) $((6 << 20))

    start_target stories
    ask_target lazy 50
    run -0 "$HEAPSNAP" why -p "$target" --duration 0
    assert_match "$output" '(49|50)\.. MiB is free, and the kernel takes it back'
}

@test "with fewer rights it says less, and what would give more" {
    start_grower lose 50 2000
    setpriv --bounding-set -bpf,-sys_admin,-perfmon "$HEAPSNAP" why -p "$target" --duration 1 -o why.json 2>heapsnap.err
    assert_equal "$(score lost 52 -)" right
    assert_match "$(<heapsnap.err)" 'cannot record.*CAP_'

    # By way of a descriptor, since that user may not enter the build folder.
    run -1 setpriv --reuid nobody /proc/self/fd/9 why -p "$target" --duration 2 9<"$HEAPSNAP"
    assert_match "$output" 'run heapsnap as root.*grower .* uses 5.* and grows by .* is anonymous memory'
}

@test "census names what lies outside the heap" {
    start_grower memfd 40 0
    "$HEAPSNAP" census -p "$target" -o why.json
    assert_match "$(why_value '.outside[0] | [.name, .count, .bytes]')" "behind descriptors: memfd.*,160,$((40 << 20))"
}

start_reported() { # SOURCE [FLAG...]
    build "../incidents/reported/$1" daemon "${@:2}"
    rm -f said
    background ./daemon >said
    target=$!
    wait_for test -s said
}

@test "lost cycles of one shape are one finding, and a static program's libc is not blamed" {
    start_reported self_owned.cc -static
    ask_why
    assert_equal "$(score lost 101 open_session)" right
    assert_equal "$(why_value '[.findings[] | select(.kind == "lost")] | length')" 1
    kill "$target"
    start_reported short_unmap.c -static -g0
    ask_why -p "$target" --duration 8
    assert_equal "$(score mappings 100 read_body)" right
}

@test "a cache that turns over in the unnamed variables of a stripped program adds no growth" {
    start_reported unparsed.c -s
    ask_why -p "$target" --duration 4
    (($(why_value '.processes[0].growth_bytes_per_s | round') < 20000))
}

@test "a list that grows at its head while it is read keeps its holder and its site" {
    start_limited_grower 100 hold 85 2000
    # The smaps of a large process take so long to read that its heap outgrows the known mappings.
    strace -qq -o /dev/null -P "/proc/$target/smaps" -e trace=close -e inject=close:delay_enter=400ms \
        "$HEAPSNAP" why -p "$target" --duration 1 -o why.json 2>heapsnap.err
    assert_match "$(<heapsnap.err)" 'read while it ran'
    assert_equal "$(score held 85 hold)" right
    assert_match "$(why_value '.findings[0].holder')" '^backlog'
}

@test "a list that grows at its head while it is read keeps its holder if that is a field" {
    start_limited_grower 100 hold-in-field 85 2000
    ask_why -p "$target" --duration 1
    assert_match "$(<heapsnap.err)" 'read while it ran'
    assert_equal "$(score held 85 hold_in_field)" right
    assert_match "$(why_value '.findings[0].holder')" '^server.*waiting'
}

@test "where the gate has no room, why says so and points to no flag that it lacks" {
    start_limited_grower 90 hold 85 0
    ask_why -p "$target" --duration 1
    assert_match "$(<heapsnap.err)" 'cannot record.*its memory limit leaves it only'
    [[ $(<heapsnap.err) != *--engine* ]]
    assert_equal "$(score held 85 -)" right
}

@test "the code that maps more and more files is named, though the kernel drops as many of their pages" {
    start_limited_grower 66 map-file 100 4
    ask_why
    assert_equal "$(score mappings 60 map_file)" right
}
