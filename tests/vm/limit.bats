# What takes cgroup v2, which the guest has.

load ../lib
load ../cores
load ../incidents

@test "a daemon at 90 % of its limit under memory.oom.group gets its answer, and never stands still" {
    while read -r way kind; do
        rm -f go said
        start_limited_grower 200 "$way" 180 5
        assert_equal "$(<"$cgroup/memory.oom.group")" 1
        ask_why -p "$target" --duration 10
        assert_equal "$(score "$kind" 180 "$way")" right
        assert_equal "$(grep oom_kill\  "$cgroup/memory.events") $(<said)" "oom_kill 0 $target"
        kill "$target"
    done <<'END'
lose lost
hold held
END
}
