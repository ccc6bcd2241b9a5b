#include "unit.h"

#include <errno.h>
#include <linux/audit.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process/seccomp.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define DENY BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define FIRST_RANDOM 5
#define LENGTH 24

static struct sock_filter random_instruction(size_t left)
{
    static const uint16_t sums[] = {BPF_ADD, BPF_SUB, BPF_MUL, BPF_AND, BPF_OR, BPF_XOR};
    static const uint16_t jumps[] = {BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET};
    uint16_t source = random_below(2) ? BPF_X : BPF_K;
    uint32_t small = (uint32_t)random_below(8);
    switch (random_below(8)) {
    case 0:
        return (struct sock_filter){BPF_LD | BPF_W | BPF_ABS, 0, 0, 16 + 4 * small};
    case 1:
        return (struct sock_filter){BPF_MISC | (source ? BPF_TAX : BPF_TXA), 0, 0, 0};
    case 2:
        return (struct sock_filter){source ? BPF_ST : BPF_LDX | BPF_MEM, 0, 0, 0};
    case 3:
        return (struct sock_filter){BPF_ALU | (source ? BPF_LSH : BPF_RSH), 0, 0, small};
    case 4:
    case 5:
        return (struct sock_filter){BPF_ALU | sums[random_below(6)] | source, 0, 0, small};
    default:
        return (struct sock_filter){BPF_JMP | jumps[random_below(4)] | source,
                                    (uint8_t)random_below(left), (uint8_t)random_below(left),
                                    small};
    }
}

static bool kernel_allows(const struct sock_fprog *filter, const __u64 *args)
{
    pid_t child = fork();
    if (child == 0) {
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, filter))
            _exit(2);
        _exit(syscall(SYS_getppid, args[0], args[1], args[2], args[3]) > 0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) < 2);
    return WEXITSTATUS(status);
}

TEST(the_interpreter_agrees_with_the_kernel)
{
    int allowed = 0;
    for (int i = 0; i < 400; i++) {
        struct sock_filter code[LENGTH] = {
            LOAD(nr),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 1, 0),
            ALLOW,
            LOAD(args[0]),
            BPF_STMT(BPF_ST, 0),
            [LENGTH - 3] = BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 2, 1, 0),
            DENY,
            ALLOW,
        };
        for (size_t at = FIRST_RANDOM; at < LENGTH - 3; at++)
            code[at] = random_instruction(LENGTH - 1 - at);

        struct sock_fprog filter = {LENGTH, code};
        struct seccomp_data call = {.nr = SYS_getppid, .arch = AUDIT_ARCH_X86_64};
        for (size_t arg = 0; arg < 4; arg++)
            call.args[arg] = random_word() & 0x700000007;
        bool allows = seccomp_allows(&filter, &call, 0);
        assert_int_equal(allows, kernel_allows(&filter, call.args));
        allowed += allows;
    }
    assert_in_range(allowed, 50, 350);
}

TEST(a_filter_that_reads_an_unknown_argument_forbids)
{
    struct sock_filter code[] = {LOAD(args[1]), ALLOW};
    struct sock_fprog filter = {ARRAY_SIZE(code), code};
    assert_true(seccomp_allows(&filter, &(struct seccomp_data){0}, 1 << 0));
    assert_false(seccomp_allows(&filter, &(struct seccomp_data){0}, 1 << 1));
}

RUN_TESTS(CASE(the_interpreter_agrees_with_the_kernel),
          CASE(a_filter_that_reads_an_unknown_argument_forbids))
