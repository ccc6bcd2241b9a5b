// An address has a fixed sequence of buckets: one in each of three small levels, then a run in a
// large one. It goes into the first that has room, so that the target's memory is touched only as
// samples pile up. A search ends at the first bucket that nothing has passed.
#include "arch/x86_64/gate/table.h"

#define RANK_SHIFT 58
#define ADDRESS_MASK ((1ULL << RANK_SHIFT) - 1)
#define LAST_LEVEL (GATE_LEVELS - 1)
#define MAX_PROBES 32

// Past this, the frees that the tiny filter lets through cost more than its smallness saves.
#define MOST_TINY_LOAD 512

// In all the filters, neighbouring blocks share a cache line.
static __u32 coarse_cell(__u64 address)
{
    __u32 word = (__u32)address * GATE_COARSE_HASH >> (32 - GATE_COARSE_WORD_BITS);
    return word * 16 + (address >> 4 & 15);
}

static __u32 fine_cell(__u64 address)
{
    return (address + (address >> GATE_FINE_BITS)) >> 4 & ((1U << GATE_FINE_BITS) - 1);
}

static struct gate_bucket *bucket_of(struct gate_table *table, enum gate_size size, __u64 address,
                                     unsigned probe)
{
    unsigned level = probe < LAST_LEVEL ? probe : LAST_LEVEL, bits = gate_level_bits(size, level);
    struct gate_bucket *first = table->buckets;
    for (unsigned i = 0; i < level; i++)
        first += 1U << gate_level_bits(size, i);

    __u64 hash = address * 0x9e3779b97f4a7c15ULL;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93ULL;
    __u64 index = (hash >> (64 - bits)) + (probe - level);
    return first + (index & ((1U << bits) - 1));
}

#define LOAD(pointer) __atomic_load_n(pointer, __ATOMIC_RELAXED)
#define EXCHANGE(pointer, expected, value) \
    __atomic_compare_exchange_n(pointer, expected, value, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)

// A counter that gets to @full is never lowered again. Counters stop at zero, because heapsnap
// wipes the table without waiting for threads to leave it. Tells whether it has changed.
// NOLINTNEXTLINE(readability-non-const-parameter): it is written atomically
static bool adjust_counter(__u8 *byte, unsigned shift, int full, int change)
{
    for (__u8 old = LOAD(byte);;) {
        int count = old >> shift & full;
        if (count == full || count + change < 0)
            return false;
        if (EXCHANGE(byte, &old, old + change * (1 << shift)))
            return true;
    }
}

// Both filters are always kept up, so that a race over the mask can cost only time.
static void adjust_filters(struct gate_table *table, __u64 address, int change)
{
    __u32 cell = coarse_cell(address), mask = LOAD(&table->mask);
    __atomic_fetch_add(&table->count, change, __ATOMIC_RELAXED);
    adjust_counter(&table->coarse[cell / 4], cell % 4 * 2, 3, change);
    adjust_counter(&table->fine[fine_cell(address)], 0, 255, change);
    if (adjust_counter(&table->tiny[cell / 4 % sizeof(table->tiny)], cell % 4 * 2, 3, change))
        __atomic_fetch_add(&table->tiny_load, change, __ATOMIC_RELAXED);

    __u32 wanted =
        LOAD(&table->tiny_load) > MOST_TINY_LOAD ? 2 * GATE_COARSE_WORDS - 1 : GATE_TINY_WORDS - 1;
    if (mask != wanted)
        __atomic_store_n(&table->mask, wanted, __ATOMIC_RELAXED);
}

static void unpass(struct gate_table *table, enum gate_size size, __u64 address,
                   const struct gate_bucket *reached)
{
    for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
        struct gate_bucket *bucket = bucket_of(table, size, address, probe);
        if (bucket == reached)
            break;
        __u64 old = LOAD(&bucket->passed);
        while (old && !EXCHANGE(&bucket->passed, &old, old - 1))
            ;
    }
}

// Undoes the traces of an entry that has been taken out of @bucket.
static void forget(struct gate_table *table, enum gate_size size, __u64 entry,
                   const struct gate_bucket *bucket)
{
    unpass(table, size, entry & ADDRESS_MASK, bucket);
    adjust_filters(table, entry & ADDRESS_MASK, -1);
}

bool gate_table_remove(struct gate_table *table, enum gate_size size, __u64 address,
                       __u64 *ret_rank)
{
    if (!address || !LOAD(&table->fine[fine_cell(address)]))
        return false;

    for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
        struct gate_bucket *bucket = bucket_of(table, size, address, probe);
        for (__u64 *cell = bucket->cells; cell < bucket->cells + GATE_BUCKET_CELLS; cell++) {
            __u64 entry = LOAD(cell);
            if ((entry & ADDRESS_MASK) != address || !EXCHANGE(cell, &entry, 0))
                continue;
            forget(table, size, entry, bucket);
            *ret_rank = entry >> RANK_SHIFT;
            return true;
        }
        if (!LOAD(&bucket->passed))
            break;
    }
    return false;
}

bool gate_table_insert(struct gate_table *table, enum gate_size size, __u64 address, __u64 rank,
                       __u64 floor_rank)
{
    // An inner call may have put it there.
    __u64 old_rank;
    gate_table_remove(table, size, address, &old_rank);

    for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
        struct gate_bucket *bucket = bucket_of(table, size, address, probe);
        for (__u64 *cell = bucket->cells; cell < bucket->cells + GATE_BUCKET_CELLS; cell++) {
            __u64 entry = LOAD(cell);
            if (entry && entry >> RANK_SHIFT >= floor_rank)
                continue;
            if (!EXCHANGE(cell, &entry, address | rank << RANK_SHIFT))
                continue;
            adjust_filters(table, address, 1);
            if (entry)
                forget(table, size, entry, bucket);
            return true;
        }
        __atomic_fetch_add(&bucket->passed, 1, __ATOMIC_ACQ_REL);
    }
    unpass(table, size, address, NULL);
    return false;
}
