// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Reports what the dynamic loader maps and unmaps, in order with the allocations. Reading
// /proc/PID/maps later would miss a library that has already gone, or find another in its place.
#pragma once

#include "collect.h"

#define LOADER_CONSISTENT 0
#define LOADER_ADDING 1

// The public parts of struct r_debug and struct link_map, as in <link.h>.
struct loader_debug {
    __u64 version, first_object, breakpoint;
    __u32 state;
};

struct loader_object {
    __u64 bias, name, dynamic, next;
};

/** Global, so that it is verified only once. */
__noinline int deliver_load(__u64 bias, __u64 name_addr, __u64 dynamic_addr)
{
    struct load_event *event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
    if (!event) {
        COUNT(lost_loads, 1);
        return 0;
    }
    event->head = event_head(EVENT_LOAD, bias);
    event->dynamic_addr = dynamic_addr;
    bpf_probe_read_user_str(event->name, sizeof(event->name), (const void *)name_addr);
    bpf_probe_read_user(event->header, sizeof(event->header), (const void *)bias);

    // The sooner heapsnap opens the file, the likelier it is still there.
    bpf_ringbuf_submit(event, BPF_RB_FORCE_WAKEUP);
    return 0;
}

// The loader calls its breakpoint before and after each change, under a lock.
SHARED_INLINE void follow_loader(void)
{
    struct loader_debug debug;
    struct objects_event *list = NULL;
    if (bpf_probe_read_user(&debug, sizeof(debug), (const void *)state.loader_debug_addr) == 0)
        list = bpf_ringbuf_reserve(&events, sizeof(*list), 0);
    if (!list) {
        COUNT(lost_loads, 1);
        return;
    }

    // New objects go at the end. Some loaders have added the first before they say so.
    __u64 first_new = debug.state == LOADER_CONSISTENT ? state.objects_before - 1 : MAX_OBJECTS;
    __u64 next = debug.first_object, count = 0;
    for (; next && count < MAX_OBJECTS; count++) {
        struct loader_object object;
        bpf_probe_read_user(&object, sizeof(object), (const void *)next);
        list->dynamic_addrs[count] = object.dynamic;
        if (count >= first_new)
            deliver_load(object.bias, object.name, object.dynamic);
        next = object.next;
    }
    state.objects_before = debug.state == LOADER_ADDING ? count : 0;
    list->head = event_head(EVENT_OBJECTS, count);
    bpf_ringbuf_submit(list, wakeup_flag(sizeof(*list)));
}
