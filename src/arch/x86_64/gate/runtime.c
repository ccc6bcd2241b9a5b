// The gate's slow path. It runs in the target, without libc or vector registers. It takes no lock,
// makes no system call and calls nothing but the allocator.
//
// heapsnap may rewrite the plan, or wipe all the data, between any two instructions here.
#include "arch/gate_layout.h"
#include "arch/machine.h"
#include "arch/x86_64/gate/table.h"

#define INT3 0xcc

#define RARE_CALLS 3    // that are taken of each caller in a round
#define CALLER_WORDS 24 // of its stack, by which a caller is known
#define FIRST_SEARCHED_CALLS 256
#define MAX_SEARCHED_CALLS 4096
#define NEAR_CODE_BITS 21
#define PAGE_MASK 4095
#define THREAD_BLOCK_WORDS 128
#define FULL_KIB 0xffff

/** What is known of a call while the allocator has it. */
struct call_state {
    __u8 stub_index;
    __u8 rank, old_rank;
    __u8 has_work : 1; // GATE_HAS_WORK
    __u8 sampled : 1, was_sampled : 1;
    __u32 interval;
};

/** The registers, as enter_runtime has put them on the stack and will take them back. */
struct gate_call {
    __u64 args[CALL_ARGS];
    __u64 rax, r10, r11;
    __u64 after_addr;        // rbx: where the function is to return to; 0 for its own caller
    struct call_state state; // r12
    __u64 size, first_arg;   // r13, r14
    __u64 function_addr;     // r15: to go on in; after the call, 0 to return
    __u64 stub_return;
    __u8 frame[]; // the padding, the caller's registers and the return address
};

struct draw {
    __u64 interval;
    __u64 exponential;
};

#pragma GCC visibility push(hidden)
extern const struct gate_header gate_header;
extern struct gate_data gate_data;
typedef void gate_reporter(__u64 kind, __u64 address, const struct sample *sample);
gate_reporter gate_report, gate_report_heir;
void gate_before(struct gate_call *call, __u64 generation, bool has_data);
void gate_after(struct gate_call *call, __u64 generation);
#pragma GCC visibility pop

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_RELAXED)
#define ADD(variable, amount) __atomic_fetch_add(&(variable), amount, __ATOMIC_RELAXED)
#define EXCHANGE(variable, expected, value)                                            \
    __atomic_compare_exchange_n(&(variable), expected, value, false, __ATOMIC_ACQ_REL, \
                                __ATOMIC_RELAXED)

