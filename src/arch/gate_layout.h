// The gate as it lies in a target: GATE_CODE_BYTES of code, then struct gate_data.
// Shared by the gate's own C and assembly, and by the code that plants it.
//
// The data is private up to GATE_FINE_OFFSET. The rest grows with the samples, and is shared
// memory, which the kernel charges to whoever allocates it. So heapsnap can pay for it.
#pragma once

#define GATE_CODE_BYTES 20480
#define GATE_MAGIC 0x3170616e73706568

// Each entry point gets a stub of its kind. Stubs are numbered in this order.
#define GATE_COUNTDOWN_STUBS 6 // malloc and operator new: most calls run on at once
#define GATE_FILTER_STUBS 14   // the frees: so do these
#define GATE_THROUGH_STUBS 16  // the rest, which are always called through the gate
#define GATE_FIRST_HOOK (GATE_COUNTDOWN_STUBS + GATE_FILTER_STUBS + GATE_THROUGH_STUBS)

// Hooks are called from a table in place of malloc, calloc, realloc and free, in this order, with a
// context ahead of the usual arguments. The program calls them one at a time, so its threads share
// a countdown. Larger blocks go on to another allocator, and are left to that one's gate.
#define GATE_HOOK_STUBS 4
#define GATE_HOOK_MAX_BYTES 512

#define GATE_STUBS (GATE_FIRST_HOOK + GATE_HOOK_STUBS)
#define GATE_UNDO_BYTES 64
#define GATE_RESUME_BYTES 96
#define GATE_LATE_UNDO_BYTES 24
#define GATE_HOOK_USES 21
#define GATE_USES \
    (5 * GATE_COUNTDOWN_STUBS + 3 * GATE_FILTER_STUBS + GATE_THROUGH_STUBS + GATE_HOOK_USES + 1)

#define GATE_SAVED_REGISTERS 6
#define GATE_HAS_WORK (1 << 24) // in the state of a call, which the stubs keep in a register

#define GATE_PRESENCE_BITS 8
#define GATE_SLOT_BITS 12
#define GATE_SLOT_HASH 0x61c88647
#define GATE_COARSE_WORD_BITS 12
#define GATE_COARSE_HASH ((1 << (24 - GATE_COARSE_WORD_BITS)) + 1)
#define GATE_COARSE_WORDS (1 << GATE_COARSE_WORD_BITS)
#define GATE_TINY_WORDS 512
#define GATE_FINE_BITS 18

// Offsets in struct gate_data.
#define GATE_CONTROL_OFFSET (64 << GATE_PRESENCE_BITS)
#define GATE_SLOTS_OFFSET (GATE_CONTROL_OFFSET + 4 * 4096)
#define GATE_TINY_OFFSET (GATE_SLOTS_OFFSET + (64 << GATE_SLOT_BITS))
#define GATE_MASK_OFFSET (GATE_TINY_OFFSET + 4 * GATE_TINY_WORDS)
#define GATE_FINE_OFFSET (GATE_TINY_OFFSET + 8 * GATE_COARSE_WORDS)

#ifndef __ASSEMBLER__

#include <stddef.h>

#include "bpf/protocol.h"

/** Offsets are from the start of the code. */
struct gate_stub {
    __u32 entry_offset;  // GATE_UNDO_BYTES before it are for undoing the function's first steps
    __u32 resume_offset; // GATE_RESUME_BYTES for the function's displaced instructions
    struct call_shape shape;

    // These two are 0 in a stub without a fast path.
    __u16 late_undo_offset; // GATE_LATE_UNDO_BYTES of NOPs, on the way to the slow path
    __u16 saving_bytes; // of pushes at the entry, and of pops before the resume and the late undo
};

/** An instruction that uses the data, and how far to jump from it once there is none. */
struct gate_use {
    __u16 offset, distance;
};

/** What a forked child samples by. It is among the code, since the child's data is wiped. */
struct gate_heritage {
    __u64 interval, budget, haste, seed;
};

/** The start of the code. */
struct gate_header {
    __u64 magic;
    __u64 host_addr;     // see host.h
    __u64 frame_padding; // below the saved registers
    struct gate_heritage heritage;
    __u8 sets_frame_pointer;
    __u8 saved[GATE_SAVED_REGISTERS];
    __u32 nop_offset;       // where the uprobe goes
    __u32 heirs_nop_offset; // and that which has forked children sample too
    __u32 own_host_offset;
    __u32 pushes_offset, pops_offsets[2]; // two bytes for each saved register
    __u32 after_call_offset;
    struct gate_stub stubs[GATE_STUBS]; // the first is malloc's
    struct gate_use uses[GATE_USES];
};

