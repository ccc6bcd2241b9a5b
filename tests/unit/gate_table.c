#include "unit.h"

#include <pthread.h>

// It is built for the target alone, and so is not in the library.
#include "arch/x86_64/gate/table.c" // NOLINT(bugprone-suspicious-include)

#define THREADS 4
#define BLOCKS_PER_THREAD 30000
#define ADDRESS(index) (0x7f0000000000ULL + (index)*16ULL)

static struct gate_table table;

static void assert_no_trace_is_left(void)
{
    // Only a counter that has filled up stays.
    for (size_t i = 0; i < sizeof(table.coarse); i++)
        assert_int_equal(table.coarse[i] & 0x55, table.coarse[i] >> 1 & 0x55);
    memset(table.coarse, 0, sizeof(table.coarse));

    static const struct gate_table empty;
    assert_true(memcmp(&table, &empty, sizeof(table)) == 0);
}

TEST(a_million_addresses_are_each_found_once)
{
    __u64 rank = 0;
    for (uint64_t i = 0; i < 1000000; i++)
        assert_true(gate_table_insert(&table, GATE_LARGE, ADDRESS(2 * i), i % 31, 0));
    for (uint64_t i = 0; i < 1000000; i++) {
        assert_false(gate_table_remove(&table, GATE_LARGE, ADDRESS(2 * i + 1), &rank));
        assert_true(gate_table_remove(&table, GATE_LARGE, ADDRESS(2 * i), &rank));
        assert_int_equal(rank, i % 31);
        assert_false(gate_table_remove(&table, GATE_LARGE, ADDRESS(2 * i), &rank));
    }
    assert_no_trace_is_left();
}

TEST(a_full_table_gives_up_only_entries_below_the_floor)
{
    uint64_t count = 0;
    __u64 rank;
    while (gate_table_insert(&table, GATE_LARGE, ADDRESS(count), count % 2 ? 9 : 3, 0))
        count++;
    assert_in_range(count, 1400000, GATE_BUCKETS * GATE_BUCKET_CELLS);

    for (uint64_t i = count; i < count + 500000; i++)
        assert_true(gate_table_insert(&table, GATE_LARGE, ADDRESS(i), 9, 4));
    for (uint64_t i = 0; i < count + 500000; i++)
        assert_true(gate_table_remove(&table, GATE_LARGE, ADDRESS(i), &rank) ||
                    (i < count && i % 2 == 0));
    assert_no_trace_is_left();
}

TEST(a_small_table_keeps_within_its_buckets)
{
    uint64_t count = 0;
    __u64 rank;
    while (gate_table_insert(&table, GATE_SMALL, ADDRESS(count), 1, 0))
        count++;
    assert_in_range(count, 200000, GATE_SMALL_BUCKETS * GATE_BUCKET_CELLS);
    for (size_t i = GATE_SMALL_BUCKETS; i < GATE_BUCKETS; i++)
        assert_int_equal(table.buckets[i].cells[0], 0);
    for (uint64_t i = 0; i < count; i++)
        assert_true(gate_table_remove(&table, GATE_SMALL, ADDRESS(i), &rank));
    assert_no_trace_is_left();
}

// Returns NULL if the table never disagreed with what this thread knows of its own blocks.
static void *churn(void *argument)
{
    uint64_t thread = (uint64_t)argument;
    bool present[BLOCKS_PER_THREAD] = {0}, agreed = true;
    __u64 rank;
    for (uint64_t step = 0; step < 1000000; step++) {
        uint64_t block = sampling_random(thread, step) % BLOCKS_PER_THREAD;
        uint64_t address = ADDRESS(block * THREADS + thread);
        agreed &= gate_table_remove(&table, GATE_LARGE, address, &rank) == present[block];
        present[block] = !present[block] && gate_table_insert(&table, GATE_LARGE, address, 1, 0);
    }
    for (uint64_t block = 0; block < BLOCKS_PER_THREAD; block++)
        agreed &= gate_table_remove(&table, GATE_LARGE, ADDRESS(block * THREADS + thread), &rank) ==
                  present[block];
    return agreed ? NULL : &table;
}

TEST(threads_lose_none_of_each_others_entries)
{
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, churn, (void *)i), 0);
    for (size_t i = 0; i < THREADS; i++) {
        void *disagreed;
        pthread_join(threads[i], &disagreed);
        assert_null(disagreed);
    }
    assert_no_trace_is_left();
}

RUN_TESTS(CASE(a_million_addresses_are_each_found_once),
          CASE(a_full_table_gives_up_only_entries_below_the_floor),
          CASE(a_small_table_keeps_within_its_buckets),
          CASE(threads_lose_none_of_each_others_entries))
