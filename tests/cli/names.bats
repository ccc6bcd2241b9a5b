# Frames get their names from wherever names are kept, and never a wrong one.

load ../lib

record_inline() {
    start_target "$1"
    record_command inline
}

assert_full_names() {
    assert_stack "^inner_inline stacks.c:$(line_of stacks.c 'INNER LINE') < $(
    )outer_inline stacks.c:$(line_of stacks.c 'OUTER LINE') < $(
    )hidden stacks.c:$(line_of stacks.c 'HIDDEN LINE') < exported stacks.c:[0-9]+ < main" -lines
}

assert_no_private_names() {
    assert_stack '^stripped\+0x[0-9a-f]+ < exported < main < '
}

# Builds ./stripped and its ./stripped.debug.
build_stripped() {
    build stacks.c stripped -rdynamic -fno-toplevel-reorder -Wl,--build-id "$@"
    objcopy --only-keep-debug stripped stripped.debug
    strip stripped
    build_id=$(readelf -n stripped | awk '/Build ID/ { print $3 }')
}

@test "DWARF gives files, lines and inlined frames, from gcc and clang, PIE or not" {
    for flags in "cc -pie" "cc -no-pie -gdwarf-4" "clang -pie"; do
        # shellcheck disable=SC2086
        CC=${flags%% *} build stacks.c program ${flags#* }
        record_inline ./program
        assert_full_names
        kill "$target"
        rm program
    done
}

@test "a symbol table gives names" {
    build stacks.c program -g0
    record_inline ./program
    assert_stack '^hidden < exported < main < '
}

@test "a frame without a name is module+offset, which addr2line can resolve" {
    build_stripped
    record_inline ./stripped
    assert_no_private_names
    offset=$(pprof_stacks | sed -nE 's/^stripped\+(0x[0-9a-f]+) .*/\1/p')
    assert_match "$(addr2line -e stripped.debug "$offset")" "stacks.c:$(line_of stacks.c 'INNER LINE')"
    assert_match "$(pprof -raw)" "/stripped $build_id"
}

@test "MiniDebugInfo gives names" {
    build_stripped
    strip --strip-debug stripped.debug -o mini
    xz mini
    objcopy --add-section .gnu_debugdata=mini.xz stripped
    record_inline ./stripped
    assert_stack '^hidden < exported < main < '
}

@test "a debuglink is followed, by checksum where there is no build id, but not to another build" {
    for id in sha1 none; do
        build_stripped "-Wl,--build-id=$id"
        objcopy --add-gnu-debuglink=stripped.debug stripped
        record_inline ./stripped
        assert_full_names

        build stacks.c stripped.debug -O1 "-Wl,--build-id=$id"
        record_command inline
        assert_no_private_names
        kill "$target"
        rm stripped
    done
}

@test "a FIFO in place of a debug file is passed over" {
    build_stripped
    objcopy --add-gnu-debuglink=stripped.debug stripped
    rm stripped.debug
    mkfifo stripped.debug
    record_inline ./stripped
    assert_no_private_names
}

@test "a build-id file is found in the target's own root, with what dwz took out of it" {
    build_stripped
    mkdir -p "debug/.build-id/${build_id:0:2}" debug/.dwz
    cp stripped.debug twin.debug
    dwz -m debug/.dwz/shared.debug -M /usr/lib/debug/.dwz/shared.debug stripped.debug twin.debug
    mv stripped.debug "debug/.build-id/${build_id:0:2}/${build_id:2}.debug"

    mkdir -p /usr/lib/debug
    start_target "$(command -v unshare)" --mount \
        sh -c 'mount --bind debug /usr/lib/debug && exec ./stripped'
    record_command inline
    assert_full_names
}

@test "debuginfod is asked only when DEBUGINFOD_URLS is set" {
    build_stripped
    mkdir -p "server/buildid/$build_id"
    mv stripped.debug "server/buildid/$build_id/debuginfo"
    export DEBUGINFOD_CACHE_PATH=$PWD/cache
    record_inline ./stripped
    assert_no_private_names

    DEBUGINFOD_URLS=file://$PWD/server record_command inline
    assert_full_names
}

@test "C++ and Rust names are demangled" {
    build mangled.cc mangled -fno-ipa-sra -fno-ipa-cp
    start_target ./mangled
    record_command leak 10
    assert_equal "$(pprof_flat inuse_space 'shop::Basket<long>::add(int, char const*)')" 80
    assert_equal "$(pprof_flat inuse_space shop::cache::insert)" 11
    assert_equal "$(pprof_flat inuse_space shop::index::rebuild)" 12
}

@test "a profile and a core of a stripped program are named later from its debug file" {
    build leak.c whole
    mkdir -p symbols/deep
    objcopy --only-keep-debug whole symbols/deep/any-name
    strip -o bare whole
    start_target ./bare
    record_command leak 10
    "$HEAPSNAP" gcore "$target" -o core
    refute_match "$("$HEAPSNAP" report heap.pb.gz)" leak_here
    assert_match "$("$HEAPSNAP" threads core --debug-dir symbols)" 'main +leak.c'
    for _ in with-the-program without-it; do
        for flag in --debug-dir=symbols --exe=symbols/deep/any-name --sysroot=symbols/deep; do
            assert_match "$flag $("$HEAPSNAP" report heap.pb.gz $flag)" 'leak_here +leak.c'
        done
        rm -f bare
    done
}

@test "code that was moved onto anonymous memory keeps its names" {
    start_target mover
    record_command leak 10
    assert_stack '^leak_here < main < .*_start$'
    "$HEAPSNAP" gcore "$target" -o core
    assert_match "$("$HEAPSNAP" threads core)" 'main +mover.c'
}

@test "profiles and cores of two programs are not compared without a word" {
    for name in one other; do
        cp "$(target_path leak)" $name
        start_target ./$name
        record_command leak 10
        mkdir -p series && mv heap.pb.gz series/$name.pb.gz
        "$HEAPSNAP" gcore "$target" -o $name.core
    done
    for command in 'report series' 'report series/one.pb.gz --base series/other.pb.gz' \
        {strings,census}' one.core --base other.core'; do
        # shellcheck disable=SC2086
        assert_match "$("$HEAPSNAP" $command 2>&1 >/dev/null)" 'warning: .* is of o.* not growth'
    done
}
