# contrib/check-includes, which holds src/ to the table in doc/architecture.md.

load ../lib

@test "includes point down the table, and one that does not is found" {
    mkdir doc
    cp -r "$TESTS/../src" .
    cp "$TESTS/../doc/architecture.md" doc
    run -0 "$TESTS/../contrib/check-includes" .

    mkdir src/extra
    echo '#include "cli/message.h"' | tee src/base/up.c >src/extra/new.c
    echo '#include <profile/profile.h>' >src/process/beside.h
    echo '#include "../cli/message.h"' >src/heap/around.c
    run -1 "$TESTS/../contrib/check-includes" .
    assert_match "$output" 'src/base/up.c:1: base/ is not above cli/'
    assert_match "$output" 'src/process/beside.h:1: process/ is not above profile/'
    assert_match "$output" 'src/heap/around.c:1: ../cli/message.h does not start with a folder'
    assert_match "$output" 'extra/ is not in the table'
}

@test "a ring, a crowded folder and a register outside arch/ are each found" {
    mkdir doc
    cp "$TESTS/../doc/architecture.md" doc
    for fault in ring crowd register; do
        rm -rf src
        mkdir -p src/base
        echo '#include "base/b.h"' >src/base/a.c
        run -0 "$TESTS/../contrib/check-includes" .
        case $fault in
        ring) echo '#include "base/a.h"' >src/base/b.h && expected='loop.*base/a' ;;
        crowd) touch src/base/{1..24}.c && expected='src/base has 25 modules' ;;
        register) echo 'sp = regs.rsp;' >src/base/b.c && expected='b.c:1: this belongs in arch/' ;;
        esac
        run -1 "$TESTS/../contrib/check-includes" .
        assert_match "$output" "$expected"
    done
}
