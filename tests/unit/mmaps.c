// Mappings against a model with an entry for each page, and perf maps of random text.
#include "unit.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "record/ledger/mmaps.h"
#include "symbol/perfmap.h"

#define PAGES 64
#define STACKS 4
#define NOBODY STACKS

struct books {
    struct ledger ledger;
    struct mmaps mmaps;
};

static void books_init(struct books *books)
{
    ledger_init(&books->ledger);
    mmaps_init(&books->mmaps, &books->ledger);
    for (uint32_t stack = 0; stack < STACKS; stack++)
        ledger_stack(&books->ledger, &stack, 1);
}

static void books_free(struct books *books)
{
    mmaps_free(&books->mmaps);
    ledger_free(&books->ledger);
}

static double pages_of(const struct books *books, uint32_t stack)
{
    return books->ledger.stacks.items[stack].account.live_bytes / MIN_PAGE_BYTES;
}

static void paint(uint32_t *owners, uint64_t first, uint64_t count, uint32_t owner)
{
    while (count--)
        owners[first++] = owner;
}

TEST(random_calls_match_the_model)
{
    AUTO(books_free) struct books books;
    books_init(&books);
    uint32_t owners[2 * PAGES];
    paint(owners, 0, ARRAY_SIZE(owners), NOBODY);

    for (int round = 0; round < 20000; round++) {
        static const uint64_t numbers[] = {SYS_mmap, SYS_munmap, SYS_mremap};
        uint64_t number = numbers[random_below(3)], to = random_below(PAGES);
        uint64_t from = random_below(PAGES), old_pages = 1 + random_below(PAGES / 4);
        uint64_t new_pages = number == SYS_mremap ? 1 + random_below(PAGES / 4) : old_pages;
        uint32_t stack = (uint32_t)random_below(STACKS);
        struct mmaps_call call = {1,
                                  number,
                                  {from * MIN_PAGE_BYTES,
                                   old_pages * MIN_PAGE_BYTES - random_below(100),
                                   new_pages * MIN_PAGE_BYTES},
                                  number == SYS_munmap ? 0 : to * MIN_PAGE_BYTES};
        mmaps_apply(&books.mmaps, &call, stack);
        if (number != SYS_mmap)
            paint(owners, from, old_pages, NOBODY);
        if (number != SYS_munmap)
            paint(owners, to, new_pages, stack);

        size_t held = 0;
        for (size_t page = 0; page < ARRAY_SIZE(owners); page++)
            held += owners[page] == stack;
        assert_near(pages_of(&books, stack), held, 0);
    }
}

TEST(an_unmapping_spares_what_was_mapped_after_it_began)
{
    AUTO(books_free) struct books books;
    books_init(&books);
    mmaps_apply(&books.mmaps, &(struct mmaps_call){1, SYS_mmap, {0, 8 * MIN_PAGE_BYTES}, MIB}, 0);
    mmaps_begin(&books.mmaps, 1);
    mmaps_apply(&books.mmaps, &(struct mmaps_call){2, SYS_mmap, {0, 3 * MIN_PAGE_BYTES}, MIB}, 1);
    mmaps_apply(&books.mmaps, &(struct mmaps_call){1, SYS_munmap, {MIB, 8 * MIN_PAGE_BYTES}, 0}, 0);
    assert_near(pages_of(&books, 0), 0, 0);
    assert_near(pages_of(&books, 1), 3, 0);
}

static void name_from(const char *text, struct perfmap_query *queries, size_t count)
{
    int fd = memfd_create("map", MFD_CLOEXEC);
    assert_true(file_write_at(fd, 0, text, strlen(text)));
    perfmap_name(fd, queries, count);
}

TEST(a_perf_map_names_what_it_covers_whatever_comes_before)
{
    for (int round = 0; round < 2000; round++) {
        char noise[200];
        random_text(noise, sizeof(noise), "0123456789abcdefx-  \n\n\xff");
        AUTO(freep) char *text = xasprintf("%s\n0x1000 10 two words\n1010 1 unfinished", noise);
        struct perfmap_query queries[] = {
            {0xfff, NULL}, {0x1000, NULL}, {0x100f, NULL}, {0x1010, NULL}};
        name_from(text, queries, ARRAY_SIZE(queries));
        for (size_t i = 0; i < ARRAY_SIZE(queries); i++) {
            AUTO(freep) char *name = queries[i].name;
            assert_int_equal(name && strcmp(name, "two words") == 0, i == 1 || i == 2);
            assert_false(name && strcmp(name, "unfinished") == 0);
        }
    }
}

RUN_TESTS(CASE(random_calls_match_the_model),
          CASE(an_unmapping_spares_what_was_mapped_after_it_began),
          CASE(a_perf_map_names_what_it_covers_whatever_comes_before))
