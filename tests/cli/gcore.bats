# What a core holds, as gdb and elfutils read it.

load ../lib
load ../cores

MARKED=(global heap dont_fork wipe_on_fork shared private_file sparse swapped)

assert_marks() { # VERSION NAME...
    assert_equal "$(core_values "${@:2}")" "$(printf "\"%s-$1\"\n" "${@:2}")"
}

@test "gdb finds every kind of memory, every thread and its variables" {
    start_target regions
    for flag in --pid --freeze; do
        rm -f core
        if [[ $flag == --pid ]]; then run -0 "$HEAPSNAP" gcore -p "$target" -o core; else run -0 gcore $flag; fi
        assert_match "$output" 'Wrote core \([0-9.]+ [KM]iB, 5 threads\) in .* was (paused|frozen) for [0-9.]+ ms'
        assert_equal "$(stat -c %a core)" 600
        assert_marks 1 "${MARKED[@]}"
        assert_equal "$(core_values 'sparse[500000000] + shared[8192] + 0')" 0

        run -0 gdb -q -nx -batch -ex 'thread apply all bt' "$(target_path regions)" core
        assert_equal "$(grep -c 'park (depth=.*local=.*42' <<<"$output")" 3
        assert_match "$output" 'park_in_handler.*signal handler called.*run_in_handler'
        assert_match "$output" 'next_command.* main '
    done
    run -0 eu-stack --core core -e "$(target_path regions)"
    assert_equal "$(grep -c run_parked <<<"$output")" 3
}

registers() { # GDB ARGUMENT...
    local prints=() name
    for name in fs_base mxcsr xmm{0..15}.uint128; do
        prints+=(-ex "p/x \$$name")
    done
    gdb -q -nx -batch "$@" -ex 'info registers' "${prints[@]}" 2>&1 | grep -E '^(r[a-z0-9]+|\$[0-9]+) '
}

wide_registers() { # CORE
    gdb -q -nx -batch "$(target_path regions)" "$1" -ex 'info all-registers' 2>&1 | grep -E '^[xyz]mm[0-9]+ '
}

# Before version 14, gdb finds the upper parts in no core of an AMD processor with AVX-512. So for
# those the measure is what it makes of the kernel's core.
@test "the registers are the thread's own, vector registers too" {
    start_target regions
    gcore
    expected=$(registers -p "$target")
    (($(wc -l <<<"$expected") > 30))
    assert_equal "$(registers "$(target_path regions)" core)" "$expected"

    mv core ours
    kernel_core kernels
    expected=$(wide_registers kernels)
    (($(wc -l <<<"$expected") >= 16))
    assert_equal "$(wide_registers ours)" "$expected"
}

@test "the core is of one instant, while the process runs on" {
    start_target regions
    hold_gcore
    ask_target mark 2
    finish_gcore
    assert_marks 1 global heap dont_fork wipe_on_fork private_file sparse
    assert_match "$(<heapsnap.err)" 'of shared memory is read while the process runs on'
}

@test "untouched and reserved memory takes no room, in the core or in the process" {
    start_target regions
    ask_target grow 20
    gcore
    before=$(target_status VmRSS)
    gcore
    gcore --freeze
    assert_near "$(target_status VmRSS)" "$before" 200
    (($(du -k core | cut -f1) < before))
    (($(stat -c %s core) < 200 << 20))
    assert_match "$(core_values '*reserved')" 'Cannot access memory'
}

@test "MADV_DONTDUMP and coredump_filter are honoured" {
    start_target regions
    has() { grep -c -a "$1-1" core || true; }
    gcore
    assert_equal "$(has dont_dump) $(has shared_file) $(has shared) $(has heap)" "0 1 1 1"

    # The shared page of the file is also in the private mapping, which is left out here.
    echo 0x08 >"/proc/$target/coredump_filter"
    gcore
    assert_equal "$(has dont_dump) $(has shared_file) $(has shared) $(has heap)" "0 1 0 0"
    echo 0x02 >"/proc/$target/coredump_filter"
    gcore
    assert_equal "$(has dont_dump) $(has shared_file) $(has shared) $(has heap)" "0 0 1 0"
}

