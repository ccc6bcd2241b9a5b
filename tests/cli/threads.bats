# heapsnap threads.

load ../lib
load ../cores
load ../anywhere

all_parked() {
    (($(cat "/proc/$target"/task/*/syscall | grep -c '^34 ') == 4))
}

@test "equal stacks are grouped, in a process and in its core" {
    start_target regions
    wait_for all_parked
    run -0 "$HEAPSNAP" threads -p "$target"
    assert_match "${lines[0]}" '5 threads, 3 distinct stacks'
    assert_match "${lines[1]}" '^3 threads: [0-9]+ \(parked\), '
    assert_match "$output" "park +regions.c:$(line_of regions.c 'PARKED LINE')"
    assert_match "$output" 'park_in_handler.*\[signal\].*run_in_handler'
    refute_match "$output" 'cut short'
    gcore
    assert_equal "$("$HEAPSNAP" threads core 2>/dev/null)" "$output"

    "$HEAPSNAP" threads core -o heap.pb.gz
    assert_equal "$(pprof_cum threads run_parked)" 3
    assert_equal "$("$HEAPSNAP" threads core --format json | jq -c '[.total, .groups[].count]')" '[5,3,1,1]'
    assert_equal "$("$HEAPSNAP" threads core --format csv | grep -c '"parked",".*< run_parked <')" 3
}

# A profile gives each file a made-up place. This moves addresses to where the target has that file.
with_real_places() {
    local addr start end path real
    pprof -raw | sed -nE 's|^[0-9]+: (0x[0-9a-f]+)/(0x[0-9a-f]+)/[^ ]+ ([^ ]+).*|\1 \2 \3|p' >places
    while read -r addr; do
        while read -r start end path; do
            real=$(grep -F " $path" "/proc/$target/maps" | grep -m 1 ' r-xp ' | cut -d- -f1)
            ((addr < start || addr >= end)) || printf '0x%x\n' $((addr - start + 0x$real))
        done <places
    done
}

@test "a stack is the one that libunwind-ptrace finds" {
    build backtracer.c backtracer -lunwind-ptrace -lunwind-generic
    start_target texts
    wait_for target_state_is S
    "$HEAPSNAP" threads -p "$target" -o heap.pb.gz
    assert_equal "$(pprof -raw | awk '/^ +[0-9]+: 0x/ { print $2 }' | with_real_places | sort)" \
        "$(./backtracer "$target" | sort)"
}

# It is not in conditions.bats, because an emulated machine cannot stop so many within the deadline.
@test "every command works on 2,000 threads" {
    start_in_condition crowded
    check_every_command --engine gate
    assert_equal "$(eu-readelf -n core | grep -c PRSTATUS)" "$(target_status Threads)"
}

@test "a stack past the limit on frames is called deep" {
    printf 'int f(volatile int n) { return n ? f(n - 1) + n : kill(getpid(), 19); } int main() { return f(2000); }' >deep.c
    cc -w deep.c -o deep
    background ./deep
    target=$!
    wait_for target_state_is T
    run -0 "$HEAPSNAP" threads -p " $target "
    assert_match "$output" 'more than 1024 frames deep'
    refute_match "$output" 'unwind tables'
}
