# Help, the manual page and the completions, which must all agree with the option tables.

load ../lib

GENERATED=${HEAPSNAP%/*}/generated

commands() {
    "$HEAPSNAP" --help | sed -n '/^Commands/,$s/^  \([a-z]*\) .*/\1/p'
}

long_options() { # from a list of options on standard input
    sed -nE 's/^ {2,7}(-., )?(--[a-z-]+).*/\2/p' | sort
}

options_of() { # COMMAND
    "$HEAPSNAP" help "$1" | long_options
}

# Prints what bash offers for the last of the words.
bash_offers() { # WORD...
    bash -c 'source "$0"; COMP_WORDS=(heapsnap "$@"); COMP_CWORD=$#; _heapsnap
        printf "%s\n" "${COMPREPLY[@]}"' "$GENERATED/bash/heapsnap" "$@" | sort
}

# Types each line into an interactive zsh, presses Tab, and prints a line of what it offers.
zsh_offers() { # SETUP LINE...
    timeout "$PATIENCE" zsh -f "$TESTS/complete.zsh" "$@"
}

assert_suggests() { # REGEX ARGUMENT...
    run -2 "$HEAPSNAP" "${@:2}"
    assert_match "$output" "$1"
}

@test "every option in --help is one that the command takes" {
    (($(commands | wc -l) >= 11))
    for command in $(commands); do
        for option in $(options_of "$command" | grep -vE '^--(help|version)$'); do
            run -2 "$HEAPSNAP" "$command" "$option=" --no-such-option
            [[ $output != *"unknown option '$option"* ]] || run -0 "$HEAPSNAP" "$command" "$option" -h
        done
    done
    assert_equal "$("$HEAPSNAP" help leaks)" "$("$HEAPSNAP" leaks -h)"
}

@test "the manual page has each command's options, and is well formed" {
    mandoc -T lint -W warning "$GENERATED/man/heapsnap.1"
    mandoc -T ascii "$GENERATED/man/heapsnap.1" | sed 's/.\x08//g' >manual
    for command in $(commands); do
        assert_equal "$(sed -nE "/^   $command$/,/^ {0,3}[A-Za-z]/p" manual | long_options)" \
            "$(options_of "$command" | grep -vE '^--(help|version)$')"
    done
    assert_match "$(tail -n 1 manual)" "^$("$HEAPSNAP" --version | head -n 1) "
    refute_match "$(<manual)" '@[A-Za-z]+@'
}

@test "bash completes commands, options and their values" {
    assert_equal "$(bash_offers '')" "$(commands | sort)"
    for command in $(commands); do
        assert_equal "$(bash_offers "$command" --)" "$(options_of "$command")"
    done
    mkdir folder
    touch 'file one'
    assert_equal "$(bash_offers --dur)" --duration
    assert_equal "$(bash_offers --engine '' | xargs)" 'auto gate probe'
    assert_equal "$(bash_offers --type = f)" faults
    assert_equal "$(bash_offers report --format ca)" callgrind
    assert_equal "$(bash_offers report f)" $'file one\nfolder'
    assert_equal "$(bash_offers leaks --sysroot f)" folder
    assert_equal "$(bash_offers --duration '')" ''
    bash_offers gcore '' | grep -x $$
    bash_offers leaks -p '' | grep -x $$
    bash_offers -n ba | grep -x bash
    bash_offers -- mando | grep -x mandoc
}

@test "zsh completes commands, options and their values" {
    local lines=('heapsnap ') expected=("$(commands | sort | xargs)")
    for command in $(commands); do
        lines+=("heapsnap $command --")
        expected+=("$(options_of "$command" | xargs)")
    done
    touch profile.pb.gz
    lines+=('heapsnap --engine ' 'heapsnap report --format ca' 'heapsnap report p' 'heapsnap -- zs')
    expected+=('auto gate probe' callgrind profile.pb.gz)
    run -0 zsh_offers "fpath=($GENERATED/zsh \$fpath); compinit -uD" "${lines[@]}"
    assert_equal "${output%$'\n'*}" "$(printf '%s\n' "${expected[@]}")"
    assert_match "${output##*$'\n'}" '\<zsh\>'

    run -0 zsh_offers "compinit -uD; source $GENERATED/zsh/_heapsnap" 'heapsnap rep'
    assert_equal "$output" report
}

@test "a mistyped command or option gets a suggestion" {
    assert_suggests 'did you mean report\?' reprot
    assert_suggests 'did you mean gcore\?' core
    assert_suggests 'did you mean leaks\?' help LEAK
    assert_suggests 'did you mean --duration\?' -p 1 --durration=5
    assert_suggests 'did you mean --duration\?' -p 1 --dur 5
    assert_suggests 'did you mean --fail-on-leak\?' leaks --fail-on-leaks
    assert_suggests 'did you mean --output\?' report a -output b
    assert_suggests 'did you mean --version\?' --vers
    assert_suggests 'did you mean --format json\?' census core --json
    assert_suggests 'it is for strings, leaks, census, report' -p 1 --base old
    assert_suggests 'the name of a command comes first' -p 1 leaks
    assert_suggests "^heapsnap: unknown command 'xyzzy'; see" xyzzy
    assert_suggests "^heapsnap: unknown command ''; see" ''
    assert_suggests "^heapsnap: unknown option '--0+'; see" "--$(printf %0500d 0)"
}

@test "--version works after a command too" {
    run -0 "$HEAPSNAP" report --version
    assert_match "$output" '^heapsnap [0-9.]+$'
    assert_equal "$("$HEAPSNAP" -V)" "$output"
}
