#include "unit.h"

#include "base/clock.h"
#include "base/units.h"

static uint64_t size_of(const char *text)
{
    uint64_t bytes = 0;
    assert_ok(units_parse_size(text, &bytes));
    return bytes;
}

static uint64_t time_of(const char *text)
{
    uint64_t ns = 0;
    assert_ok(units_parse_time(text, &ns));
    return ns;
}

TEST(sizes_and_times_are_read_in_any_case)
{
    assert_int_equal(size_of("4096"), 4096);
    assert_int_equal(size_of("512k"), 512 * KIB);
    assert_int_equal(size_of("5MB"), 5 * MIB);
    assert_int_equal(size_of("1.5gIb"), 1536 * MIB);
    assert_int_equal(size_of("512Mi"), 512 * MIB);
    assert_int_equal(time_of("1m30s"), 90 * NS_PER_S);
    assert_int_equal(time_of(" 1h 1min "), 3660 * NS_PER_S);
    assert_int_equal(time_of("60"), 60 * NS_PER_S);
    assert_int_equal(time_of("50ms"), 50 * NS_PER_MS);
    assert_int_equal(time_of("1.5S"), 1500 * NS_PER_MS);
    assert_int_equal(time_of("30d"), NS_PER_S * 30 * 86400);
}

TEST(what_is_not_a_plain_number_is_refused)
{
    const char *wrong[] = {"",    "-1",  "+1",  "1e3", "0x10", "inf",  "nan",
                           "1,5", "1 2", "1s2", "1.",  "k",    "1kkk", "99999999999999999999"};
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
        uint64_t number;
        double fraction;
        assert_fails(units_parse_size(wrong[i], &number), ERR_USAGE);
        assert_fails(units_parse_time(wrong[i], &number), ERR_USAGE);
        assert_fails(units_parse_count(wrong[i], UINT64_MAX, &number), ERR_USAGE);
        assert_fails(units_parse_percent(wrong[i], &fraction), ERR_USAGE);
    }
}

TEST(a_printed_size_reads_back)
{
    for (int i = 0; i < 20000; i++) {
        double bytes = (double)(random_word() >> (15 + random_below(49)));
        assert_near(size_of(units_size(bytes).text), bytes, bytes / 20);
    }
}

TEST(any_text_is_refused_or_in_range)
{
    int accepted = 0;
    for (int i = 0; i < 50000; i++) {
        char text[24];
        uint64_t number = 0;
        random_text(text, sizeof(text), "0199999.kmsdiB -");
        accepted += !error_failed(i % 2 ? units_parse_size(text, &number)
                                        : units_parse_time(text, &number));
        assert_true(number <= INT64_MAX / 2);
    }
    assert_in_range(accepted, 1000, 20000);
}

TEST(figures_are_printed_for_people)
{
    assert_string_equal(units_size(1023).text, "1023 B");
    assert_string_equal(units_size(1000000).text, "977 KiB");
    assert_string_equal(units_size(1048575).text, "1.0 MiB");
    assert_string_equal(units_count(1234567).text, "1,234,567");
    assert_string_equal(units_count_of(1, "sample").text, "1 sample");
    assert_string_equal(units_count_of(2000, "sample").text, "2,000 samples");
    assert_string_equal(units_time(400000).text, "0.4 ms");
    assert_string_equal(units_time(7500 * NS_PER_S).text, "2 h 05 min");
    assert_string_equal(units_percent(0.0035).text, "0.35 %");
}

RUN_TESTS(CASE(sizes_and_times_are_read_in_any_case), CASE(what_is_not_a_plain_number_is_refused),
          CASE(a_printed_size_reads_back), CASE(any_text_is_refused_or_in_range),
          CASE(figures_are_printed_for_people))
