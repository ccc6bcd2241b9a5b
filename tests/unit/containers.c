#include "unit.h"

#include "base/intern.h"

#define KEYS 500

static bool keep_odd(void *context, uint64_t key, void *value __attribute__((unused)))
{
    ++*(size_t *)context;
    return key / 4096 % 2;
}

TEST(intmap_agrees_with_an_array)
{
    AUTO(intmap_clear) struct intmap map = INTMAP_OF(uint64_t);
    uint64_t model[KEYS] = {0};

    for (uint64_t step = 1; step < 200000; step++) {
        uint64_t index = 1 + random_below(KEYS - 1), key = index * 4096;
        uint64_t *found = intmap_find(&map, key);
        assert_int_equal(found ? *found : 0, model[index]);
        model[index] = found && step % 2 ? 0 : step;
        if (model[index])
            *(uint64_t *)intmap_insert(&map, key, NULL) = step;
        else
            intmap_remove(&map, found);

        if (step % 5000)
            continue;
        size_t visits = 0, before = map.count;
        intmap_filter(&map, keep_odd, &visits);
        assert_int_equal(visits, before);
        for (size_t even = 0; even < KEYS; even += 2)
            model[even] = 0;
    }

    uint64_t sum = 0;
    size_t position = 0;
    for (const uint64_t *value; (value = intmap_next(&map, &position));)
        sum += *value;
    for (size_t i = 0; i < KEYS; i++)
        sum -= model[i];
    assert_int_equal(sum, 0);
}

TEST(intern_numbers_distinct_strings_in_order)
{
    AUTO(intern_free) struct intern table = {0};
    for (int i = 0; i < 50000; i++) {
        char text[8];
        random_text(text, sizeof(text), "abc");
        uint32_t known = intern_find(&table, text, strlen(text)), count = intern_count(&table);
        uint32_t id = intern_add(&table, text, strlen(text));
        assert_int_equal(id, known == INTERN_NONE ? count : known);
        assert_string_equal(intern_get(&table, id, NULL), text);
    }
    assert_in_range(intern_count(&table), 2500, 3280);
}

RUN_TESTS(CASE(intmap_agrees_with_an_array), CASE(intern_numbers_distinct_strings_in_order))
