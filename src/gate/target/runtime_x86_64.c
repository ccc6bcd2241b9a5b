// The gate's slow path. It runs in the target, without libc or vector registers. It takes no lock,
// makes no system call and calls nothing but the allocator.
//
// heapsnap may rewrite the plan, or wipe all the data, between any two instructions here.
#include "gate/layout.h"
#include "gate/target/table.h"

#define INT3 0xcc
#define RDX 2 // among the arguments

/** What a stub and enter_runtime have put on the stack. */
struct gate_call {
    __u64 args[CALL_ARGS];
    __u64 rax, r10, r11;
    __u64 rbx, r12, r13, r14, r15;
    __u64 stub_return;
    __u64 stub_index;
    __u64 rbp;
    __u64 return_addr;
};

struct draw {
    __u64 interval;
    __u64 exponential;
};

#pragma GCC visibility push(hidden)
extern const struct gate_header gate_header;
extern struct gate_data gate_data;
void gate_report(__u64 kind, __u64 address, const struct sample *sample);
bool gate_handle(struct gate_call *call);
#pragma GCC visibility pop

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_RELAXED)
#define ADD(variable, amount) __atomic_fetch_add(&(variable), amount, __ATOMIC_RELAXED)

static __u64 thread_pointer(void)
{
    __u64 pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

static void report(enum event_kind kind, __u64 address, const struct sample *sample)
{
    // The uprobe shows as a breakpoint. If it has gone, heapsnap is dead, and the gate turns off.
    if (*(const volatile __u8 *)gate_report == INT3)
        gate_report(kind, address, sample);
    else
        __atomic_store_n(&gate_data.generation, 0, __ATOMIC_RELAXED);
}

static struct gate_slot *slot_of(__u64 pointer)
{
    return &gate_data.slots[(__u32)pointer * GATE_SLOT_HASH >> (32 - GATE_SLOT_BITS)];
}

static __u64 next_random(struct gate_slot *slot)
{
    if (!LOAD(slot->draws))
        ADD(slot->draws, (ADD(gate_data.counters.streams, 1) + 1) << 44);
    return sampling_random(gate_data.seed, ADD(slot->draws, 1));
}

static struct draw draw_afresh(struct gate_slot *slot)
{
    return (struct draw){
        .interval = sampling_interval(&gate_data.plan, LOAD(gate_data.counters.samples)),
        .exponential = sampling_exponential(next_random(slot) >> 32),
    };
}

static void restart_countdown(struct gate_slot *slot)
{
    struct draw draw = draw_afresh(slot);
    slot->interval = draw.interval;
    slot->countdown = sampling_threshold(draw.exponential, draw.interval);
}

// A slot of an earlier generation is anyone's. Its countdown can be thrown away without bias,
// because the exponential distribution has no memory.
static bool own_slot(struct gate_slot *slot, __u64 tag, __u64 generation)
{
    __u64 seen = LOAD(slot->tag);
    if (seen == tag)
        return true;
    if ((seen ^ generation) >> GATE_GENERATION_SHIFT == 0 ||
        !__atomic_compare_exchange_n(&slot->tag, &seen, tag, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_RELAXED))
        return false;
    restart_countdown(slot);
    return true;
}

static bool decide(__u64 size, __u64 generation, struct draw *ret)
{
    __u64 pointer = thread_pointer();
    struct gate_slot *slot = slot_of(pointer);

    if (!own_slot(slot, pointer + generation, generation)) {
        // Without a countdown, draw for each call: slower, but the same odds.
        if (!LOAD(gate_data.counters.collided))
            ADD(gate_data.counters.collided, 1);
        *ret = draw_afresh(slot);
        return size >= sampling_threshold(ret->exponential, ret->interval);
    }

    __u64 countdown = LOAD(slot->countdown);
    if (size < countdown) {
        slot->countdown = countdown - size;
        return false;
    }
    __u64 random = next_random(slot);
    ret->interval = LOAD(slot->interval);
    ret->exponential = ret->interval ? sampling_remainder(countdown, ret->interval, random)
                                     : sampling_exponential(random >> 32);
    restart_countdown(slot);
    return true;
}

static bool remember(__u64 address, __u64 rank)
{
    if (gate_table_insert(&gate_data.table, gate_header.size, address, rank,
                          LOAD(gate_data.plan.floor_rank)))
        return true;
    ADD(gate_data.counters.table_full, 1);
    return false;
}

static void report_block(const struct gate_call *call, __u64 address, __u64 size, struct draw draw)
{
    struct sample sample = {
        .size = size,
        .interval = draw.interval,
        .rank = sampling_rank(size, draw.exponential),
        .thread_pointer = thread_pointer(),
        .regs = {call->return_addr, (__u64)(&call->return_addr + 1), call->rbp, call->rbx,
                 call->r12, call->r13, call->r14, call->r15},
    };
    ADD(gate_data.counters.samples, 1);
    if (remember(address, sample.rank))
        report(EVENT_ALLOC, address, &sample);
}

// A pool's function may return a pair.
struct returned {
    __u64 rax, rdx;
};

static struct returned call_original(const struct gate_stub *stub, const __u64 *args)
{
    typedef struct returned function(__u64, __u64, __u64, __u64, __u64, __u64);
    function *original = (function *)((__u64)&gate_header + stub->resume_offset);
    return original(args[0], args[1], args[2], args[3], args[4], args[5]);
}

/** Returns false to let the function run, or true with its result in call->rax. */
bool gate_handle(struct gate_call *call)
{
    const struct gate_stub *stub = &gate_header.stubs[call->stub_index];
    struct call_shape shape = stub->shape;
    __u64 generation = LOAD(gate_data.generation), old_block = call->args[0], old_rank = 0;
    if (!generation)
        return false;
    if (shape.kind == CALL_FREE)
        old_block = call_arg(call->args, shape.size_arg);

    // The block leaves the table first: once the allocator has it, another thread may get it.
    bool was_sampled = (shape.kind == CALL_FREE || call_replaces_block(shape)) &&
                       gate_table_remove(&gate_data.table, gate_header.size, old_block, &old_rank);
    if (was_sampled)
        report(shape.kind == CALL_FREE ? EVENT_FREE : EVENT_DETACH, old_block, NULL);
    if (shape.kind == CALL_FREE)
        return false;

    // Other kinds are called from here even when not sampled: heapsnap knows the sample of an
    // inner call by this frame above it, and drops it.
    struct draw draw;
    __u64 size = call_size(shape, call->args);
    bool sampled = decide(size, generation, &draw);
    if (!sampled && (shape.kind == CALL_MALLOC || shape.kind == CALL_NEW))
        return false;

    // No exception may cross this frame, so malloc stands in for new. If it fails, new runs after
    // all, to call the handler or throw.
    if (shape.kind == CALL_NEW)
        stub = &gate_header.stubs[0];
    struct returned returned = call_original(stub, call->args);
    __u64 result = returned.rax;
    if (shape.kind == CALL_NEW && !result)
        return false;
    call->rax = result;
    if (shape.kind == CALL_POOL) {
        call->args[RDX] = returned.rdx;
        if (gate_table_remove(&gate_data.table, gate_header.size, result, &old_rank))
            report(EVENT_FREE, result, NULL);
    }

    if (was_sampled && call_kept_block(shape, size, result) && remember(old_block, old_rank))
        report(EVENT_RESTORE, old_block, NULL);

    __u64 block = sampled ? call_block(shape, call->args[0], size, result) : 0;
    if (block && shape.kind == CALL_ALLOC_OUT)
        block = *(const __u64 *)block;
    if (block)
        report_block(call, block, size, draw);
    return true;
}
