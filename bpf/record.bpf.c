// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The programs that heapsnap attaches to uprobes. The kernel runs each for one process only.

#include "calls.h"
#include "collect.h"
#include "loader.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/** On the gate's NOP, which it reaches with the kind, the block and a struct sample. */
SEC("uprobe")
int on_gate(struct pt_regs *regs)
{
    if (!state.enabled)
        return no_return_probe();
    COUNT(emulated_traps, 1);

    __u32 kind = regs->rdi;
    __u64 address = regs->rsi;
    struct sample sample;
    if (kind == EVENT_FREE || kind == EVENT_DETACH)
        deliver_free(kind, address);
    else if (kind == EVENT_RESTORE)
        deliver_restore(address);
    else if (bpf_probe_read_user(&sample, sizeof(sample), (const void *)regs->rdx) == 0)
        deliver_alloc(address, &sample);
    else
        count_lost_alloc(0);
    return no_return_probe();
}

/** On the allocator's entry points, and on their returns. */
SEC("uprobe")
int on_call(struct pt_regs *regs)
{
    __u64 index = bpf_get_attach_cookie(regs);
    if (!state.enabled || index >= MAX_SITES)
        return no_return_probe();

    // In a return probe the instruction pointer is already the caller's.
    const struct site *site = &state.sites[index];
    int returned = regs->rip != site->addr;
    if (returned)
        COUNT(return_traps, 1);
    else if (site->stepped)
        COUNT(stepped_traps, 1);
    else
        COUNT(emulated_traps, 1);

    if (returned || site->is_exit)
        end_call(regs, returned ? regs->rsp - 8 : regs->rsp);
    else if (begin_call(regs, site->shape))
        return 0;
    return no_return_probe();
}

/** On the function that the dynamic loader calls for debuggers. */
SEC("uprobe")
int on_loader(struct pt_regs *regs __attribute__((unused)))
{
    follow_loader();
    return no_return_probe();
}

/** On heapsnap's own code, to time a trap. A cookie of 1 asks for a return probe. */
SEC("uprobe")
int on_calibration(struct pt_regs *regs)
{
    return bpf_get_attach_cookie(regs) ? 0 : no_return_probe();
}
