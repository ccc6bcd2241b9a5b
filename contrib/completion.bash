# Completion of heapsnap for bash. `heapsnap help --format bash` prints this, followed by
# _heapsnap_table, which answers COMMAND:options, COMMAND:arguments, COMMAND:rest and, for an option
# that takes a value, COMMAND:OPTION.
# shellcheck shell=bash

_heapsnap_offer() { # KIND_OR_WORDS START
    local how=(-W "$1")
    case $1 in
    PID) how=(-W "$(cd /proc && echo [0-9]*)") ;;
    PROGRAM)
        # Not through compgen, which would expand a name that another user has chosen.
        local name
        while IFS= read -r name; do
            [[ $name != "$2"* ]] || COMPREPLY+=("$(printf %q "$name")")
        done < <(cat /proc/[0-9]*/comm 2>/dev/null)
        return
        ;;
    FILE) how=(-f) ;;
    DIR) how=(-d) ;;
    COMMAND) how=(-c) ;;
    esac
    [[ ${how[0]} == -W ]] || compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen "${how[@]}" -- "$2")
}

_heapsnap() {
    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local command=${COMP_WORDS[1]} offer i
    COMPREPLY=()
    if [[ $command == -* ]]; then
        command=record
    elif ((COMP_CWORD == 1)); then
        command=help
    fi

    for ((i = 1; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        ((i == COMP_CWORD - 1)) && offer=$(_heapsnap_table "$command:rest") || offer=FILE
        _heapsnap_offer "$offer" "$current"
        return
    done

    # bash makes three words of --option=value.
    if [[ $current == = ]]; then
        current=
    elif [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    if [[ $previous == -* ]] && offer=$(_heapsnap_table "$command:$previous"); then
        _heapsnap_offer "$offer" "$current"
    elif [[ $current != -* ]] && offer=$(_heapsnap_table "$command:arguments") && [[ $offer ]]; then
        _heapsnap_offer "$offer" "$current"
    else
        _heapsnap_offer "$(_heapsnap_table "$command:options")" "$current"
    fi
}

complete -F _heapsnap heapsnap
