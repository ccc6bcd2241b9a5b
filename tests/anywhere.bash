# What must work wherever the target `arenas` is, and whatever its condition.
# shellcheck shell=bash disable=SC2154

check_every_command() { # [RECORDING FLAG...]
    start_exact_recording --leaks "$@"
    ask_target lose 100
    stop_recording
    assert_match "$(<heapsnap.out)" 'Largest leak: #1, lose \(arenas.c.*20,000 bytes.* main '
    "$HEAPSNAP" leaks -p "$target" --format json >leaks.json
    assert_equal "$(jq '[.groups[] | select(tostring | test("forgotten item")) | .blocks] | add' leaks.json)" 100
    assert_match "$("$HEAPSNAP" threads -p "$target")" ' serve .* main '
    gcore
    assert_equal "$("$HEAPSNAP" strings core --top 0 --format json | jq 'any(.patterns[]; .string == "forgotten item N" and .count >= 100)')" true
    (($("$HEAPSNAP" census core --format json | jq .in_use.blocks) >= 100))
    assert_target_healthy
}

start_in_condition() { # CONDITION
    local library=$BATS_SUITE_TMPDIR/conditions.so
    [[ -e $library ]] || build conditions.c "$library" -shared -fPIC
    CONDITION=$1 PRELOAD=$library start_target arenas
}
