# Containers, other users, and the doctor.

load ../lib
load ../cores

AS_NOBODY=(setpriv --reuid=65534 --regid=65534 --clear-groups)

check_every_command() {
    start_exact_recording --leaks
    ask_target lose 100
    stop_recording
    assert_match "$(<heapsnap.out)" 'Largest leak: #1, lose \(arenas.c.*20,000 bytes.* main '
    assert_equal "$("$HEAPSNAP" leaks -p "$target" --format json | jq .lost.blocks)" 100
    assert_match "$("$HEAPSNAP" threads -p "$target")" ' serve .* main '
    gcore
    assert_target_healthy
}

@test "PID 1 of other user, PID and mount namespaces, with another libc at the same path" {
    libc=$(realpath "$(cc -print-file-name=libc.so.6)")
    cp "$libc" other-libc
    start_target /usr/bin/unshare --user --map-root-user --mount --pid --fork --kill-child \
        sh -c "mount --bind other-libc '$libc' && exec '$(target_path arenas)'"
    target=$(children_of_target | tr -d ' ')
    check_every_command
}

@test "a program with a space and a newline in its path, where there is now a FIFO" {
    path=$PWD/$'odd name\nhere'
    cp "$(target_path arenas)" "$path"
    start_target "$path"
    rm "$path"
    mkfifo "$path"
    check_every_command
}

@test "one's own process needs no root for a snapshot" {
    folder=$(mktemp -d)
    cleanups+=("rm -r $folder")
    cp "$HEAPSNAP" "$(target_path arenas)" "$folder"
    chown 65534 "$folder"
    start_target "$(command -v setpriv)" "${AS_NOBODY[@]:1}" "$folder/arenas"
    ask_target allow-tracers
    ask_target lose 100
    run -0 "${AS_NOBODY[@]}" "$folder/heapsnap" gcore "$target" -o "$folder/core"
    assert_match "$output" 'was paused'
    run -3 "${AS_NOBODY[@]}" "$folder/heapsnap" leaks -p "$target" --fail-on-leak
    assert_match "$output" 'in 100 blocks.*forgotten item N'

    run -1 "${AS_NOBODY[@]}" "$folder/heapsnap" doctor
    assert_match "$output" 'NO +Gate .*with sudo.*ok +Snapshots'
}

@test "the doctor tries the machine, and only looks at the process" {
    PRELOAD=$JEMALLOC start_target leak
    ask_target forbid 169
    mappings=$(<"/proc/$target/maps")
    run -0 "$HEAPSNAP" doctor "$target"
    assert_match "$output" 'ok +Gate.*ok +Probes.*ok +Snapshots.*ok +Allocator +jemalloc.*--leaks.*note +Gate .*seccomp.*ok +Symbols'
    assert_equal "$(<"/proc/$target/maps")" "$mappings"
    run -1 "$HEAPSNAP" doctor 99999999
    assert_match "$output" 'NO +Process +no process has PID'
}
