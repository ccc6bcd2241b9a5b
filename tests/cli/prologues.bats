# The gate fits the prologues that compilers make.

load ../lib

check_compiler() { # COMPILER
    local level protection
    for level in 0 1 2 3 s g; do
        for protection in none branch; do
            echo "$1 -O$level -fcf-protection=$protection"
            CC=$1 build pool.c pool "-O$level" "-fcf-protection=$protection" \
                "-f$([[ $protection == none ]] || echo no-)omit-frame-pointer"
            start_target ./pool
            start_exact_recording --engine gate --alloc pool_get:2 --alloc pool_get_filled:6 \
                --alloc pool_get_piece --free pool_put:2 --format json -o heap.json
            held=$(($(ask_target plain 20) + $(ask_target shaped 20)))
            stop_recording
            assert_equal "$(jq '.functions[] | select(.name == "main") | .cum' heap.json)" "$held"
            ask_target shaped 1
            # shellcheck disable=SC2154 # start_target sets it
            kill "$target"
            rm pool
        done
    done
}

@test "gcc at every level, with and without endbr64" {
    check_compiler gcc
}

@test "clang at every level, with and without endbr64" {
    check_compiler clang
}
