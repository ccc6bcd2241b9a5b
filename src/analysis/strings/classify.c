#include "analysis/strings/classify.h"

#include "base/text.h"

#define UTF16_LIMIT 0x800 // above it, any two letters of ASCII text would pass for a character

static bool is_ascii_text(uint32_t point)
{
    return point - ' ' < 0x7f - ' ' || point == '\t';
}

void classify_portable(const uint8_t *bytes, size_t words, uint64_t *ascii, uint64_t *leads)
{
    for (size_t i = 0; i < words; i++, bytes += 64) {
        ascii[i] = leads[i] = 0;
        for (unsigned bit = 0; bit < 64; bit++) {
            bool is_lead = bytes[bit] >= 0xc2 && bytes[bit] <= 0xf4 && bytes[bit + 1] >> 6 == 2;
            ascii[i] |= (uint64_t)is_ascii_text(bytes[bit]) << bit;
            leads[i] |= (uint64_t)is_lead << bit;
        }
    }
}

static void add_sequences(const uint8_t *bytes, size_t words, const uint64_t *leads, uint64_t *text)
{
    for (size_t i = 0; i < words; i++) {
        for (uint64_t left = leads[i]; left; left &= left - 1) {
            unsigned bit = (unsigned)__builtin_ctzll(left);
            uint32_t point;
            size_t length = text_decode(bytes + i * 64 + bit, &point);
            if (!length || !text_is_harmless(point))
                continue;
            uint64_t bits = (1U << length) - 1;
            text[i] |= bits << bit;
            text[i + 1] |= bits >> 1 >> (63 - bit);
        }
    }
}

classify_function *classify_fastest(void)
{
    return classify_with_vectors() ?: classify_portable;
}

static void classify_utf16(const uint8_t *bytes, size_t words, uint64_t *text)
{
    for (size_t i = 0; i < words; i++, bytes += 64) {
        text[i] = 0;
        for (unsigned bit = 0; bit < 64; bit += 2) {
            uint32_t point = bytes[bit] | (uint32_t)bytes[bit + 1] << 8;
            bool is_text = is_ascii_text(point) || point - 0xa0 < UTF16_LIMIT - 0xa0;
            text[i] |= (is_text ? 3ULL : 0) << bit;
        }
    }
}

void classify_text(const uint8_t *bytes, size_t words, enum strings_encoding encoding,
                   uint64_t *text, uint64_t *scratch)
{
    if (encoding == ENCODING_UTF16)
        classify_utf16(bytes, words, text);
    else
        classify_fastest()(bytes, words, text, scratch);
    if (encoding == ENCODING_UTF8)
        add_sequences(bytes, words, scratch, text);
}
