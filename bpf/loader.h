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

SHARED_INLINE void deliver_load(__u64 bias, __u64 name_addr, __u64 dynamic_addr)
{
    struct load_event *event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
    if (!event) {
        COUNT(lost_loads, 1);
        return;
    }
    event->head = event_head(EVENT_LOAD, bias);
    event->dynamic_addr = dynamic_addr;
    bpf_probe_read_user_str(event->name, sizeof(event->name), (const void *)name_addr);
    bpf_probe_read_user(event->header, sizeof(event->header), (const void *)bias);

    // The sooner heapsnap opens the file, the likelier it is still there.
    bpf_ringbuf_submit(event, BPF_RB_FORCE_WAKEUP);
}

// Returns the next object. Global, or kernels such as 6.1 would verify it once for each turn of the
// loop, and give up.
__noinline long list_object(__u64 addr, __u64 index, __u64 first_new)
{
    struct loader_object object;
    bpf_probe_read_user(&object, sizeof(object), (const void *)addr);
    state.objects.dynamic_addrs[index % MAX_OBJECTS] = object.dynamic;
    state.objects.head.address = index + 1;
    if (index >= first_new)
        deliver_load(object.bias, object.name, object.dynamic);
    return (long)object.next;
}

/** Global, so that it is verified only once. */
__noinline int deliver_objects(__u32 loader_state)
{
    __u64 count = state.objects.head.address;
    state.objects_before = loader_state == LOADER_ADDING ? count : 0;
    state.objects.head = event_head(EVENT_OBJECTS, count);
    if (bpf_ringbuf_output(&events, &state.objects, sizeof(state.objects),
                           wakeup_flag(sizeof(state.objects))) != 0)
        COUNT(lost_loads, 1);
    return 0;
}

// The loader calls its breakpoint before and after each change, under a lock.
SHARED_INLINE void follow_loader(void)
{
    struct loader_debug debug;
    if (bpf_probe_read_user(&debug, sizeof(debug), (const void *)state.loader_debug_addr) != 0) {
        COUNT(lost_loads, 1);
        return;
    }

    // New objects go at the end. Some loaders have added the first before they say so.
    __u64 first_new = debug.state == LOADER_CONSISTENT ? state.objects_before - 1 : MAX_OBJECTS;
    state.objects.head.address = 0;
    for (__u64 next = debug.first_object, index = 0; next && index < MAX_OBJECTS; index++)
        next = list_object(next, index, first_new);
    deliver_objects(debug.state);
}
