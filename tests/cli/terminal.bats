# Narrow terminals, colour and closed pipes.

load ../lib

# Prints what a terminal of that width is sent, less carriage returns.
on_terminal() { # COLUMNS ARGUMENT...
    TERM=${TERMINAL:-dumb} script -qec "stty cols $1; $(printf '%q ' "$HEAPSNAP" "${@:2}")" \
        /dev/null </dev/null | tr -d '\r'
}

widest() {
    wc -L <<<"$1"
}

words() {
    tr -s ' \n' '\n' <<<"$1"
}

start_with_core() {
    start_target shapes
    "$HEAPSNAP" gcore "$target" -o core
}

# Exits with heapsnap's status. The reader has gone before it starts.
into_closed_pipe() { # ARGUMENT...
    python3 -c 'import os, signal, sys
reader, writer = os.pipe()
os.close(reader)
os.dup2(writer, 1)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.execv(sys.argv[1], sys.argv[1:])' "$HEAPSNAP" "$@"
}

@test "help fits the terminal, and loses no word" {
    for columns in 40 80; do
        for command in record report strings; do
            text=$(on_terminal $columns $command --help)
            (($(widest "$text") <= columns))
            assert_equal "$(words "$text")" "$(words "$("$HEAPSNAP" $command --help)")"
        done
    done
    (($(widest "$(COLUMNS=50 on_terminal 200 --help)") <= 50))
}

@test "the rows of tables and stacks fit the terminal" {
    start_with_core
    for command in strings threads census; do
        (($(widest "$("$HEAPSNAP" $command core | grep '^ ')") > 52))
        rows=$(on_terminal 52 $command core | grep '^ ')
        (($(widest "$rows") <= 52)) || fail "$rows"
    done
    assert_match "$(on_terminal 50 threads core)" 'main +shapes.cc:[0-9]+'
    (($(widest "$(on_terminal 50 strings -p "$target" | grep '^ ')") <= 50))
    (($(widest "$(on_terminal 50 leaks core | sed -n '/Retained/,$p')") <= 50))
}

@test "files, pipes and --top 0 do not depend on the terminal" {
    start_with_core
    "$HEAPSNAP" strings core >plain
    COLUMNS=40 "$HEAPSNAP" strings core | diff plain -
    on_terminal 40 strings core -o file
    diff plain file
    diff <("$HEAPSNAP" strings core --top 0) <(on_terminal 40 strings core --top 0)
}

@test "nothing is coloured, and a dumb terminal gets no escape at all" {
    start_target leak
    tell_target drip 1000
    record=(-p "$target" --duration 300ms -o heap.pb.gz)
    text=$(NO_COLOR=1 TERMINAL=xterm-256color on_terminal 80 "${record[@]}")
    assert_match "$text" $'\033\\[K'
    refute_match "$text" $'\033\\[[0-9;]*m'
    text=$(on_terminal 80 "${record[@]}")
    assert_match "$text" leak_here
    refute_match "$text" $'\033'
}

@test "a reader that has gone is no failure, but a full disk is" {
    start_with_core
    run -0 into_closed_pipe -p "$target" --duration 10ms -o heap.pb.gz
    gzip -t heap.pb.gz
    for words in --help --version 'help --format man' 'strings core --top 0' 'leaks core' \
        'census core' 'threads core' "strings -p $target" 'report heap.pb.gz --format json'; do
        # shellcheck disable=SC2086
        run -0 into_closed_pipe $words
        [[ ! $output =~ pipe|cannot ]]
        run -1 sh -c "'$HEAPSNAP' $words >/dev/full"
        assert_match "$output" 'No space left on device'
    done
    assert_target_healthy
}
