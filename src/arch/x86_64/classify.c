#include "arch/classify.h"

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

// The comparisons are signed, so both limits lie on the same side of 0x80.
static AVX2 __m256i is_between(__m256i bytes, int below, int above)
{
    return _mm256_and_si256(_mm256_cmpgt_epi8(bytes, _mm256_set1_epi8((char)below)),
                            _mm256_cmpgt_epi8(_mm256_set1_epi8((char)above), bytes));
}

static AVX2 uint64_t ascii_bits(const uint8_t *at)
{
    __m256i bytes = _mm256_loadu_si256((const __m256i *)at);
    __m256i is_tab = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8('\t'));
    return (uint32_t)_mm256_movemask_epi8(_mm256_or_si256(is_between(bytes, 0x1f, 0x7f), is_tab));
}

static AVX2 uint64_t lead_bits(const uint8_t *at)
{
    __m256i bytes = _mm256_loadu_si256((const __m256i *)at);
    __m256i next = _mm256_loadu_si256((const __m256i *)(at + 1));
    __m256i continues = _mm256_cmpgt_epi8(_mm256_set1_epi8((char)0xc0), next);
    return (uint32_t)_mm256_movemask_epi8(
        _mm256_and_si256(is_between(bytes, 0xc1, 0xf5), continues));
}

static AVX2 void classify_avx2(const uint8_t *bytes, size_t words, uint64_t *ascii, uint64_t *leads)
{
    for (size_t i = 0; i < words; i++, bytes += 64) {
        ascii[i] = ascii_bits(bytes) | ascii_bits(bytes + 32) << 32;
        leads[i] = lead_bits(bytes) | lead_bits(bytes + 32) << 32;
    }
}

classify_function *classify_with_vectors(void)
{
    return __builtin_cpu_supports("avx2") ? classify_avx2 : NULL;
}
