// What the unit tests share. Property tests draw from one generator, seeded from $SEED.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "bpf/sampling.h"

static inline uint64_t random_word(void)
{
    static uint64_t index;
    const char *seed = getenv("SEED");
    return sampling_random(seed ? strtoull(seed, NULL, 10) << 32 : 1, ++index);
}

static inline uint64_t random_below(uint64_t limit)
{
    return limit ? random_word() % limit : 0;
}

/** Fills @text with fewer than @size characters out of @alphabet, and a NUL. */
static inline void random_text(char *text, size_t size, const char *alphabet)
{
    size_t length = random_below(size);
    for (size_t i = 0; i < length; i++)
        text[i] = alphabet[random_below(strlen(alphabet))];
    text[length] = '\0';
}

static inline void assert_ok(struct error *err)
{
    assert_string_equal(err ? err->message : "", "");
    error_free(err);
}

static inline void assert_fails(struct error *err, enum error_code code)
{
    assert_int_equal(err ? (int)err->code : -1, code);
    error_free(err);
}

#define assert_near(value, expected, margin)                                            \
    do {                                                                                \
        double value_ = (double)(value), expected_ = (double)(expected);                \
        if (!(fabs(value_ - expected_) <= (double)(margin)))                            \
            fail_msg("%g is not within %g of %g", value_, (double)(margin), expected_); \
    } while (0)

#define TEST(name) static void name(void **state __attribute__((unused)))

#define RUN_TESTS(...)                                                \
    int main(void)                                                    \
    {                                                                 \
        const struct CMUnitTest tests[] = {__VA_ARGS__};              \
        return cmocka_run_group_tests_name(__FILE__, tests, 0, NULL); \
    }

#define CASE(name) cmocka_unit_test(name)
