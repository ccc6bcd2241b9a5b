# Incidents from public bug reports, written without sight of the rules that `why` follows. Each
# size is the program's anonymous memory less its healthy cache, or else the sum of its memfds.
# A case fails if its answer is wrong.

load ../lib
load ../incidents

WATCH=6

# Builds a program in reported/, and starts it under the allocator in $PRELOAD.
start_reported() { # SOURCE [FLAG...]
    local program=./${1%.*}
    if [[ $1 == *.rs ]]; then
        rustc -O --edition 2021 "$TESTS/incidents/reported/$1" -o "$program" "${@:2}"
    else
        build "../incidents/reported/$1" "$program" "${@:2}"
    fi
    background env LD_PRELOAD="${PRELOAD:-}" "$program" >said
    wait_for test -s said
    target=$(<said)
}

@test "what getaddrinfo returns is lost on a timeout, without debug information" {
    start_reported redial.c -g0
    judge lost 87 dial_device
}

@test "lines that do not parse are lost, stripped and under jemalloc" {
    PRELOAD=$JEMALLOC start_reported unparsed.c -s
    judge lost 97 '?'
}

@test "sessions own themselves, in a static program" {
    start_reported self_owned.cc -static
    judge lost 101 open_session
}

@test "unanswered requests stay in a Rust map" {
    start_reported unanswered.rs -g
    judge held 113 unanswered::send_request
}

@test "a Rust channel backs up, without debug information and under jemalloc" {
    PRELOAD=$JEMALLOC start_reported backlog.rs
    judge held 108 backlog::decode_update
}

@test "pooled strings keep their capacity, under jemalloc" {
    PRELOAD=$JEMALLOC start_reported roomy_pool.cc
    judge held 95 read_frame
}

@test "C11 threads end and are never joined" {
    start_reported unjoined.c
    judge stacks 85 start_tone
}

@test "memfds stay open, in a program that is not optimised" {
    start_reported thumbnails.cc -O0
    judge descriptors 98 capture_window
}

@test "munmap leaves the tails of mappings, in a static program without debug information" {
    start_reported short_unmap.c -static -g0
    judge mappings 100 read_body
}

@test "the arena of each worker stays at its peak" {
    start_reported arena_peaks.cc
    judge fragmentation 93 -
}
