// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Delivers a thread's registers and stack from inside the kernel: at a tick of its CPU clock, at a
// page fault, or at the end of a system call.
#pragma once

#include <asm/unistd.h>

#include "calls.h"

_Static_assert(sizeof(struct pt_regs) == TRACE_REGISTERS * sizeof(__u64), "pt_regs has changed");

SHARED_INLINE const struct pt_regs *user_regs(void)
{
    return (const struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
}

SHARED_INLINE __u64 kernel_word(const void *addr)
{
    __u64 word;
    bpf_probe_read_kernel(&word, sizeof(word), addr);
    return word;
}

SHARED_INLINE __u64 member_of_regs(const struct pt_regs *regs, __u64 offset)
{
    return kernel_word((const char *)regs + offset);
}

#define REGISTER(regs, name) member_of_regs(regs, __builtin_offsetof(struct pt_regs, name))

/** Returns 0 on success. Global, so that it is verified only once. */
__noinline long deliver_trace(__u32 kind, __u64 address, __u64 interval, __u64 rank)
{
    __u64 started_ns = bpf_ktime_get_ns(), sp = REGISTER(user_regs(), rsp);
    __u64 start = sp & -PAGE_BYTES, length = 0;
    if (kind != EVENT_UNMAPPED) {
        if (!has_room_for_stacks())
            return -1;
        __u64 thread_pointer = 0;
        if (state.thread_pointer_offset)
            thread_pointer =
                kernel_word((const char *)bpf_get_current_task() + state.thread_pointer_offset);
        length = sp - start + stack_length(thread_pointer, sp);
    }

    __u64 room = PAGE_BYTES;
    while (length > room) {
        room *= 2;
        if (room > LARGEST_ROOM)
            return -1;
    }
    struct trace_event *event = bpf_ringbuf_reserve(&events, sizeof(*event) + room, 0);
    if (!event)
        return -1;
    read_pages(event->stack, room, start, length);

    event->head = event_head(kind, address);
    event->interval = interval;
    event->rank = rank;
    event->stack_addr = start;
    event->stack_bytes = length;
    bpf_probe_read_kernel(event->regs, sizeof(event->regs), user_regs());
    bpf_get_current_comm(event->thread_name, sizeof(event->thread_name));
    bpf_ringbuf_submit(event, wakeup_flag(sizeof(*event) + room));
    count_delivery(started_ns, length);
    return 0;
}

SHARED_INLINE void trace_tick(void)
{
    __sync_fetch_and_add(&state.samples, 1);
    COUNT(stepped_traps, 1); // a timer's interrupt costs about as much
    if (deliver_trace(EVENT_TICK, 0, 0, 0) != 0)
        count_lost_alloc(0);
}

// A page counts for the stack that touched it last, so a fault first takes back an earlier one.
SHARED_INLINE void trace_fault(__u64 address)
{
    __u64 page = address & -PAGE_BYTES, interval = sampling_interval(&state.plan, state.samples);
    deliver_free(EVENT_FREE, page);
    int rank = draw_rank(PAGE_BYTES, interval);
    if (rank < 0)
        return;
    __sync_fetch_and_add(&state.samples, 1);
    if (mark_live(page, rank) != 0 || deliver_trace(EVENT_FAULT, page, interval, rank) != 0) {
        bpf_map_delete_elem(&live, &page);
        count_lost_alloc(PAGE_BYTES);
    }
}

// The tracepoints of system calls fire for every process.
SHARED_INLINE int is_target(void)
{
    struct bpf_pidns_info ids;
    return state.enabled &&
           bpf_get_ns_current_pid_tgid(state.pid_space_device, state.pid_space_inode, &ids,
                                       sizeof(ids)) == 0 &&
           ids.tgid == state.inner_pid;
}

SHARED_INLINE int may_unmap(__u64 number)
{
    return number == __NR_munmap || number == __NR_mremap || number == __NR_brk;
}

// Another thread can be given the addresses, and report that, before this call has returned.
SHARED_INLINE void trace_call_start(__u64 number)
{
    if (may_unmap(number) && is_target() && deliver_short(EVENT_UNMAPPING, 0) != 0)
        COUNT(lost_frees, 1);
}

SHARED_INLINE void trace_call_end(const struct pt_regs *regs, __s64 result)
{
    // Each of them returns 0 or an address.
    if ((result && result < (__s64)PAGE_BYTES) || !is_target())
        return;
    __u64 number = REGISTER(regs, orig_rax);
    if (number != __NR_mmap && !may_unmap(number))
        return;
    __sync_fetch_and_add(&state.samples, number != __NR_munmap);
    if (deliver_trace(number == __NR_munmap ? EVENT_UNMAPPED : EVENT_MAPPED, result, 0, 0) == 0)
        return;
    if (number != __NR_munmap)
        count_lost_alloc(number == __NR_mmap ? REGISTER(regs, rsi) : 0);
    if (number != __NR_mmap)
        COUNT(lost_frees, 1);
}
