# What the tests of reports share.
# shellcheck shell=bash disable=SC2154

synth() { # KIND PATH [NUMBER...]
    node "$TESTS/reports/synth.js" "$@"
}

report() {
    "$HEAPSNAP" report "$@"
}

query() { # JQ_FILTER REPORT_ARGUMENT...
    report --format json "${@:2}" | jq -r "$1"
}

figure() { # flat|cum FUNCTION REPORT_ARGUMENT...
    query "[.functions[] | select(.name == \"$2\") | .$1] | add // 0" "${@:3}"
}

browse() { # GROUP
    node "$TESTS/reports/scenarios.js" "$@"
}

# Debian's, which has openpyxl. The script is on standard input.
python() {
    /usr/bin/python3 - "$@"
}

# Every function's flat and cum, and the total, are those of go tool pprof.
assert_same_as_pprof() { # METRIC FILE... [--base FILE]
    local metric=$1 files=("${@:2}") flags=() ours theirs unit=B
    if [[ $* == *--base* ]]; then
        flags=(-base "${files[-1]}")
        files=("${files[@]:0:${#files[@]}-2}")
    fi
    [[ $metric != cpu ]] || unit=ns
    theirs=$(go tool pprof -top -unit=$unit -nodefraction=0 -sample_index="$metric" "${flags[@]}" \
        "${files[@]}" 2>pprof.err)
    ours=$(query '.functions[] | "\(.flat) \(.cum) \(.name)"' --metric "$metric" "${@:2}" | sort)
    [[ -n $ours ]]
    diff - <(sed -nE 's/ \((partial-)?inline\)$//
        s/^ *(-?[0-9]+)(B|ns)? +[0-9.e-]+% +[0-9.e-]+% +(-?[0-9]+)(B|ns)? +[0-9.e-]+% +/\1 \3 /p' \
        <<<"$theirs" | grep -v '^0 0 ' | sort) <<<"$ours"
    ((${#flags[@]})) ||
        assert_match "$theirs" " of $(query .total --metric "$metric" "${@:2}")($unit)? total"
}
