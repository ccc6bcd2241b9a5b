# Stacks are whole, without frame pointers.

load ../lib
load_stack() {
    start_target stacks
    record_command "$@"
}

@test "a stack runs through a library to main and beyond" {
    load_stack library
    assert_stack '^compare < .*through_library < main < .*_start$'
    assert_equal "$(summary_note Dropped)" nothing
}

@test "a stack runs through a signal handler" {
    load_stack signal
    assert_stack '^handler < \[signal\] < until_alarm < main < .*_start$'
}

@test "a stack runs through alloca, a realigned frame and pages never touched" {
    load_stack alloca 40000
    assert_stack '^below_alloca < with_alloca < main < .*_start$'
    load_stack thread 40000
    assert_stack '^below_alloca < with_alloca < in_thread < '
    assert_equal "$(summary_note Dropped)" nothing
}

@test "a deep recursion is whole" {
    load_stack recurse 500
    assert_stack '^(recurse < ){501}main < '
}

@test "a large stack is whole, unless it is past --stack-bytes, when it is marked and counted" {
    load_stack alloca 300000
    assert_stack '^below_alloca < with_alloca < main < '

    start_exact_recording --stack-bytes 64k
    ask_target alloca 100000
    stop_recording
    assert_stack '^below_alloca < with_alloca < \[cut short\]$'
    assert_match "$(summary_note Dropped)" 'outer frames of 1 sample.*--stack-bytes 64'
}

@test "a stack runs from a signal stack on to the one that was interrupted" {
    load_stack signal-stack
    assert_stack '^handler < \[signal\] < until_alarm < main < .*_start$'
    assert_equal "$(summary_note Dropped)" nothing
}

@test "a stack runs through code that only .debug_frame describes, also from a debug file" {
    build stacks.c bare -fno-asynchronous-unwind-tables
    for _ in whole stripped; do
        start_target ./bare
        start_exact_recording --debug-dir .
        ask_target recurse 2
        stop_recording
        assert_stack '^(recurse < ){3}main < .*_start$'
        objcopy --only-keep-debug bare symbols
        strip -o stripped bare && mv stripped bare
    done
}

@test "libraries that come and go at one address keep their own names" {
    build plugin.c first.so -shared -fPIC -DNAME=in_first -DBYTES=100
    build plugin.c second.so -shared -fPIC -DNAME=in_second -DBYTES=7
    start_target plugins "$PWD/first.so" ./second.so
    record_command cycle 50
    ((answer > 50))
    assert_equal "$(pprof_flat inuse_space in_first)" 5000
    assert_equal "$(pprof_flat inuse_space in_second)" 350
    assert_stack '^in_second < plugin_run < use < main < '
}

@test "a library that is gone before it can be opened gives its name and an offset" {
    build plugin.c first.so -shared -fPIC -DNAME=in_first -DBYTES=100
    start_target plugins "$PWD/first.so"
    start_exact_recording
    kill -STOP "$recorder"
    ask_target cycle 1
    build plugin.c first.so -shared -fPIC -DNAME=an_impostor -DBYTES=100
    kill -CONT "$recorder"
    stop_recording
    assert_stack '^first.so\+0x[0-9a-f]+ < \[cut short\]$'
}
