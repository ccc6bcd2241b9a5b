// A register that is written needs no undoing if its value at the entry was of no use, because the
// instructions will write it again. Any other must have been pushed first.
#include "arch/x86_64/undo.h"

#include <string.h>

#define MAX_STACK_BYTES 4096

// For `sub $N, %rsp`; else 0.
static uint32_t subtracted_bytes(const struct instruction *insn)
{
    int32_t bytes = 0;
    if (memcmp(insn->bytes, "\x48\x83\xec", 3) == 0)
        bytes = insn->bytes[3] <= INT8_MAX ? insn->bytes[3] : 0;
    else if (memcmp(insn->bytes, "\x48\x81\xec", 3) == 0)
        memcpy(&bytes, insn->bytes + 3, sizeof(bytes));
    return bytes > 0 && bytes <= MAX_STACK_BYTES ? (uint32_t)bytes : 0;
}

static bool add_push(struct x86_undo *undo, const struct instruction *insn)
{
    unsigned set = insn->reads & ~X86_SP;
    undo->stack_bytes += sizeof(uint64_t);
    if (!set || set & undo->written)
        return set != 0;
    if (undo->push_count == X86_MAX_PUSHES)
        return false;
    undo->pushes[undo->push_count].set = set;
    undo->pushes[undo->push_count].number =
        (insn->length - 1) * 8 + insn->bytes[insn->length - 1] % 8;
    undo->pushes[undo->push_count++].stack_bytes = undo->stack_bytes;
    undo->needed |= set;
    return true;
}

bool x86_undo_add(struct x86_undo *undo, const struct instruction *insn)
{
    if (insn->kind == INSN_PUSH)
        return add_push(undo, insn);
    if (subtracted_bytes(insn)) {
        undo->stack_bytes += subtracted_bytes(insn);
        return true;
    }

    unsigned lost = insn->writes;
    for (size_t i = 0; i < undo->push_count; i++)
        lost &= ~undo->pushes[i].set;
    undo->needed |= insn->reads & ~undo->written;
    undo->written |= insn->writes;
    return insn->is_pure && !(lost & (undo->needed | X86_CALLEE_SAVED | X86_SP | X86_OTHER));
}

// OPCODE offset(%rsp), %reg
static size_t encode_on_stack(uint8_t opcode, unsigned number, uint32_t offset, uint8_t *out)
{
    bool is_far = offset > INT8_MAX;
    out[0] = 0x48 | number >> 3 << 2;
    out[1] = opcode;
    out[2] = (is_far ? 0x84 : 0x44) | (number & 7) << 3;
    out[3] = 0x24;
    memcpy(out + 4, &offset, is_far ? 4 : 1);
    return is_far ? 8 : 5;
}

size_t x86_undo_encode(const struct x86_undo *undo, uint8_t *out)
{
    const uint8_t mov = 0x8b, lea = 0x8d, rsp = 4;
    size_t bytes = 0;
    for (size_t i = 0; i < undo->push_count; i++) {
        if (undo->pushes[i].set & undo->written)
            bytes += encode_on_stack(mov, undo->pushes[i].number,
                                     undo->stack_bytes - undo->pushes[i].stack_bytes, out + bytes);
    }
    return bytes +
           (undo->stack_bytes ? encode_on_stack(lea, rsp, undo->stack_bytes, out + bytes) : 0);
}
