# Stacks are whole, without frame pointers.

load ../lib
load_stack() {
    start_target stacks
    record_command "$@"
}

@test "a stack runs through a library to main and beyond" {
    load_stack library
    assert_stack '^compare < .*through_library < main < .*_start$'
    assert_equal "$(summary_note Lost)" nothing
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
    assert_equal "$(summary_note Lost)" nothing
}

@test "a deep recursion is whole" {
    load_stack recurse 500
    assert_stack '^(recurse < ){501}main < '
}

@test "a stack past --stack-bytes is marked and counted, and a larger limit mends it" {
    load_stack alloca 100000
    assert_stack '^below_alloca < with_alloca < \[cut short\]$'
    assert_match "$(summary_note Lost)" 'outer frames of 1 sample.*--stack-bytes 64'

    start_exact_recording --stack-bytes 256k
    ask_target alloca 100000
    stop_recording
    assert_stack '^below_alloca < with_alloca < main < '
}

@test "a stack that ends on a signal stack is marked and counted" {
    load_stack signal-stack
    assert_stack '^handler < \[signal\] < until_alarm < \[cut short\]$'
    assert_match "$(summary_note Lost)" 'on a signal stack'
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
