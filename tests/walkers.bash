# Checks of an allocator's walk against what tests/targets/shuffler.c has counted.
# shellcheck shell=bash disable=SC2154

SEED=${SEED:-1}

# Makes start_target use an allocator.
use_allocator() { # NAME
    case $1 in
    jemalloc) PRELOAD=$JEMALLOC ;;
    tcmalloc) PRELOAD=$(cc -print-file-name=libtcmalloc_minimal.so.4) ;;
    mimalloc) PRELOAD=$(cc -print-file-name=libmimalloc.so.2) ;;
    *) PRELOAD= ;;
    esac
    allocator=$1
}

# Prints the path of a target for that allocator.
built() { # NAME [FLAG...]
    local path=$BATS_SUITE_TMPDIR/$1-musl${2:-}${3:-}
    if [[ $allocator != musl ]]; then
        target_path "$1"
        return
    fi
    [[ -e $path ]] || { TARGET_GLIBC='' CC=musl-gcc build "$1.c" on-musl "${@:2}" && mv on-musl "$path"; }
    echo "$path"
}

start_stripped() { # NAME [ARGUMENT...]
    rm -f stripped
    strip -o stripped "$(built "$1")"
    start_target ./stripped "${@:2}"
}

assert_shuffle_is_found() { # ALLOCATOR [ARGUMENT...]
    find_leaks "${@:2}"
    assert_equal "$(leaks_value '[.allocator, .lost.blocks, .indirectly_lost.blocks] | join(" ")')" "$1 $lost 0"
    local held_blocks held_bytes
    read -r held_blocks held_bytes <<<"$(leaks_value '.holders[] | select(.name | startswith("table")) | "\(.blocks) \(.bytes)"')"
    assert_equal "$held_blocks" "$blocks"
    # mimalloc does not count what it skips to align a block.
    if [[ $1 == mimalloc ]]; then
        assert_near "$held_bytes" $((bytes + bytes / 30)) $((bytes / 30))
    else
        assert_equal "$held_bytes" "$bytes"
    fi
}

# The target has been started. libc has a few blocks of its own.
check_shuffle() { # ALLOCATOR
    read -r blocks bytes lost <<<"$(ask_target shuffle "$SEED")"
    assert_shuffle_is_found "$1"
    assert_equal "$(<heapsnap.err)" ""
    assert_near "$(leaks_value .in_use.blocks)" $((blocks + lost + 20)) 20
}

# No more may be lost than is. Less may be only if heapsnap says how many are in doubt, or that a
# part was being changed; or by the few that a running thread's leftovers may point at.
check_churn() { # ALLOCATOR
    ask_target churn 3
    for _ in $(seq "${SNAPSHOTS:-4}"); do
        find_leaks
        assert_equal "$(leaks_value .allocator)" "$1"
        local doubted found
        doubted=$(sed -n 's/.* leaves \([0-9,]*\) blocks\? in doubt.*/\1/p' heapsnap.err | tr -d ,)
        found=$(leaks_value '.lost.blocks + .indirectly_lost.blocks')
        ! grep -q 'was being changed' heapsnap.err || doubted=$lost
        ((found <= lost && found + ${doubted:-0} + 5 >= lost)) ||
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

# The target has been started, and would keep its free pages for long.
check_promise() { # CALL
    local before promised
    ask_target release 60
    take_census
    assert_match "$(census_value .verdict)" "$1.* would return about"
    promised=$(census_value '.kept.free_pages / 1048576 | round')
    before=$(target_status VmRSS)
    ask_target purge
    assert_near "$promised" $(((before - $(target_status VmRSS)) / 1024)) 3
    ((promised > 45))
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

# With a second argument, what jemalloc says is in its caches is taken off its figure.
check_thinned_redis() { # KEYS [without-caches]
    redis eval "for i = 1, $1 do redis.call('set', 'key:' .. i, string.rep('x', 100 + i % 3 * 100)) end
                for i = 1, $1 do if i % 4 > 0 then redis.call('del', 'key:' .. i) end end" 0
    wait_for redis_has_settled
    take_census
    local cached=0
    [[ -z ${2:-} ]] || cached=$(redis memory malloc-stats | awk '$1 == "tcache_bytes:" || $1 == "tcache:" { print $2; exit }')
    assert_within_percent "$(census_value .in_use.bytes)" $(($(redis_figure allocator_allocated) - cached)) 2
    assert_within_percent "$(census_value .kept.between_blocks)" "$(redis_figure allocator_frag_bytes)" 5
    assert_match "$(census_value .verdict)" 'jemalloc has not returned. No setting .* 25[.0-9]* % full'
    find_leaks
    (($(leaks_value '.lost.bytes + .indirectly_lost.bytes') < 65536))
}
