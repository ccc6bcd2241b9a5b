#include "x86/patch.h"

#include <string.h>

static bool can_move(const struct x86_instruction *insn, bool last)
{
    switch (insn->kind) {
    case X86_PLAIN:
    case X86_PUSH:
    case X86_LANDING:
    case X86_BRANCH:
        return true;
    case X86_JUMP:
    case X86_JUMP_INDIRECT:
    case X86_CALL:
        return last;
    default:
        return false;
    }
}

// For a push, and for `sub $N, %rsp`. The gate undoes these with one instruction.
static uint8_t pushed_bytes(const struct x86_instruction *insn)
{
    static const uint8_t subtract[] = {0x48, 0x83, 0xec};
    if (memcmp(insn->bytes, subtract, sizeof(subtract)) == 0 && insn->bytes[3] <= INT8_MAX)
        return insn->bytes[3];
    return insn->kind == X86_PUSH ? sizeof(uint64_t) : 0;
}

static bool plan_at(const struct x86_function *function, uint64_t site, uint64_t limit,
                    struct x86_patch *patch)
{
    *patch = (struct x86_patch){.site = site, .end = function->addr};

    // A write across two pages could be cut in two by heapsnap's death.
    if (site % PAGE_BYTES > PAGE_BYTES - X86_JUMP_BYTES)
        return false;

    while (patch->end < site + X86_JUMP_BYTES) {
        struct x86_instruction *insn = &patch->insns[patch->insn_count++];
        if (!x86_decode(function->code, patch->end, insn))
            return false;
        memcpy(patch->original + (patch->end - function->addr), insn->bytes, insn->length);
        patch->end += insn->length;
        if (!can_move(insn, patch->end >= site + X86_JUMP_BYTES))
            return false;
    }
    patch->pushed_bytes = site != function->addr ? pushed_bytes(&patch->insns[0]) : 0;
    return patch->end <= limit;
}

struct error *x86_patch_plan(const struct x86_function *function, uint64_t limit,
                             struct x86_patch *ret)
{
    unsigned spare = (X86_ARGS(6) & ~X86_ARGS(function->arg_count)) | X86_SCRATCH;
    struct x86_instruction first;
    if (x86_decode(function->code, function->addr, &first) &&
        (pushed_bytes(&first) || (first.repeatable && !(first.writes & ~spare))) &&
        plan_at(function, function->addr + first.length, limit, ret))
        return NULL;
    if (plan_at(function, function->addr, limit, ret))
        return NULL;
    return error_new(ERR_UNSAFE, "its first instructions cannot be moved");
}

static bool encode_distance(uint64_t next_addr, uint64_t to, uint8_t *out)
{
    int64_t distance = (int64_t)(to - next_addr);
    int32_t narrow = (int32_t)distance;
    memcpy(out, &narrow, sizeof(narrow));
    return narrow == distance;
}

bool x86_encode_jump(uint64_t from, uint64_t to, uint8_t out[X86_JUMP_BYTES])
{
    out[0] = 0xe9;
    return encode_distance(from + X86_JUMP_BYTES, to, out + 1);
}

// The displacement comes last but for an immediate. Each place is tried and the result decoded.
static bool move_operand(const struct x86_instruction *insn, uint64_t addr, uint8_t *out)
{
    static const unsigned immediate_sizes[] = {0, 1, 2, 4};
    uint8_t old_distance[4];
    if (!encode_distance(insn->addr + insn->length, insn->memory_addr, old_distance))
        return false;

    for (size_t i = 0; i < ARRAY_SIZE(immediate_sizes); i++) {
        if (insn->length < immediate_sizes[i] + 4 + 2)
            break;
        size_t at = insn->length - immediate_sizes[i] - 4;
        struct x86_instruction moved;
        memcpy(out, insn->bytes, insn->length);
        if (memcmp(out + at, old_distance, 4) == 0 &&
            encode_distance(addr + insn->length, insn->memory_addr, out + at) &&
            x86_decode(&(struct x86_code){out, insn->length, addr}, addr, &moved) &&
            moved.length == insn->length && moved.memory_addr == insn->memory_addr)
            return true;
    }
    return false;
}

// The callee must return into the function, since no unwinder knows the copy. So the return address
// is pushed, from behind a jump.
static size_t move_call(const struct x86_instruction *insn, uint64_t addr, uint8_t *out)
{
    static const uint8_t push[] = {0xff, 0x35, X86_JUMP_BYTES, 0, 0, 0};
    uint64_t return_addr = insn->addr + insn->length;
    memcpy(out, push, sizeof(push));
    memcpy(out + sizeof(push) + X86_JUMP_BYTES, &return_addr, sizeof(return_addr));
    return x86_encode_jump(addr + sizeof(push), insn->target, out + sizeof(push))
               ? sizeof(push) + X86_JUMP_BYTES + sizeof(return_addr)
               : 0;
}

// Returns the length of the new instruction, or 0.
static size_t move(const struct x86_instruction *insn, uint64_t addr, uint8_t *out)
{
    if (insn->kind == X86_JUMP)
        return x86_encode_jump(addr, insn->target, out) ? X86_JUMP_BYTES : 0;
    if (insn->kind == X86_CALL)
        return move_call(insn, addr, out);
    if (insn->kind == X86_BRANCH) {
        out[0] = 0x0f;
        out[1] = 0x80 | (insn->bytes[insn->length == 2 ? 0 : 1] & 0x0f);
        return encode_distance(addr + 6, insn->target, out + 2) ? 6 : 0;
    }
    memcpy(out, insn->bytes, insn->length);
    return !insn->memory_addr || move_operand(insn, addr, out) ? insn->length : 0;
}

struct error *x86_patch_relocate(struct x86_patch *patch, uint64_t addr, uint8_t *out,
                                 size_t capacity)
{
    uint8_t code[X86_MAX_DISPLACED * X86_MAX_INSN_BYTES + X86_JUMP_BYTES];
    size_t used = 0;
    for (size_t i = 0; i < patch->insn_count; i++) {
        patch->moved_to[i] = addr + used;
        size_t length = move(&patch->insns[i], addr + used, code + used);
        if (!length)
            return error_new(ERR_UNSAFE, "its first instructions refer to something out of reach");
        used += length;
    }
    if (!x86_encode_jump(addr + used, patch->end, code + used))
        return error_new(ERR_UNSAFE, "it is out of reach");
    used += X86_JUMP_BYTES;
    if (used > capacity)
        return error_new(ERR_UNSAFE, "its first instructions are too long");
    memcpy(out, code, used);
    return NULL;
}

uint64_t x86_patch_redirect(const struct x86_patch *patch, uint64_t pc)
{
    for (size_t i = 0; pc > patch->site && i < patch->insn_count; i++) {
        if (patch->insns[i].addr == pc)
            return patch->moved_to[i];
    }
    return 0;
}
