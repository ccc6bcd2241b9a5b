# Cores, and snapshots that are held open.
# shellcheck shell=bash

# Prints what gdb makes of some expressions in the file "core", one a line.
core_values() { # EXPRESSION...
    local commands=() expression
    for expression; do
        commands+=(-ex "output $expression" -ex 'echo \n')
    done
    gdb -q -nx -batch -ex 'set print address off' -ex 'set print null-stop' -ex 'echo ===\n' \
        "${commands[@]}" "$(readlink "/proc/$target/exe")" core 2>&1 | sed '1,/^===$/d'
}

gcore() {
    "$HEAPSNAP" gcore "$target" -o core "$@"
}

gdb_gcore() { # FILE
    (ulimit -f 1000000 && gdb -q -nx -batch -p "$target" -ex "gcore $1" >gdb.out 2>&1)
}

# Whether it could not read some mapping. Nothing can read the vsyscall page, which holds no data.
gdb_missed_memory() {
    grep 'Memory read failed' gdb.out | grep -qv ' at 0xffffffffff600000'
}

# Has the target abort, and leaves the kernel's core in FILE. Where cores go to a handler or to
# another folder, that setting is changed for the moment.
kernel_core() { # FILE
    local setting=/proc/sys/kernel/core_pattern before
    before=$(<$setting)
    [[ $before == core ]] || echo core >$setting
    prlimit --pid "$target" --core=unlimited
    kill -ABRT "$target"
    wait "$target" || true
    [[ $before == core ]] || echo "$before" >$setting
    mv "$(find . -maxdepth 1 \( -name core -o -name "core.$target" \) -print -quit)" "$1"
}

children_of_target() {
    cat "/proc/$target"/task/*/children
}

# Starts a gcore whose output nothing reads until finish_gcore, and waits until it is writing.
hold_gcore() {
    ask_target grow "${GROW_MIB:-4}"
    mkfifo held
    background "$HEAPSNAP" gcore "$target" -o held "$@" >heapsnap.out 2>heapsnap.err
    recorder=$!
    exec {held}<held
    head -c 4 <&"$held" >core
}

finish_gcore() { # [EXPECTED STATUS]
    cat <&"$held" >>core
    wait_for_recorder "$@"
}

# Prints the count of a string, or of a pattern, in the JSON on standard input.
count_of() { # TABLE TEXT [KEY]
    jq --arg text "$2" "[.$1[] | select(.string == \$text) | .${3:-count}] | add // 0"
}

# Puts the target in a new memory cgroup, $cgroup, with this limit, until the test ends.
limit_memory() { # MIB
    local root file=memory.limit_in_bytes own
    root=$(findmnt -n -t cgroup -O memory -o TARGET)
    if [[ $root ]]; then
        own=$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)
        [[ ! -d $root$own ]] || root=$root$own
    else
        root=$(findmnt -n -f -t cgroup2 -o TARGET) file=memory.max
    fi
    cgroup=$root/heapsnap-test.$target
    mkdir "$cgroup"
    cleanups+=("rmdir $cgroup")
    echo $(($1 << 20)) >"$cgroup/$file"
    echo "$target" >"$cgroup/cgroup.procs"
}