/** A thread's own cache line. */
struct gate_slot {
    __u64 tag;       // the owner's thread pointer plus the generation
    __u64 countdown; // a block of this size or more is sampled
    __u64 interval;  // that the countdown was drawn under
    __u64 draws;
    __u64 searched_calls;   // still to come, during which the countdown is 0
    __u64 parked_countdown; // and its real value is here
} __attribute__((aligned(64)));

#define GATE_BUCKET_CELLS 7

struct gate_bucket {
    __u64 cells[GATE_BUCKET_CELLS]; // an address, with its rank in the top bits
    __u64 passed;                   // entries that found it full and lie further on
};

/** The small gate leaves out most of the buckets. It fits below a program that is linked at 4 MiB,
 *  where all that lies above may be needed by the heap, and in a process that is near a limit. */
enum gate_size {
    GATE_SMALL, // which is safe in either when the data has been wiped
    GATE_LARGE,
};

#define GATE_LEVELS 4
#define GATE_BUCKETS ((1 << 10) + (1 << 13) + (1 << 16) + (1 << 18))
#define GATE_SMALL_BUCKETS ((1 << 10) + (1 << 10) + (1 << 12) + (1 << 15))

/** A level has two to the power of this many buckets. */
static inline unsigned gate_level_bits(enum gate_size size, unsigned level)
{
    static const __u8 bits[][GATE_LEVELS] = {
        [GATE_LARGE] = {10, 13, 16, 18},
        [GATE_SMALL] = {10, 10, 12, 15},
    };
    return bits[size][level];
}

/** The addresses of the live samples. Three filters count how many of them have each hash. Every
 *  free reads the tiny one, which stays in the cache of a busy process, or else the coarse one. */
struct gate_table {
    __u8 tiny[4 * GATE_TINY_WORDS]; // two bits for each
    __u32 mask;                     // turns the place of a word of `coarse` into the one to read
    __u8 apart[128 - sizeof(__u32)];
    __s64 tiny_load; // the sum of its counters, which is written too often to lie beside the mask
    __s64 count;     // of addresses
    __u8 unused[4 * (GATE_COARSE_WORDS - GATE_TINY_WORDS) - 128 - 2 * sizeof(__s64)];
    __u8 coarse[4 * GATE_COARSE_WORDS];
    __u8 fine[1 << GATE_FINE_BITS];
    struct gate_bucket buckets[GATE_BUCKETS];
};

#define GATE_GENERATION_SHIFT 56
#define GATE_CALLER_BITS 10

/** What the gate reports back. */
struct gate_counters {
    __u64 samples, surplus; // see sampling_surplus()
    __u64 streams;          // of random numbers, handed to slots
    __u64 table_full;       // samples given up for want of room
    __u64 collided;         // set when a thread finds its slot taken
    __u64 passed, forgone;  // blocks; the second, only those that count in forgone_kib
    __u64 widest_look;      // interval
};

/** A cache line that some of the threads share. */
struct gate_presence {
    __u64 magic;   // in the first, for readers of cores; 0 in a child that was never attached to
    __u64 threads; // that are in the runtime
} __attribute__((aligned(64)));

/** All zeros means off, which is what a forked child gets. The shared part is still its parent's
 *  then, and it must keep out of that until it has been attached to. */
struct gate_data {
    struct gate_presence presence[1 << GATE_PRESENCE_BITS]; // is never wiped
    __u64 generation; // in the top byte; changing it frees every slot
    __u64 seed;
    __u64 size; // enum gate_size
    struct sampling_plan plan;
    struct gate_counters counters __attribute__((aligned(128)));
    __u8 callers[1 << GATE_CALLER_BITS] __attribute__((aligned(128))); // a round, and a count in it
    struct sampling_origins origins;
    struct gate_slot slots[1 << GATE_SLOT_BITS] __attribute__((aligned(4096)));
    struct gate_table table;
};

_Static_assert(offsetof(struct gate_data, generation) == GATE_CONTROL_OFFSET, "used by the stubs");
_Static_assert(offsetof(struct gate_data, slots) == GATE_SLOTS_OFFSET, "used by the stubs");
_Static_assert(offsetof(struct gate_data, table.tiny) == GATE_TINY_OFFSET, "used by the stubs");
_Static_assert(offsetof(struct gate_data, table.mask) == GATE_MASK_OFFSET, "used by the stubs");
_Static_assert(offsetof(struct gate_data, table.fine) == GATE_FINE_OFFSET, "used by the stubs");

static inline __u64 gate_data_bytes(enum gate_size size)
{
    __u64 missing_buckets = size == GATE_SMALL ? GATE_BUCKETS - GATE_SMALL_BUCKETS : 0;
    return sizeof(struct gate_data) - missing_buckets * sizeof(struct gate_bucket);
}

#endif
