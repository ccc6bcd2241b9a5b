# Cores as people have them.

load ../lib
load ../cores

count_same() { # ARGUMENT...
    "$HEAPSNAP" strings "$@" --format json 2>heapsnap.err | count_of strings 'the same every time'
}

start_with_strings() {
    start_target texts
    ask_target add 2000
}

@test "cores of heapsnap, gdb and the kernel read alike" {
    start_with_strings
    "$HEAPSNAP" gcore "$target" -o own
    gdb_gcore by-gdb
    assert_equal "$(count_same -p "$target")" 4000
    kernel_core by-kernel
    for file in own by-gdb by-kernel; do
        assert_equal "$file $(count_same $file) $(<heapsnap.err)" "$file 4000 "
        run -0 "$HEAPSNAP" threads $file
        assert_match "$output" "^texts \(PID $target\): 1 thread.* next_command .* main +texts.c"
        refute_match "$output" warning
    done
}

@test "compression is told by content, and a pipe will do" {
    start_with_strings
    gcore
    for tool in zstd xz lz4 gzip bzip2; do
        $tool -1 -c <core >packed
        assert_equal "$tool $(count_same packed)" "$tool 4000"
        assert_equal "$(count_same --raw packed)" 4000
        assert_equal "$(count_same - < <(cat packed))" 4000

        { head -c 100000 core | $tool -1 && tail -c +100001 core | $tool -1; } >joined
        assert_equal "$(count_same joined)" 4000
    done
    zstd -1 --long=31 <core >packed
    assert_equal "$(count_same packed)" 4000
    assert_equal "$(count_same - <core) $(count_same <(cat core))" "4000 4000"
    TMPDIR=/nonexistent run -1 "$HEAPSNAP" strings packed
    assert_match "$output" 'set TMPDIR'
}

@test "a truncated core gives what is there, and a warning" {
    start_with_strings
    gcore
    gdb_gcore by-gdb
    for file in core by-gdb; do
        head -c 5000000 $file >part
        count=$(count_same part)
        ((count > 1000 && count < 4000))
        assert_match "$(<heapsnap.err)" "'part' is truncated, to 4.8 MiB of"
    done
    run -1 "$HEAPSNAP" threads part
    assert_match "$output" 'registers: they were in the part that is missing'

    gzip -1 <core >packed
    truncate -s $(($(stat -c %s packed) / 2)) packed
    (($(count_same packed) > 0))
    assert_match "$(<heapsnap.err)" 'gzip data .* is cut short.*truncated'

    head -c 200 core >part
    run -1 "$HEAPSNAP" strings part
    assert_match "$output" 'truncated before any of its memory'
}

@test "a file that is no core gets a message that names --raw" {
    echo some text >text
    : >empty
    gzip <text >packed
    for file in text empty packed "$HEAPSNAP"; do
        run -1 "$HEAPSNAP" strings "$file"
        assert_match "$output" 'not a core.*--raw'
    done
    run -1 "$HEAPSNAP" threads .
    assert_match "$output" 'Is a directory'
    run -1 "$HEAPSNAP" strings missing
    assert_match "$output" "cannot open 'missing'"
    run -2 "$HEAPSNAP" strings 4242
    assert_match "$output" 'use -p 4242'
}

@test "a 32-bit or foreign core works with strings, and threads says why not" {
    start_with_strings
    gcore
    printf '\363' | dd of=core bs=1 seek=18 conv=notrunc status=none
    mv core riscv
    assert_equal "$(count_same riscv)" 4000
    run -1 "$HEAPSNAP" threads riscv
    assert_match "$output" 'is from another architecture.*strings works on it'

    build texts.c texts32 -m32
    start_target ./texts32
    ask_target add 2000
    assert_equal "$(count_same -p "$target")" 4000
    run -1 gcore
    assert_match "$output" '32-bit program'
    kernel_core narrow
    assert_equal "$(count_same narrow)" 4000
    run -1 "$HEAPSNAP" threads narrow
    assert_match "$output" '32-bit program'
}

@test "--sysroot and --exe find the binaries, which must be of the same build" {
    cp "$(target_path texts)" program
    start_target ./program
    gcore
    libc=$(awk '/libc\.so/ { print $6; exit }' "/proc/$target/maps")
    mv program moved
    run -0 "$HEAPSNAP" threads core
    assert_match "$output" "cannot find $PWD/program; give .* --exe.* program\+0x"

    run -0 "$HEAPSNAP" threads core --exe moved
    assert_match "$output" ' main '
    run -0 "$HEAPSNAP" threads core --exe "$(target_path leak)"
    assert_match "$output" "build id in the core is not that of $PWD/program"
    refute_match "$output" ' main '

    install -D moved "root$PWD/program"
    install -D "$libc" "root$libc"
    run -0 "$HEAPSNAP" threads core --sysroot root
    assert_match "$output" 'cannot find [^ ]*ld-linux.* main '
}

# Its dictionary is allocated before any of the data is read.
@test "an xz file that asks for 4 GiB of memory is refused" {
    start_with_strings
    gcore
    xz -T1 -0 <core >packed
    for dictionary in 20 40; do # 4 MiB, and 4 GiB
        printf '%b' "\\x$(printf %x $dictionary)" | dd of=packed bs=1 seek=16 conv=notrunc
        head -c 20 packed | tail -c 8 | gzip | tail -c 8 | head -c 4 | dd of=packed bs=1 seek=20 conv=notrunc
        run "$HEAPSNAP" strings packed
        assert_equal "$dictionary $status" "$dictionary $((dictionary == 40))"
    done
}

@test "the gate's table is no memory of the program's, in whoever's core" {
    start_target leak
    start_exact_recording
    ask_target leak 20000
    "$HEAPSNAP" gcore "$target" -o own
    gdb_gcore by-gdb
    kernel_core by-kernel
    wait_for_recorder 0
    for file in own by-gdb by-kernel; do
        assert_equal "$file $("$HEAPSNAP" census "$file" --format json | jq '.regions[] | select(.name == "shared").bytes')" "$file 0"
        assert_near "$("$HEAPSNAP" leaks "$file" --format json | jq .lost.blocks)" 20000 5
    done
}
