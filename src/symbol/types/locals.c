#include "symbol/types/locals.h"

#include <dwarf.h>

#include "symbol/types/catalog.h"

#define MAX_DEPTH 64

static const Dwarf_Op *only_operation(Dwarf_Die *die, unsigned name, uint64_t addr)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *ops;
    size_t count;
    return dwarf_attr(die, name, &attribute) &&
                   dwarf_getlocation_addr(&attribute, addr, &ops, &count, 1) == 1 && count == 1
               ? ops
               : NULL;
}

static bool locate(const Dwarf_Op *op, struct local *local)
{
    if (op && op->atom == DW_OP_call_frame_cfa) {
        local->base = LOCAL_CFA;
    } else if (op && op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31) {
        local->base = op->atom - DW_OP_reg0;
        local->is_value = true;
    } else if (op && op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
        local->base = op->atom - DW_OP_breg0;
        local->offset = op->number;
    } else {
        return false;
    }
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static void add_scope(Dwarf_Die *scope, const char *function, const Dwarf_Op *frame_base,
                      uint64_t addr, int depth, local_list *locals)
{
    DIE_FOREACH (die, scope) {
        int tag = dwarf_tag(&die);
        if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
            depth < MAX_DEPTH && dwarf_haspc(&die, addr) > 0)
            add_scope(&die, dwarf_diename(&die) ?: function, frame_base, addr, depth + 1, locals);
        if (tag != DW_TAG_variable && tag != DW_TAG_formal_parameter)
            continue;
        struct local local = {die, function, .is_parameter = tag == DW_TAG_formal_parameter};
        const Dwarf_Op *op = only_operation(&die, DW_AT_location, addr);
        if (op && op->atom == DW_OP_fbreg && locate(frame_base, &local)) {
            local.offset += op->number;
            local.is_value = false;
            VEC_PUSH(locals, local);
        } else if (locate(op, &local)) {
            VEC_PUSH(locals, local);
        }
    }
}

void locals_find(struct lines *lines, uint64_t addr, local_list *locals)
{
    Dwarf_Die function;
    if (lines_find_function(lines, addr, &function))
        add_scope(&function, dwarf_diename(&function),
                  only_operation(&function, DW_AT_frame_base, addr), addr, 0, locals);
}
