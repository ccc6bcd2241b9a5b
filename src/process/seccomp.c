#include "process/seccomp.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/ptrace.h>

struct machine {
    uint32_t a, x;
    uint32_t memory[BPF_MEMWORDS];
};

struct error *seccomp_read(pid_t tid, seccomp_filters *filters)
{
    for (long index = 0;; index++) {
        struct sock_filter *code = xcalloc(BPF_MAXINSNS, sizeof(*code));
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, code);
        int errnum = errno;
        if (length > 0) {
            VEC_PUSH(filters, {.len = (unsigned short)length, .filter = code});
            continue;
        }
        free(code);
        if (index > 0 && errnum == ENOENT)
            return NULL;
        return error_new(ERR_UNSAFE, "it runs under seccomp, and its filter cannot be read (%s)",
                         strerror(errnum));
    }
}

void seccomp_free(seccomp_filters *filters)
{
    VEC_FOREACH (filter, filters)
        free(filter->filter);
    free(filters->items);
}

static bool load(const struct machine *machine, const struct sock_filter *insn,
                 const struct seccomp_data *call, unsigned unknown_args, uint32_t *ret)
{
    const size_t first_arg = offsetof(struct seccomp_data, args);
    switch (BPF_MODE(insn->code)) {
    case BPF_IMM:
        *ret = insn->k;
        return true;
    case BPF_LEN:
        *ret = sizeof(*call);
        return true;
    case BPF_MEM:
        *ret = machine->memory[insn->k % BPF_MEMWORDS];
        return true;
    case BPF_ABS:
        if (insn->k > sizeof(*call) - 4 ||
            (insn->k >= first_arg && unknown_args >> (insn->k - first_arg) / 8 & 1))
            return false;
        memcpy(ret, (const char *)call + insn->k, 4);
        return true;
    default:
        return false;
    }
}

static bool calculate(unsigned operation, uint32_t *a, uint32_t operand)
{
    switch (operation) {
    case BPF_ADD:
        *a += operand;
        return true;
    case BPF_SUB:
        *a -= operand;
        return true;
    case BPF_MUL:
        *a *= operand;
        return true;
    case BPF_DIV:
        *a /= operand ? operand : 1;
        return operand != 0;
    case BPF_AND:
        *a &= operand;
        return true;
    case BPF_OR:
        *a |= operand;
        return true;
    case BPF_XOR:
        *a ^= operand;
        return true;
    case BPF_LSH:
        *a <<= operand % 32;
        return true;
    case BPF_RSH:
        *a >>= operand % 32;
        return true;
    case BPF_NEG:
        *a = -*a;
        return true;
    default:
        return false;
    }
}

static uint32_t jump_distance(const struct sock_filter *insn, uint32_t a, uint32_t operand)
{
    switch (BPF_OP(insn->code)) {
    case BPF_JA:
        return insn->k;
    case BPF_JEQ:
        return a == operand ? insn->jt : insn->jf;
    case BPF_JGT:
        return a > operand ? insn->jt : insn->jf;
    case BPF_JGE:
        return a >= operand ? insn->jt : insn->jf;
    case BPF_JSET:
        return a & operand ? insn->jt : insn->jf;
    default:
        return UINT32_MAX;
    }
}

bool seccomp_allows(const struct sock_fprog *filter, const struct seccomp_data *call,
                    unsigned unknown_args)
{
    struct machine machine = {0};
    bool sound = true;

    for (size_t pc = 0; sound && pc < filter->len; pc++) {
        const struct sock_filter *insn = &filter->filter[pc];
        uint32_t operand = BPF_SRC(insn->code) == BPF_X ? machine.x : insn->k;
        switch (BPF_CLASS(insn->code)) {
        case BPF_LD:
            sound = load(&machine, insn, call, unknown_args, &machine.a);
            break;
        case BPF_LDX:
            sound = load(&machine, insn, call, unknown_args, &machine.x);
            break;
        case BPF_ST:
            machine.memory[insn->k % BPF_MEMWORDS] = machine.a;
            break;
        case BPF_STX:
            machine.memory[insn->k % BPF_MEMWORDS] = machine.x;
            break;
        case BPF_ALU:
            sound = calculate(BPF_OP(insn->code), &machine.a, operand);
            break;
        case BPF_JMP:
            pc += jump_distance(insn, machine.a, operand);
            break;
        case BPF_MISC:
            if (BPF_MISCOP(insn->code) == BPF_TAX)
                machine.x = machine.a;
            else
                machine.a = machine.x;
            break;
        default: {
            uint32_t result = BPF_RVAL(insn->code) == BPF_A ? machine.a : insn->k;
            uint32_t action = result & SECCOMP_RET_ACTION_FULL;
            return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
        }
        }
    }
    return false;
}
