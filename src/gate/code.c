#include "gate/code.h"

#include <string.h>

#include "base/embed.h"

EMBED(gate_template, "generated/gate.bin");

struct stub_range {
    unsigned next, end;
};

struct error *gate_code_build(gate_entries *entries, struct gate_region region,
                              union gate_code *ret)
{
    memset(ret->bytes, X86_INT3, sizeof(ret->bytes));
    memcpy(ret->bytes, gate_template, (size_t)(gate_template_end - gate_template));
    ret->header.size = region.size;

    struct stub_range countdown = {0, GATE_COUNTDOWN_STUBS};
    struct stub_range filter = {countdown.end, countdown.end + GATE_FILTER_STUBS};
    struct stub_range through = {filter.end, GATE_STUBS};

    VEC_FOREACH (entry, entries) {
        unsigned kind = entry->shape.kind;
        struct stub_range *range = kind == CALL_MALLOC || kind == CALL_NEW       ? &countdown
                                   : kind == CALL_FREE && !entry->shape.size_arg ? &filter
                                                                                 : &through;
        if (range->next == range->end)
            return error_new(ERR_UNSAFE, "its allocator has too many entry points");
        struct gate_stub *stub = &ret->header.stubs[range->next++];
        stub->shape = entry->shape;

        struct x86_patch *patch = &entry->patch;
        TRY(error_wrap(x86_patch_relocate(patch, region.addr + stub->resume_offset,
                                          ret->bytes + stub->resume_offset, GATE_RESUME_BYTES),
                       "cannot patch %s", entry->name));
        if (patch->pushed_bytes)
            ret->bytes[stub->entry_offset - 1] = patch->pushed_bytes;
        uint32_t offset = patch->pushed_bytes ? stub->after_push_offset : stub->entry_offset;
        if (!x86_encode_jump(patch->site, region.addr + offset, entry->jump))
            return error_new(ERR_UNSAFE, "cannot patch %s: it is out of reach", entry->name);
    }
    return NULL;
}
