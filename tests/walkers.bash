# Checks of an allocator's walk against what tests/targets/shuffler.c has counted.
# shellcheck shell=bash disable=SC2154

SEED=${SEED:-1}

assert_shuffle_is_found() { # ALLOCATOR [ARGUMENT...]
    find_leaks "${@:2}"
    assert_equal "$(leaks_value '[.allocator, .lost.blocks, .indirectly_lost.blocks] | join(" ")')" "$1 $lost 0"
    assert_equal "$(leaks_value '.holders[] | select(.name | startswith("table")) | "\(.blocks) \(.bytes)"')" "$blocks $bytes"
}

# The target has been started. libc has a few blocks of its own.
check_shuffles() { # ALLOCATOR
    local seed
    for seed in "$SEED" $((SEED + 1000)); do
        read -r blocks bytes lost <<<"$(ask_target shuffle "$seed")"
        assert_shuffle_is_found "$1"
        assert_equal "$(<heapsnap.err)" ""
        assert_near "$(leaks_value .in_use.blocks)" $((blocks + lost + 20)) 20
    done
}

# Blocks that may be lost must be owned up to.
check_churn() { # ALLOCATOR
    ask_target churn 3
    for _ in $(seq "${SNAPSHOTS:-5}"); do
        find_leaks
        assert_equal "$(leaks_value .allocator)" "$1"
        local doubted found
        doubted=$(sed -n 's/.* leaves \([0-9,]*\) blocks\? in doubt.*/\1/p' heapsnap.err | tr -d ,)
        found=$(leaks_value '.lost.blocks + .indirectly_lost.blocks')
        ((found <= lost && found + ${doubted:-0} >= lost)) ||
            fail "$found are lost and ${doubted:-none} in doubt, of $lost"
    done
}

# The target does not survive this.
check_cores() { # ALLOCATOR
    "$HEAPSNAP" gcore "$target" -o own
    gdb_gcore by-gdb
    kernel_core by-kernel
    assert_shuffle_is_found "$1" own
    gdb_missed_memory || assert_shuffle_is_found "$1" by-gdb
    assert_shuffle_is_found "$1" by-kernel
}

take_census() {
    "$HEAPSNAP" census -p "$target" -o census.json
}

census_value() { # JQ_EXPRESSION
    jq -cr "$1" census.json
}

assert_within_percent() { # VALUE EXPECTED PERCENT
    assert_near "$1" "$2" $(($2 * $3 / 100))
}

redis_figure() { # NAME
    redis info memory | sed -n "s/^$1:\([0-9]*\).*/\1/p"
}

# Its figures are taken by a timer, and its table shrinks in the background.
redis_has_settled() {
    local before
    before=$(redis_figure allocator_allocated)
    sleep 0.3
    ((($(redis_figure allocator_allocated) - before) ** 2 < 100000 ** 2))
}

check_thinned_redis() {
    redis eval "for i = 1, 1000000 do redis.call('set', 'key:' .. i, string.rep('x', 100 + i % 3 * 100)) end
                for i = 1, 1000000 do if i % 4 > 0 then redis.call('del', 'key:' .. i) end end" 0
    wait_for redis_has_settled
    take_census
    assert_within_percent "$(census_value .in_use.bytes)" "$(redis_figure allocator_allocated)" 2
    assert_within_percent "$(census_value .kept.between_blocks)" "$(redis_figure allocator_frag_bytes)" 5
    assert_match "$(census_value .verdict)" 'jemalloc has not returned. No setting .* 25[.0-9]* % full'
    find_leaks
    (($(leaks_value '.lost.bytes + .indirectly_lost.bytes') < 65536))
}
