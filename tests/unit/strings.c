#include "unit.h"

#include "analysis/strings/classify.h"
#include "analysis/strings/counter.h"
#include "analysis/strings/fold.h"
#include "base/intern.h"

#define WORDS 16

TEST(the_vector_code_agrees_with_the_portable)
{
    uint8_t bytes[WORDS * 64 + CLASSIFY_LOOKAHEAD];
    uint64_t fast[2][WORDS], portable[2][WORDS];
    for (int round = 0; round < 2000; round++) {
        for (size_t i = 0; i < sizeof(bytes); i++)
            bytes[i] = (uint8_t)random_word();
        classify_fastest()(bytes, WORDS, fast[0], fast[1]);
        classify_portable(bytes, WORDS, portable[0], portable[1]);
        assert_memory_equal(fast, portable, sizeof(fast));
    }
}

TEST(a_character_is_marked_whole_wherever_it_lies)
{
    for (size_t at = 0; at < 128; at++) {
        uint8_t bytes[3 * 64 + CLASSIFY_LOOKAHEAD] = {0};
        uint64_t text[4] = {0}, scratch[3];
        memcpy(bytes + at, "\xf0\x9f\x99\x82\xf0\x9f\x99", 8);
        classify_text(bytes, 3, ENCODING_UTF8, text, scratch);
        for (size_t bit = 0; bit < 192; bit++)
            assert_int_equal(text[bit / 64] >> bit % 64 & 1, bit - at < 4);
    }
}

static void assert_pattern(const char *text, const char *expected)
{
    AUTO(freep) char *name = fold_name(text);
    assert_string_equal(name, expected);
}

TEST(numbers_hex_ids_and_uuids_are_folded)
{
    assert_pattern("auth-token user=12345", "auth-token user=N");
    assert_pattern("10.0.0.1:80", "N.N.N.N:N");
    assert_pattern("cache12345678 face", "cacheN face");
    assert_pattern("id=deadbeef01, at 0x7F00", "id=HEX, at HEX");
    assert_pattern("key_zz0a1b2c3d4e", "key_zzHEX");
    assert_pattern("{123e4567-e89b-12d3-a456-426614174000}", "{UUID}");
    assert_pattern("abcdefab-cdef-42d3-a456-426614174000", "UUID");
    assert_pattern("job123e4567-e89b-12d3-a456-426614174000", "jobUUID");
}

TEST(any_id_of_one_shape_gives_one_key)
{
    uint64_t first = 0;
    for (int i = 0; i < 20000; i++) {
        char text[128];
        uint64_t a = random_word(), b = random_word();
        int length = snprintf(text, sizeof(text), "n=%u id:%015lx7 %08x-%04x-4%03x-%04x-%012lx.",
                              (unsigned)a, b >> 4, (unsigned)b, (unsigned)(a >> 48),
                              (unsigned)(b >> 52), (unsigned)a & 0xffff, a >> 16);
        uint64_t key = fold_key((uint8_t *)text, (size_t)length, 1);
        first = i ? first : key;
        assert_true(key && key == first);
    }
}

TEST(a_pattern_has_no_digit_and_a_key_of_its_own)
{
    AUTO(intmap_clear) struct intmap names = INTMAP_OF(uint32_t);
    AUTO(intern_free) struct intern seen = {0};
    for (int i = 0; i < 100000; i++) {
        char text[60] = ".";
        random_text(text + 1, i % 2 ? 6 : sizeof(text) - 1, "0019afAxz--_ \xc3");
        uint64_t key = fold_key((uint8_t *)text, strlen(text), 1);
        AUTO(freep) char *name = fold_name(text);
        assert_int_equal(key != 0, strpbrk(text, "019") != NULL);
        assert_null(strpbrk(name, "019"));

        for (char *hex; (hex = strstr(name, "HEX")); *hex = 'N')
            memmove(hex + 1, hex + 3, strlen(hex + 2));
        bool added = true;
        uint32_t id = intern_add(&seen, name, strlen(name));
        uint32_t *known = key ? intmap_insert(&names, key, &added) : &id;
        assert_true(added || *known == id);
        *known = id;
    }
}

#define HEAVY_KEYS 50

// Key number N comes 100 * N times, among a million that come once.
static void feed_all(struct counter *counter)
{
    struct counter_feed *feed = counter_feed_open(counter);
    for (uint64_t i = 0; i < 1000000; i++) {
        counter_feed_add(feed, sampling_random(1, i), i, 1, 0, 0);
        uint64_t heavy = i % 200;
        if (heavy <= HEAVY_KEYS && i / 200 < 100 * heavy)
            counter_feed_add(feed, sampling_random(2, heavy), heavy, 1, 0, 0);
    }
    counter_feed_close(feed);
    counter_settle(counter, 2);
}

TEST(a_small_counter_keeps_the_heavy_keys_and_recounts_them_exactly)
{
    struct counter *counter = counter_new(MIB, COUNTER_COUNT);
    feed_all(counter);
    assert_in_range(counter_doubt(counter), 1, 99);
    counter_clear_values(counter);
    feed_all(counter);

    size_t count, total;
    const struct counter_entry *top = counter_rank(counter, HEAVY_KEYS, &count, &total);
    assert_int_equal(count, HEAVY_KEYS);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(top[i].addr, HEAVY_KEYS - i);
        assert_int_equal(top[i].values[COUNTER_COUNT], 100 * (HEAVY_KEYS - i));
    }
    counter_free(counter);
}

RUN_TESTS(CASE(the_vector_code_agrees_with_the_portable),
          CASE(a_character_is_marked_whole_wherever_it_lies),
          CASE(numbers_hex_ids_and_uuids_are_folded), CASE(any_id_of_one_shape_gives_one_key),
          CASE(a_pattern_has_no_digit_and_a_key_of_its_own),
          CASE(a_small_counter_keeps_the_heavy_keys_and_recounts_them_exactly))
