#include "base/base64.h"

#include <stdint.h>

#include "base/alloc.h"

char *base64_encode(const void *data, size_t bytes)
{
    static const char digits[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";
    char *text = xzalloc((bytes + 2) / 3 * 4 + 1), *out = text;
    for (size_t at = 0; at < bytes; at += 3) {
        size_t count = MIN(bytes - at, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < count; i++)
            group |= (uint32_t)((const uint8_t *)data)[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            *out++ = digits[i <= count ? group >> (18 - 6 * i) & 0x3f : 64];
    }
    return text;
}