static __u64 thread_pointer(void)
{
    __u64 pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

// An heir is a forked child that heapsnap has not attached to. It reports what it allocates, and
// does not follow it.
static bool is_heir(void)
{
    return !LOAD(gate_data.presence[0].magic);
}

static void report(enum event_kind kind, __u64 address, const struct sample *sample)
{
    // The uprobe shows as a breakpoint. If it has gone, heapsnap is dead, and the gate turns off.
    gate_reporter *reporter = address ? gate_report : gate_report_heir;
    if (*(const volatile __u8 *)reporter == INT3)
        reporter(kind, address, sample);
    else
        __atomic_store_n(&gate_data.generation, 0, __ATOMIC_RELAXED);
}

// Siblings should not draw alike. All that tells them apart is the id that libc keeps in the
// thread's control block, so that is hashed as far as its page goes.
static __u64 wake_heir(void)
{
    const __u64 *word = (const __u64 *)thread_pointer(), *end = word + THREAD_BLOCK_WORDS;
    __u64 seed = gate_header.heritage.seed, generation = 0xffULL << GATE_GENERATION_SHIFT;
    while (++word < end && ((__u64)word & PAGE_MASK) >= sizeof(*word) &&
           ((__u64)word & PAGE_MASK) <= PAGE_MASK + 1 - sizeof(*word))
        seed = seed * GATE_SLOT_HASH + *word;
    gate_data.seed = sampling_random(seed, 0);
    gate_data.plan.interval = gate_header.heritage.interval;
    gate_data.plan.budget_end = gate_header.heritage.budget;
    gate_data.plan.haste = gate_header.heritage.haste;
    __atomic_store_n(&gate_data.generation, generation, __ATOMIC_RELEASE);
    return generation;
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

static __u64 spent_budget(void)
{
    return LOAD(gate_data.counters.samples) + LOAD(gate_data.counters.surplus);
}

static struct draw draw_afresh(struct gate_slot *slot)
{
    struct gate_counters *counters = &gate_data.counters;
    __u64 interval =
        sampling_look_interval(&gate_data.plan, spent_budget(), LOAD(counters->passed));
    for (__u64 widest = LOAD(counters->widest_look);
         widest < interval && !EXCHANGE(counters->widest_look, &widest, interval);)
        ;
    return (struct draw){interval, sampling_exponential(next_random(slot) >> 32)};
}

// A countdown of 0 brings every call here.
static void set_countdown(struct gate_slot *slot, __u64 countdown)
{
    slot->parked_countdown = countdown;
    slot->countdown = LOAD(slot->searched_calls) ? 0 : countdown;
}

static void restart_countdown(struct gate_slot *slot, __u64 searched_calls)
{
    struct draw draw = draw_afresh(slot);
    slot->interval = draw.interval;
    slot->searched_calls =
        searched_calls < MAX_SEARCHED_CALLS ? searched_calls : MAX_SEARCHED_CALLS;
    set_countdown(slot, sampling_threshold(draw.exponential, draw.interval));
}

static const __u64 *find_return_addr(const struct gate_call *call)
{
    return (const __u64 *)(call->frame + gate_header.frame_padding) + GATE_SAVED_REGISTERS;
}

// A caller is known by the words above its call that look like return addresses, which tell apart
// those that share a wrapper. No page is read but the one that the call itself has written.
static bool is_rare_caller(const struct gate_call *call)
{
    const __u64 *word = find_return_addr(call), *end = word + CALLER_WORDS;
    __u64 round = LOAD(gate_data.plan.search_round), innermost = *word, hash = innermost + round;
    __u64 start = LOAD(gate_data.plan.code_start), bytes = LOAD(gate_data.plan.code_end) - start;
    while (++word < end && ((__u64)word & PAGE_MASK) >= sizeof(*word) &&
           ((__u64)word & PAGE_MASK) <= PAGE_MASK + 1 - sizeof(*word)) {
        if (*word - start < bytes ||
            (innermost - start >= bytes && (*word ^ innermost) >> NEAR_CODE_BITS == 0))
            hash = hash * GATE_SLOT_HASH + *word;
    }
    __u8 *cell = &gate_data.callers[sampling_random(hash, 1) >> (64 - GATE_CALLER_BITS)];
    __u8 seen = LOAD(*cell), unseen = (__u8)(round << 2);
    __u8 count = (seen & ~3) == unseen ? seen & 3 : 0;
    if (count == RARE_CALLS || spent_budget() > LOAD(gate_data.plan.budget_end))
        return false;
    *cell = unseen | (count + 1);
    return true;
}

// A slot of an earlier generation is anyone's. Its countdown can be thrown away without bias,
// because the exponential distribution has no memory.
static bool own_slot(struct gate_slot *slot, __u64 tag, __u64 generation)
{
    __u64 seen = LOAD(slot->tag);
    if (seen == tag)
        return true;
    if ((seen ^ generation) >> GATE_GENERATION_SHIFT == 0 || !EXCHANGE(slot->tag, &seen, tag))
        return false;
    restart_countdown(slot, LOAD(gate_data.plan.searched_calls) ? FIRST_SEARCHED_CALLS : 0);
    return true;
}

static bool is_hook(const struct gate_call *call)
{
    return call->state.stub_index >= GATE_FIRST_HOOK;
}

static bool decide(const struct gate_call *call, __u64 generation, struct draw *ret)
{
    __u64 size = call->size;
    __u64 pointer = is_hook(call) ? 0 : thread_pointer();
    struct gate_slot *slot = slot_of(pointer);

    if (!own_slot(slot, pointer + generation, generation)) {
        // Without a countdown, draw for each call: slower, but the same odds.
        if (!LOAD(gate_data.counters.collided))
            ADD(gate_data.counters.collided, 1);
        *ret = draw_afresh(slot);
        return size >= sampling_threshold(ret->exponential, ret->interval);
    }

    // Whether a caller is rare depends only on earlier calls, so taking its block biases nothing.
    __u64 countdown = LOAD(slot->countdown) ?: LOAD(slot->parked_countdown);
    __u64 searched_calls = LOAD(slot->searched_calls);
    if (searched_calls) {
        slot->searched_calls = --searched_calls;
        if (countdown && is_rare_caller(call)) {
            set_countdown(slot, countdown);
            *ret = (struct draw){0, sampling_exponential(next_random(slot) >> 32)};
            return true;
        }
    }
    if (size < countdown) {
        set_countdown(slot, countdown - size);
        return false;
    }
    __u64 random = next_random(slot);
    ret->interval = LOAD(slot->interval);
    ret->exponential = ret->interval ? sampling_remainder(countdown, ret->interval, random)
                                     : sampling_exponential(random >> 32);
    restart_countdown(slot, searched_calls + LOAD(gate_data.plan.searched_calls));
    return true;
}

static void note_forgone(__u32 origin, __u64 bytes)
{
    __u16 *cell = &gate_data.origins.forgone_kib[origin];
    for (__u16 old = LOAD(*cell); old < FULL_KIB;) {
        __u64 kib = old + bytes / 1024 + 1;
        if (EXCHANGE(*cell, &old, kib < FULL_KIB ? kib : FULL_KIB)) {
            ADD(gate_data.counters.forgone, 1);
            return;
        }
    }
}

// A block that was drawn at the fine interval is taken if its draw holds at its origin's too.
static bool narrow_down(const struct gate_call *call, struct draw *draw)
{
    __u64 samples = spent_budget();
    __u64 interval = sampling_interval(&gate_data.plan, samples);
    if (!LOAD(gate_data.plan.fine_interval) || interval <= draw->interval)
        return true;

    const __u64 *return_addr = find_return_addr(call);
    __u32 origin = sampling_origin(*return_addr, (__u64)(return_addr + 1));
    __u64 own = 1ULL << (LOAD(gate_data.origins.ranks[origin]) & 31);
    bool is_forgone = own < interval && samples > LOAD(gate_data.plan.fine_end);
    if (own < interval && !is_forgone)
        interval = own;
    if (interval <= draw->interval)
        return true;
    if (call->size >= sampling_threshold(draw->exponential, interval)) {
        draw->interval = interval;
        return true;
    }
    ADD(gate_data.counters.passed, 1);
    if (is_forgone)
        note_forgone(origin, call->size + draw->interval);
    return false;
}

static enum gate_size table_size(void)
{
    return LOAD(gate_data.size) == GATE_LARGE ? GATE_LARGE : GATE_SMALL;
}

static bool remember(__u64 address, __u64 rank)
{
    if (gate_table_insert(&gate_data.table, table_size(), address, rank,
                          LOAD(gate_data.plan.floor_rank)))
        return true;
    ADD(gate_data.counters.table_full, 1);
    return false;
}

static bool forget(__u64 address, __u64 *ret_rank)
{
    return !is_heir() && gate_table_remove(&gate_data.table, table_size(), address, ret_rank);
}

static struct caller_regs find_caller(const struct gate_call *call)
{
    const __u64 *return_addr = find_return_addr(call);
    struct caller_regs regs = {.ip = *return_addr, .sp = (__u64)(return_addr + 1)};
    for (int i = 0; i < GATE_SAVED_REGISTERS; i++) {
        unsigned number = gate_header.saved[i];
        *(number == REGISTER_FP    ? &regs.bp
          : number == REGISTER_BX  ? &regs.bx
          : number == REGISTER_R12 ? &regs.r12
          : number == REGISTER_R13 ? &regs.r13
          : number == REGISTER_R14 ? &regs.r14
                                   : &regs.r15) = return_addr[-1 - i];
    }
    return regs;
}

// As stack_length() in bpf/collect.h finds it while the ring has room.
static __u64 stack_bytes(const struct gate_call *call)
{
    __u64 sp = (__u64)find_return_addr(call), most = LOAD(gate_data.plan.stack_bytes);
    __u64 own = thread_pointer() - sp, first = LOAD(gate_data.plan.main_stack_base) - sp;
    __u64 bytes = own < first ? own : first;
    return bytes <= (most ?: MAX_STACK_BYTES) ? bytes : most ?: USUAL_STACK_BYTES;
}

static void report_block(const struct gate_call *call, __u64 address)
{
    ADD(gate_data.counters.samples, 1);
    ADD(gate_data.counters.surplus, sampling_surplus(&gate_data.plan, stack_bytes(call)));
    address = is_heir() ? 0 : address;
    if (!address || remember(address, call->state.rank))
        report(EVENT_ALLOC, address,
               &(struct sample){call->size, call->state.interval, call->state.rank,
                                thread_pointer(), find_caller(call)});
}

static __u64 resume_addr(unsigned stub_index)
{
    return (__u64)&gate_header + gate_header.stubs[stub_index].resume_offset;
}

/** Settles whether the function runs on by itself, or is called and comes back to gate_after().
 *  Where @generation is 0, here and there, the data may be gone. */
void gate_before(struct gate_call *call, __u64 generation, bool has_data)
{
    struct call_state *state = &call->state;
    struct call_shape shape = gate_header.stubs[state->stub_index].shape;
    call->function_addr = resume_addr(state->stub_index);
    call->after_addr = 0;
    if (!generation && has_data && is_heir())
        generation = wake_heir();
    if (!generation)
        return;

    // The block leaves the table first: once the allocator has it, another thread may get it.
    __u64 old_rank = 0;
    call->first_arg =
        call_arg(call->args, shape.kind == CALL_FREE ? shape.size_arg : is_hook(call));
    state->was_sampled = (shape.kind == CALL_FREE || call_replaces_block(shape)) &&
                         forget(call->first_arg, &old_rank);
    state->old_rank = (__u8)old_rank;
    if (state->was_sampled)
        report(shape.kind == CALL_FREE ? EVENT_FREE : EVENT_DETACH, call->first_arg, NULL);
    if (shape.kind == CALL_FREE)
        return;

    struct draw draw;
    call->size = call_size(shape, call->args);
    if (decide(call, generation, &draw) && narrow_down(call, &draw)) {
        state->sampled = true;
        state->rank = (__u8)sampling_rank(call->size, draw.exponential);
        state->interval = (__u32)draw.interval;
    } else if (shape.kind == CALL_MALLOC || shape.kind == CALL_NEW) {
        return;
    }

    // Other kinds are called even when not sampled: heapsnap knows the sample of an inner call by
    // the gate's frame above it, and drops it. No exception may cross that frame, so malloc stands
    // in for new.
    state->has_work = state->sampled || state->was_sampled || shape.kind == CALL_POOL;
    call->after_addr = (__u64)&gate_header + gate_header.after_call_offset;
    if (shape.kind == CALL_NEW)
        call->function_addr = resume_addr(0);
}

void gate_after(struct gate_call *call, __u64 generation)
{
    const struct call_state *state = &call->state;
    struct call_shape shape = gate_header.stubs[state->stub_index].shape;
    __u64 result = call->rax, old_rank;

    // If malloc has failed, new runs after all, to call the handler or throw.
    call->function_addr = 0;
    if (shape.kind == CALL_NEW && !result) {
        call->args[0] = call->size;
        call->function_addr = resume_addr(state->stub_index);
    }
    if (!generation)
        return;

    if (shape.kind == CALL_POOL && forget(result, &old_rank))
        report(EVENT_FREE, result, NULL);
    if (state->was_sampled && call_kept_block(shape, call->size, result) && !is_heir() &&
        remember(call->first_arg, state->old_rank))
        report(EVENT_RESTORE, call->first_arg, NULL);

    __u64 block = state->sampled ? call_block(shape, call->first_arg, call->size, result) : 0;
    if (block && shape.kind == CALL_ALLOC_OUT)
        block = *(const __u64 *)block;
    if (block)
        report_block(call, block);
}
