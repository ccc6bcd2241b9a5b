# What the bats files share. tests/run sets HEAPSNAP, and ENGINE for those under engines/.
# shellcheck shell=bash disable=SC2034,SC2154

bats_require_minimum_version 1.5.0

TESTS=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
JEMALLOC=$("${CC:-cc}" -print-file-name=libjemalloc.so.2)
PATIENCE=${PATIENCE:-60} # seconds, after which a wait has failed

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    started=()
    cleanups=() # commands for after the processes have ended
}

# The PID of one that has ended may be another process's by now.
teardown() {
    local shell=$BASHPID own=() workers=() pid
    for pid in $(pgrep -P "$shell"); do
        [[ " ${started[*]} " != *" $pid "* ]] || own+=("$pid")
    done
    ((${#own[@]} == 0)) || mapfile -t workers < <(IFS=, && pgrep -P "${own[*]}")
    kill -KILL "${own[@]}" "${workers[@]}" 2>/dev/null || true
    ((${#own[@]} == 0)) || wait "${own[@]}" 2>/dev/null || true
    local cleanup
    for cleanup in "${cleanups[@]}"; do
        $cleanup
    done
    tail -n 60 ./*.out ./*.err 2>/dev/null || true
    [[ ! -e $BATS_TEST_TMPDIR/pprof.failed ]] || fail "pprof failed: $(<"$BATS_TEST_TMPDIR/pprof.failed")"
}

fail() {
    echo "$*" >&2
    return 1
}

assert_equal() {
    [[ $1 == "$2" ]] || fail "got '$1', expected '$2'"
}

assert_match() { # TEXT REGEX
    [[ $1 =~ $2 ]] || fail "'$1' does not match '$2'"
}

# A command that fails inside $(...) leaves an empty text, which would match nothing.
refute_match() {
    [[ $1 ]] || fail "there is no text in which to look for '$2'" || return
    [[ ! $1 =~ $2 ]] || fail "'$1' matches '$2'"
}

assert_near() { # VALUE EXPECTED MARGIN
    (($1 - $2 <= $3 && $2 - $1 <= $3)) || fail "$1 is not within $3 of $2"
}

wait_for() { # COMMAND...
    local deadline=$((SECONDS + PATIENCE))
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*" || return
        sleep "${POLL_SECONDS:-0.01}"
    done
}

# Runs a command in the background until the test ends. Its PID is in $!.
background() {
    "$@" <&0 3>&- &
    started+=("$!")
}

# Targets

# A program runs on the glibc in the folder $TARGET_GLIBC, if that is set.
build() { # SOURCE OUTPUT [FLAG...]
    local compiler=${CC:-cc} other=()
    [[ -z ${TARGET_GLIBC:-} || " ${*:3}" =~ \ -(static|shared|m32) ]] ||
        other=("-Wl,--dynamic-linker=$TARGET_GLIBC/ld-linux-x86-64.so.2,-rpath=$TARGET_GLIBC,--disable-new-dtags")
    [[ $1 != *.cc ]] || compiler="${CXX:-c++} -std=c++17"
    $compiler -O2 -g -fomit-frame-pointer -pthread -D_GNU_SOURCE -Wall -Wextra -Werror \
        "$TESTS/targets/$1" -o "$2" "${other[@]}" "${@:3}"
}

# Prints the path of a target built with the usual flags. $PREBUILT may hold it already.
target_path() {
    local source=$1.c path=$BATS_SUITE_TMPDIR/$1
    [[ ! -e ${PREBUILT:-/dev/null}/$1 ]] || path=$PREBUILT/$1
    [[ -e $TESTS/targets/$source ]] || source=$1.cc
    [[ -e $path ]] || build_once "$source" "$path"
    echo "$path"
}

# The files of one run share their builds, in the folder $BUILT.
build_once() { # SOURCE OUTPUT
    local kept
    kept=${BUILT:-$BATS_SUITE_TMPDIR}/$(cksum <<<"$1 ${CC:-} ${CXX:-} ${TARGET_GLIBC:-}" | cut -d' ' -f1)
    [[ -e $kept ]] || { build "$1" "$kept.$BASHPID" && mv "$kept.$BASHPID" "$kept"; }
    cp "$kept" "$2"
}

# Prints the path of an allocator to preload, whose heap cannot be walked. It claims to be jemalloc.
future_jemalloc() {
    local path=$BATS_SUITE_TMPDIR/libjemalloc.so.9
    [[ -e $path ]] || { build future_allocator.c future.so -shared -fPIC -fno-builtin && mv future.so "$path"; }
    echo "$path"
}

line_of() { # SOURCE MARKER
    grep -n "// $2" "$TESTS/targets/$1" | cut -d: -f1
}

# Starts a target, by name or by path, under the allocator in $PRELOAD.
start_target() {
    local path=$1
    [[ $path == */* ]] || path=$(target_path "$1")
    rm -f to-target from-target
    mkfifo to-target from-target
    LD_PRELOAD=${PRELOAD:-} "$path" "${@:2}" <to-target >from-target 2>target.err 3>&- &
    target=$!
    started+=("$target")
    exec {to_target}>to-target {from_target}<from-target
    assert_target_healthy
}

tell_target() {
    echo "$*" >&"$to_target"
}

ask_target() {
    local answer
    tell_target "$@"
    read -r -t "$PATIENCE" -u "$from_target" answer || fail "no answer to '$*'" || return
    echo "$answer"
}

assert_target_healthy() {
    assert_equal "$(ask_target ping)" ok
}

target_status() { # FIELD
    awk -v field="$1:" '$1 == field { print $2 }' "/proc/$target/status"
}

target_state_is() {
    [[ $(target_status State) == "$1" ]]
}

target_is_traced() {
    [[ $(target_status TracerPid) != 0 ]]
}

count_gates() {
    grep -c heapsnap-gate "/proc/$target/maps" || true
}

# How much of the gate's data is resident, or nothing if that is not mapped.
gate_data_kib() {
    awk '/^[0-9a-f]+-/ { inside = after; after = /heapsnap-gate/; shared = private && $2 == "rw-s"; private = 0 }
         $1 == "Rss:" { rss = $2; sum += shared * rss }
         inside && /^VmFlags:.* wf/ { sum += rss; private = found = 1 }
         END { if (found) print sum }' "/proc/$target/smaps"
}

# Recordings

is_recording() {
    grep -q '^heapsnap: recording' heapsnap.err || [[ ! -e /proc/$recorder/exe ]]
}

# Records $target into heap.pb.gz, with the summary in heapsnap.out.
start_recording() {
    : >heapsnap.err
    background "$HEAPSNAP" -p "$target" ${ENGINE:+--engine "$ENGINE"} -o heap.pb.gz "$@" \
        >heapsnap.out 2>heapsnap.err
    recorder=$!
    wait_for is_recording
    grep -q '^heapsnap: recording' heapsnap.err
}

start_exact_recording() {
    start_recording --sample all --max-overhead 100 "$@"
}

wait_for_recorder() { # [EXPECTED STATUS]
    local code=0
    wait "$recorder" || code=$?
    assert_equal "$code" "${1:-0}"
}

# These samples come nearly as fast as one core can take them, so nothing may keep it from one.
favour_recorder() {
    renice -n -20 -p "$recorder" >/dev/null
}

stop_recording() {
    kill -INT "$recorder"
    wait_for_recorder
}

# Records exactly while the target obeys one command. Its answer is in $answer.
record_command() {
    start_exact_recording
    answer=$(ask_target "$@")
    stop_recording
}

attach_and_detach() { # TIMES
    for _ in $(seq "$1"); do
        "$HEAPSNAP" -p "$target" --engine gate --duration 10ms -o heap.pb.gz >heapsnap.out 2>&1
    done
}

summary_note() { # TOPIC
    sed -n "s/^$1  *//p" heapsnap.out
}

# The error bar, in bytes, of the first stack in the summary that has FUNCTION in it.
summary_margin() {
    awk -v name="$1" '
        /^#/ { margin = $4 == "+/-" ? $5 * 1024 ^ (index("BKMG", substr($6, 1, 1)) - 1) : 0 }
        /^      / && index($0, name) { printf "%.0f\n", margin; exit }' heapsnap.out
}

# Profiles, as pprof reads them

# In a pipeline or inside $(...) a failure would pass for a sum of 0, so teardown reports it.
pprof() {
    go tool pprof "$@" heap.pb.gz 2>pprof.err || { cp pprof.err "$BATS_TEST_TMPDIR/pprof.failed" && false; }
}

# Prints "flat cum name" for each function.
pprof_table() { # TYPE
    pprof -top -unit=B -nodefraction=0 -sample_index="$1" |
        sed -nE 's/^ *([0-9]+)B? +[0-9.e-]+% +[0-9.e-]+% +([0-9]+)B? +[0-9.e-]+% +/\1 \2 /p'
}

pprof_column() { # COLUMN TYPE FUNCTION
    pprof_table "$2" | awk -v column="$1" -v name="$3" '
        { value = $column; sub(/^[0-9]+ [0-9]+ /, ""); sub(/ \((partial-)?inline\)$/, "") }
        $0 == name { sum += value }
        END { printf "%.0f\n", sum }'
}

pprof_flat() { # TYPE FUNCTION
    pprof_column 1 "$@"
}

pprof_cum() { # TYPE FUNCTION
    pprof_column 2 "$@"
}

# Prints each stack on a line, innermost frame first: "a < b < c".
pprof_stacks() { # [PPROF FLAG...]
    pprof -traces -sample_index=alloc_objects "$@" | awk '
        /^-----/ { if (stack) print stack; stack = ""; inside = 1; next }
        !inside || /^ +bytes: / { next }
        { frame = substr($0, 14); sub(/ \(inline\)$/, "", frame); gsub(/ \/[^ ]*\//, " ", frame)
          stack = stack ? stack " < " frame : frame }'
}

assert_stack() { # REGEX [PPROF FLAG...]
    local stacks
    stacks=$(pprof_stacks "${@:2}")
    grep -qE -- "$1" <<<"$stacks" || fail "no stack matches '$1' among: $stacks"
}
