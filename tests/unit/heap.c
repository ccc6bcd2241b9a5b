#include "sample_core.h"

#include "analysis/census.h"
#include "analysis/leaks.h"
#include "heap/walk/walk.h"

#define BLOCKS 3000

// A sanitizer replaces malloc and free, but not these.
void *__libc_calloc(size_t count, size_t item_bytes);
void __libc_free(void *block);

static void *blocks[BLOCKS];
static int64_t least_blocks = INT64_MAX;

static void check_heap(const char *path)
{
    AUTO(image_closep) struct image *image = NULL;
    AUTO(leaks_free) struct leaks leaks = {0};
    AUTO(census_free) struct census census = {0};
    assert_ok(core_open(path, &image));
    assert_ok(heap_walk(image, &leaks.heap));
    assert_ok(census_take(image, &census));
    leaks_find(&leaks);

    int64_t classed = 0;
    for (size_t i = 0; i < REACH_CLASSES; i++)
        classed += leaks.reach.totals[i].blocks;
    assert_int_equal(classed, leaks.heap.in_use.blocks);
    for (uint32_t block = 0; block < leaks.heap.blocks.count; block++)
        assert_int_equal(heap_find(&leaks.heap, heap_block(&leaks.heap, block).end - 1), block);
    least_blocks = MIN(least_blocks, classed);
}

static uint64_t offset_of(const struct image *image, uint64_t addr)
{
    const struct image_extent *extent = &image->extents.items[RANGE_SEARCH(&image->extents, addr)];
    return extent->offset + (addr - extent->start);
}

TEST(a_damaged_heap_is_walked_within_its_bounds)
{
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = __libc_calloc(1, 1 + random_below(i % 2 ? 40 : 200));
    uint64_t low = (uint64_t)blocks[BLOCKS / 2], high = low + 20000;
    for (size_t i = 0; i < BLOCKS; i += 3)
        __libc_free(TAKE(blocks[i]));

    AUTO(closep) int fd = make_sample_core();
    AUTO(image_closep) struct image *image = NULL;
    assert_ok(core_open(file_fd_path(fd).text, &image));
    for (int round = 0; round < 150; round++)
        with_damage(fd, offset_of(image, low), offset_of(image, high), check_heap);
    assert_in_range(least_blocks, BLOCKS / 3, BLOCKS);

    // libc's variables, with the main arena, lie just before those of stdio.
    uint64_t variables = offset_of(image, (uint64_t)stdin);
    for (int round = 0; round < 150; round++)
        with_damage(fd, variables, variables + 3000, check_heap);
}

// Some are too long to be packed, and some only just.
static uint64_t random_length(void)
{
    return random_below(4) ? 1 + random_below(300)
                           : BLOCK_LIST_LONG * (1 + random_below(2)) - 2 + random_below(5);
}

static void add_random_blocks(struct heap *heap, range_list *all)
{
    for (size_t count = random_below(20); count--;) {
        uint64_t start = MIB + random_below(24) * 40000;
        block_list_add(&heap->blocks, VEC_PUSH(all, {start, start + random_length()}));
    }
}

static void keep_first_of_overlapping(range_list *list)
{
    size_t kept = 0;
    range_list_sort(list);
    VEC_FOREACH (range, list) {
        if (!kept || range->start >= list->items[kept - 1].end)
            list->items[kept++] = *range;
    }
    list->count = kept;
}

TEST(packed_blocks_agree_with_plain_ranges)
{
    for (int round = 0; round < 2000; round++) {
        AUTO(heap_free) struct heap heap = {0}, more = {0};
        AUTO(vec_freep) range_list all = {0}, others = {0}, gaps = {0}, true_gaps = {0};
        add_random_blocks(&heap, &all);
        add_random_blocks(&more, &others);
        heap_index(&heap);
        heap_index(&more);
        keep_first_of_overlapping(&all);
        keep_first_of_overlapping(&others);
        block_list_merge(&heap.blocks, &more.blocks);
        heap_index(&heap);
        VEC_APPEND(&all, others.items, others.count);
        keep_first_of_overlapping(&all);

        assert_int_equal(heap.blocks.count, all.count);
        for (size_t i = 0; i < all.count; i++) {
            struct range block = heap_block(&heap, i);
            assert_memory_equal(&block, &all.items[i], sizeof(block));
        }
        uint64_t start = MIB - 100 + random_below(MIB);
        struct range range = {start, start + random_below(MIB)};
        assert_int_equal(block_list_search(&heap.blocks, start), RANGE_SEARCH(&all, start));
        uint64_t overlap = 0;
        VEC_FOREACH (block, &all) {
            uint64_t first = MAX(block->start - 8, range.start), end = MIN(block->end, range.end);
            overlap += first < end ? end - first : 0;
        }
        assert_int_equal(block_list_overlap(&heap.blocks, range, 8), overlap);
        block_list_find_gaps(&heap.blocks, range, 1, &gaps);
        range_list_add_except(&true_gaps, range, &all);
        assert_int_equal(gaps.count, true_gaps.count);
        for (size_t i = 0; i < gaps.count; i++)
            assert_memory_equal(&gaps.items[i], &true_gaps.items[i], sizeof(range));
    }
}