@test "swapped pages are read" {
    dd if=/dev/zero of=swap bs=1M count=8 status=none
    chmod 600 swap
    mkswap -q swap
    swapon swap
    cleanups+=("swapoff $PWD/swap")
    start_target regions
    is_swapped() { ask_target page-out && (($(target_status VmSwap) > 0)); }
    wait_for is_swapped
    gcore
    assert_marks 1 swapped
}

@test "the default name, a compressed core and one on standard output" {
    start_target regions
    "$HEAPSNAP" gcore "$target"
    mv "core.$target" core
    assert_marks 1 "${MARKED[@]}"
    "$HEAPSNAP" gcore "$target" -o core.zst
    zstd -qdf core.zst
    assert_marks 1 "${MARKED[@]}"
    "$HEAPSNAP" gcore "$target" -o - 2>heapsnap.err | cat >core
    assert_marks 1 "${MARKED[@]}"
    assert_match "$(<heapsnap.err)" 'Wrote standard output'
}

@test "a terminal gets a progress bar" {
    start_target regions
    run -0 env TERM=xterm script -qec "'$HEAPSNAP' gcore $target" /dev/null
    assert_match "$output" '\[#* *\] .* of .*Wrote core'
}

@test "more than 65,535 segments" {
    start_target regions
    ask_target scatter 66000
    "$HEAPSNAP" gcore "$target" -o core.zst --max-pause 1m
    zstd -qd core.zst
    assert_match "$(eu-readelf -h core)" 'program headers entries: +65535 \(66[0-9]{3} '
    run -0 "$HEAPSNAP" strings core --format json -o strings.json
    assert_equal "$(count_of patterns 'scattered page N' <strings.json)" 66000

    # The kernel keeps the count at the end of the file, where a cut takes it.
    printf '\377\377\377\377\0\0\0\0' | dd of=core bs=1 seek=40 conv=notrunc status=none
    run -0 "$HEAPSNAP" strings core --format json -o strings.json
    assert_equal "$(count_of patterns 'scattered page N' <strings.json)" 66000
}

@test "a full disk is refused first, or leaves the old core whole" {
    start_target regions
    ask_target grow 8
    mkdir small
    mount -t tmpfs -o size=4m tmpfs small
    cleanups+=("umount $PWD/small")
    echo old >small/core
    run -1 "$HEAPSNAP" gcore "$target" -o small/core
    assert_match "$output" 'no space .*needs 8.* MiB.*choose another place'

    run -1 "$HEAPSNAP" gcore "$target" -o /dev/full
    assert_match "$output" 'No space left'
    mount -o remount,size=40m small
    run -1 prlimit --fsize=1000000 "$HEAPSNAP" gcore "$target" -o small/core
    assert_match "$output" 'File too large'
    assert_equal "$(ls -A small) $(<small/core) $(children_of_target)" "core old "
    assert_target_healthy
}

@test "Ctrl+C leaves no core, and the status says so" {
    start_target regions
    ask_target grow 8
    echo old >core
    run -1 strace -qq -o /dev/null -e inject=lseek:signal=INT:when=4 "$HEAPSNAP" gcore "$target" -o core
    assert_match "$output" 'interrupted; no core was written'
    assert_equal "$(<core) $(find . -name '.heapsnap*') $(children_of_target)" "old  "
    assert_target_healthy
}

@test "wrong command lines" {
    run -2 "$HEAPSNAP" gcore
    assert_match "$output" 'name the process.*heapsnap gcore --help'
    run -2 "$HEAPSNAP" gcore redis
    run -2 "$HEAPSNAP" gcore 1 2
    run -1 "$HEAPSNAP" gcore 99999999
    assert_match "$output" 'no process has PID'
}
