// backtracer PID
// Prints the addresses on the stack of a process's main thread, as libunwind-ptrace finds them.
#include <libunwind-ptrace.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "target.h"

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    pid_t pid = (pid_t)strtol(argv[1], NULL, 10);
    REQUIRE(ptrace(PTRACE_SEIZE, pid, NULL, NULL) == 0);
    REQUIRE(ptrace(PTRACE_INTERRUPT, pid, NULL, NULL) == 0 && waitpid(pid, NULL, __WALL) == pid);

    unw_cursor_t cursor;
    REQUIRE(unw_init_remote(&cursor, unw_create_addr_space(&_UPT_accessors, 0), _UPT_create(pid)) ==
            0);
    unw_word_t pc, is_return = 0;
    do {
        unw_get_reg(&cursor, UNW_REG_IP, &pc);
        reply("0x%lx", pc - is_return);
        is_return = 1;
    } while (unw_step(&cursor) > 0);
    return ptrace(PTRACE_DETACH, pid, NULL, NULL) != 0;
}
