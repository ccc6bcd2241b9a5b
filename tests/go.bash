# Go targets, and the checks that every version of Go must pass. $GO is the compiler.
# shellcheck shell=bash disable=SC2154

# Starts tests/targets/go/main.go, joined with another file there unless PART is "plain".
start_go() { # PART [BUILD FLAG...]
    local sources=("$TESTS/targets/go/main.go") cgo=0 path
    [[ $1 == plain ]] || sources+=("$TESTS/targets/go/$1.go")
    [[ $1 != native ]] || cgo=1
    path=$BATS_FILE_TMPDIR/$(cksum <<<"$*" | cut -d' ' -f1)/leaky
    [[ -e $path ]] || CGO_ENABLED=$cgo CC=${CC:-cc} GOCACHE=${TMPDIR:-/tmp}/heapsnap-go-cache \
        "${GO:-go}" build -o "$path" "${@:2}" "${sources[@]}"
    start_target "$path"
}

go_line() { # MARKER
    line_of go/main.go "$1"
}

# Prints every function's figures, of each type, with its lines.
table_of() { # FILE TYPE...
    local type
    for type in "${@:2}"; do
        go tool pprof -symbolize=none -top -lines -unit=B -nodefraction=0 -sample_index="$type" \
            "$1" 2>/dev/null | awk -v type="$type" '
                /^ +flat/ { inside = 1; next }
                inside { sub(/ \((partial-)?inline\)$/, ""); $2 = $3 = $5 = ""; print type, $0 }'
    done | sort
}

assert_same_heap() { # OWN_FILE FILE FUNCTION
    local types=(alloc_objects alloc_space inuse_objects inuse_space)
    table_of "$1" "${types[@]}" >own.table
    table_of "$2" "${types[@]}" >ours.table
    grep -qF "$3" own.table
    diff own.table ours.table
}

# With collections only when asked for, the published profile holds still.
check_heap_equals_own() { # [BUILD FLAG...]
    GOGC=off start_go profiler "$@"
    ask_target leak 50000
    ask_target hold 20
    ask_target collect
    ask_target hold 5
    "$HEAPSNAP" -p "$target" --duration 0 -o heap.pb.gz >heapsnap.out
    "$HEAPSNAP" gcore "$target" -o core
    assert_equal "$(ask_target heap)" ok
    assert_same_heap own.pb.gz heap.pb.gz main.newSession
    assert_stack "^main.newSession main.go:$(go_line 'INLINED LINE') < main.leakSessions main.go:$(go_line 'LEAK LINE') < main.obey" -lines -tagshow=none
    "$HEAPSNAP" report core -o core.pb.gz
    assert_same_heap own.pb.gz core.pb.gz main.newSession
}

check_leak_without_profiler() { # [BUILD FLAG...]
    start_go plain -ldflags='-s -w' "$@"
    assert_equal "$(ask_target rate)" 0
    ask_target hold 30
    start_recording
    local leaked
    leaked=$(ask_target leak 100000)
    stop_recording
    assert_equal "$(ask_target rate)" 0
    assert_near "$(pprof_cum inuse_space main.newSession)" "$leaked" $((leaked / 5))
    assert_match "$(grep -A 2 '^#1 ' heapsnap.out)" "main.newSession +main.go:$(go_line 'INLINED LINE'), inlined"
    assert_match "$(summary_note Go)" 'only new allocations are seen'
    refute_match "$(pprof_table inuse_space)" holdBuffers
}

check_goroutines_equal_own() { # [BUILD FLAG...]
    start_go profiler "$@"
    ask_target wait 500
    local count
    count=$(ask_target goroutines)
    run -0 "$HEAPSNAP" threads -p "$target"
    assert_match "${lines[0]}" ": $count goroutines, 4 distinct stacks; [0-9]+ more are the runtime's own"
    assert_match "${lines[1]}" '^500 goroutines \[chan receive\]: '
    assert_match "$output" "main.waitForever +main.go:$(go_line 'WAIT LINE')"$'\n'"    created by main.startWaiters \(main.go:$(go_line 'GO LINE')\)"
    assert_match "$output" '1 goroutine \[sleep\]'
    refute_match "$output" 'cut short'

    # The first goroutine is what writes the program's own profile.
    "$HEAPSNAP" gcore "$target" -o core
    "$HEAPSNAP" threads core -o heap.pb.gz
    assert_equal "$(ask_target goroutine)" ok
    local file
    for file in own heap; do
        go tool pprof -symbolize=none -ignore='main\.main$' -proto $file.pb.gz >$file.rest.pb.gz
        table_of $file.rest.pb.gz goroutine >$file.table
    done
    grep -q '^goroutine 0.* 500.* main.waitForever' own.table
    diff own.table heap.table
}

check_both_heaps() { # [BUILD FLAG...]
    start_go native "$@"
    start_exact_recording
    ask_target malloc 300
    ask_target leak 20000
    stop_recording
    assert_match "$(pprof -top -unit=B -tagfocus=heap=native)" ' 300000B .* leak_in_c'
    refute_match "$(pprof -top -tagfocus=heap=native)" newSession
    assert_match "$(pprof -top -tagfocus=heap=go)" newSession
    assert_stack '^leak_in_c < .*main.callC < .*main.obey < main.main < runtime.main$' -tagshow=none
    assert_target_healthy
}

check_cpu() { # [BUILD FLAG...]
    start_go plain "$@"
    start_recording --type cpu --frequency 1000
    ask_target spin 200
    ask_target clock 5
    stop_recording
    (($(pprof_flat samples main.spin) > 20))
    assert_stack '^main.spin < main.obey < main.main < runtime.main$' -sample_index=samples -tagshow=none
    assert_stack '(clock_gettime|\[vdso\]\+0x[0-9a-f]+) < .*main.readClock < main.obey' -sample_index=samples -tagshow=none
}
