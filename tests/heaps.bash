# Checks of the heap walk against what tests/targets/arenas.c has counted.
# shellcheck shell=bash

find_leaks() { # [ARGUMENT...]
    (($#)) || set -- -p "$target"
    "$HEAPSNAP" leaks "$@" --top 0 -o leaks.json 2>heapsnap.err
}

leaks_value() { # JQ_EXPRESSION
    jq -cr "$1" leaks.json
}

# libc's own blocks, one for each thread, are held by other roots.
assert_walk_is_exact() { # [ARGUMENT...]
    local blocks bytes lost
    read -r blocks bytes lost <<<"$(ask_target count)"
    find_leaks "$@"
    assert_equal "$(<heapsnap.err)" ""
    assert_equal "$(leaks_value '.lost.blocks + .indirectly_lost.blocks')" "$lost"
    assert_equal "$(leaks_value '.holders[] | select(.name == "held") | "\(.blocks) \(.bytes)"')" "$blocks $bytes"
    assert_near "$(leaks_value .in_use.blocks)" $((blocks + lost + 4)) 4
}

check_every_state() {
    local command
    for command in 'mix 3000' 'lose 100' map 'thread 2' 'thread 0' short-thread 'lose-list 50'; do
        ask_target "$command"
    done
    assert_walk_is_exact
    for command in 'sbrk 10000' 'mix 3000' block-brk 'mix 9000' 'lose 20'; do
        ask_target "$command"
        assert_walk_is_exact
    done
}