TEST(a_block_too_high_to_be_packed_makes_nothing_look_lost)
{
    const uint64_t limit = BLOCK_LIST_ADDRESS_LIMIT;
    AUTO(image_closep) struct image *image = image_new();
    AUTO(leaks_free) struct leaks leaks = {0};
    assert_int_equal(block_list_overlap(&leaks.heap.blocks, (struct range){0, UINT64_MAX}, 0), 0);
    range_list ranges = {0};
    VEC_PUSH(&ranges, {limit - 16, limit});
    VEC_PUSH(&ranges, {limit, limit + 16});
    heap_of_blocks(image, &ranges, &leaks.heap);
    leaks_find(&leaks);
    assert_int_equal(leaks.heap.blocks.count, 1);
    assert_int_equal(heap_find(&leaks.heap, limit - 1), 0);
    assert_int_equal(leaks.reach.classes[0], REACH_POSSIBLY_LOST);
    assert_true(leaks.heap.is_partial);
}

TEST(the_index_finds_what_stays_after_blocks_are_removed)
{
    for (int round = 0; round < 2000; round++) {
        AUTO(heap_free) struct heap heap = {0};
        struct range all[40];
        uint8_t removed[ARRAY_SIZE(all)];
        uint64_t addr = MIB, kept_bytes = 0, odds = 1 + random_below(4);
        size_t count = random_below(ARRAY_SIZE(all) + 1);
        for (size_t i = 0; i < count; i++) {
            addr += random_below(8) ? 16 * random_below(3) : GIB;
            all[i] = (struct range){addr, addr + random_length()};
            block_list_add(&heap.blocks, all[i]);
            addr = all[i].end;
            removed[i] = !random_below(odds);
        }
        heap_index(&heap);
        heap_remove(&heap, removed);

        uint32_t kept = 0;
        for (size_t i = 0; i < count; i++) {
            uint32_t expected = removed[i] ? HEAP_NO_BLOCK : kept++;
            assert_int_equal(heap_find(&heap, all[i].start), expected);
            assert_int_equal(heap_find(&heap, all[i].end - 1), expected);
            kept_bytes += removed[i] ? 0 : all[i].end - all[i].start;
        }
        assert_int_equal(heap.in_use.blocks, kept);
        assert_int_equal(heap.in_use.bytes, kept_bytes);
    }
}

#define NODES 12

// Lost blocks that point at one another at random, against the closure worked out the slow way.
TEST(each_lost_cycle_has_one_root)
{
    for (int round = 0; round < 2000; round++) {
        uint64_t memory[NODES][2] = {0};
        bool leads[NODES][NODES] = {0};
        range_list ranges = {0};
        for (size_t from = 0; from < NODES; from++) {
            VEC_PUSH(&ranges, {MIB + from * 16, MIB + from * 16 + 16});
            for (size_t i = 0, to; i < 2 && (to = random_below(NODES * 3 / 2)) < NODES; i++) {
                memory[from][i] = MIB + to * 16;
                leads[from][to] = true;
            }
        }
        for (size_t n = 0; n < NODES * NODES * NODES; n++) {
            size_t via = n / NODES / NODES, from = n / NODES % NODES, to = n % NODES;
            leads[from][to] |= leads[from][via] && leads[via][to];
        }

        AUTO(image_closep) struct image *image = image_new();
        int fd = VEC_PUSH(&image->fds, memfd_create("heap", MFD_CLOEXEC));
        assert_true(file_write_at(fd, 0, memory, sizeof(memory)));
        image_add_extent(image, (struct range){MIB, MIB + sizeof(memory)}, fd, 0);
        AUTO(leaks_free) struct leaks leaks = {0};
        heap_of_blocks(image, &ranges, &leaks.heap);
        leaks_find(&leaks);

        for (size_t block = 0; block < NODES; block++) {
            size_t roots_above = 0;
            for (size_t other = 0; other < NODES; other++)
                roots_above += other != block && leads[other][block] &&
                               leaks.reach.classes[other] == REACH_LOST;
            assert_int_equal(leaks.reach.classes[block],
                             roots_above ? REACH_INDIRECTLY_LOST : REACH_LOST);
        }
    }
}

TEST(a_heap_that_grows_while_it_is_read_is_still_walked)
{
    pid_t child = fork();
    for (int round = 0; child == 0; round++) {
        for (size_t i = 0; i < BLOCKS; i++)
            blocks[i] = __libc_calloc(1, 10000);
        if (round == 2 || raise(SIGSTOP) != 0)
            _exit(0);
    }
    AUTO(process_closep) struct process *process = NULL;
    AUTO(image_closep) struct image *image = NULL;
    AUTO(heap_free) struct heap heap = {0};
    waitpid(child, NULL, WUNTRACED);
    assert_ok(process_open(child, &process));
    assert_ok(live_open(
        process, &(struct live_options){.contents = LIVE_DUMPABLE, .must_run = true}, &image));
    kill(child, SIGCONT);
    waitpid(child, NULL, WUNTRACED);
    assert_ok(heap_walk(image, &heap));
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_true(heap.in_use.blocks >= BLOCKS);
}

RUN_TESTS(CASE(a_damaged_heap_is_walked_within_its_bounds),
          CASE(packed_blocks_agree_with_plain_ranges),
          CASE(a_block_too_high_to_be_packed_makes_nothing_look_lost),
          CASE(the_index_finds_what_stays_after_blocks_are_removed),
          CASE(each_lost_cycle_has_one_root),
          CASE(a_heap_that_grows_while_it_is_read_is_still_walked))
