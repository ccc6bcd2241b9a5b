// Everything that is folded has a digit in it, so the search goes from digit to digit.
#include "analysis/strings/fold.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/alloc.h"

#define UUID_SHAPE "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
#define UUID_BYTES (sizeof(UUID_SHAPE) - 1)
#define LEAST_EMBEDDED_HEX 8 // inside a longer word, a shorter run may be part of a name

enum field_kind {
    FIELD_NUMBER,
    FIELD_HEX,
    FIELD_UUID,
};

struct field {
    size_t start, end;
    enum field_kind kind;
};

static bool is_digit(uint8_t byte)
{
    return (uint8_t)(byte - '0') < 10;
}

static bool is_hex(uint8_t byte)
{
    return is_digit(byte) | ((uint8_t)((byte | 0x20) - 'a') < 6);
}

static bool is_letter(uint8_t byte)
{
    return (uint8_t)((byte | 0x20) - 'a') < 26;
}

static size_t find_digit(const uint8_t *text, size_t at, size_t length)
{
    // Eight at a time: a digit is the only byte that the sum leaves without its top bit.
    const uint64_t ones = 0x0101010101010101, tops = ones * 0x80;
    for (uint64_t word; at + sizeof(word) <= length; at += sizeof(word)) {
        memcpy(&word, text + at, sizeof(word));
        word ^= ones * '0';
        uint64_t digits = ~(((word & ~tops) + ones * (0x80 - 10)) | word) & tops;
        if (digits)
            return at + (unsigned)__builtin_ctzll(digits) / 8;
    }
    while (at < length && !is_digit(text[at]))
        at++;
    return at;
}

static bool is_uuid(const uint8_t *text, size_t length)
{
    for (size_t i = 0; i < UUID_BYTES; i++) {
        if (i == length || (UUID_SHAPE[i] == '-' ? text[i] != '-' : !is_hex(text[i])))
            return false;
    }
    return true;
}

// The first digit of a UUID is in its first group, or else in the second or, rarely, the third.
static bool find_uuid(const uint8_t *text, size_t from, size_t length, struct field *field)
{
    static const size_t group_ends[] = {8, 13, 18};
    for (size_t i = 0; i < ARRAY_SIZE(group_ends) && field->end - from >= group_ends[i]; i++) {
        size_t start = field->end - group_ends[i];
        if (length - start >= UUID_BYTES && text[start + 8] == '-' &&
            is_uuid(text + start, length - start)) {
            *field = (struct field){start, start + UUID_BYTES, FIELD_UUID};
            return true;
        }
    }
    return false;
}

// The first field from @from on. It starts at @length if there is none.
static inline __attribute__((always_inline)) struct field next_field(const uint8_t *text,
                                                                     size_t from, size_t length)
{
    struct field number = {.start = find_digit(text, from, length)};
    for (number.end = number.start; number.end < length && is_digit(text[number.end]);)
        number.end++;

    // Most are plain numbers.
    if (number.start == length ||
        ((number.end == length || (!is_letter(text[number.end]) && text[number.end] != '-')) &&
         (number.start == from || !is_hex(text[number.start - 1]))))
        return number;

    struct field hex = {number.start, number.end, FIELD_HEX};
    bool prefixed = number.end == number.start + 1 && text[number.start] == '0' &&
                    number.end + 1 < length && text[number.end] == 'x' &&
                    is_hex(text[number.end + 1]);
    for (hex.end += prefixed; hex.end < length && is_hex(text[hex.end]);)
        hex.end++;
    if (prefixed)
        return hex;
    while (hex.start > from && is_hex(text[hex.start - 1]))
        hex.start--;
    if (hex.end < length && text[hex.end] == '-' && find_uuid(text, from, length, &hex))
        return hex;

    bool stands_alone = !(hex.start && is_letter(text[hex.start - 1])) &&
                        !(hex.end < length && is_letter(text[hex.end]));
    // "cache12345678" has a number at its end, not a hex id that starts at the "e".
    bool mixed = hex.end > number.end;
    if (stands_alone ? mixed || hex.start < number.start
                     : mixed && hex.end - hex.start >= LEAST_EMBEDDED_HEX)
        return hex;
    return number;
}

uint64_t fold_key(const uint8_t *text, size_t length, uint64_t seed)
{
    uint64_t key = seed;
    for (size_t at = 0; at < length;) {
        struct field field = next_field(text, at, length);
        if (field.start == length && !at)
            return 0;

        // A hex id may happen to be all digits, so the two are not told apart.
        unsigned ending = field.start == length ? 0 : field.kind == FIELD_UUID ? 1 : 2;
        key = XXH3_64bits_withSeed(text + at, field.start - at, key) + ending;
        at = field.end;
    }
    return key | 1ULL << 32;
}

char *fold_name(const char *text)
{
    static const char *const names[] = {
        [FIELD_NUMBER] = "N", [FIELD_HEX] = "HEX", [FIELD_UUID] = "UUID"};
    size_t length = strnlen(text, FOLD_MAX_BYTES);
    char *name = xzalloc(2 * length + 1), *out = name;
    for (size_t at = 0; at < length;) {
        struct field field = next_field((const uint8_t *)text, at, length);
        out = mempcpy(out, text + at, field.start - at);
        if (field.start < length)
            out = stpcpy(out, names[field.kind]);
        at = field.end;
    }
    return name;
}

size_t fold_from_utf16(const uint8_t *text, size_t bytes, uint8_t *out)
{
    size_t length = 0;
    for (size_t i = 0; i + 1 < bytes; i += 2) {
        unsigned point = text[i] | (unsigned)text[i + 1] << 8;
        if (point >= 0x80)
            out[length++] = (uint8_t)(0xc0 | point >> 6);
        out[length++] = (uint8_t)(point >= 0x80 ? 0x80 | (point & 0x3f) : point);
    }
    return length;
}
