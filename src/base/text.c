#include "base/text.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

size_t text_decode(const unsigned char *bytes, uint32_t *ret_point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};

    *ret_point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;

    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    *ret_point &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *ret_point = *ret_point << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *ret_point >= 0xd800 && *ret_point <= 0xdfff;
    return *ret_point < smallest[length] || *ret_point > 0x10ffff || surrogate ? 0 : length;
}

bool text_is_harmless(uint32_t point)
{
    bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
    bool reorders = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return !control && !reorders;
}

// XML and cairo refuse these.
static bool is_noncharacter(uint32_t point)
{
    return (point & 0xfffe) == 0xfffe || (point >= 0xfdd0 && point <= 0xfdef);
}

char *text_sanitize(const char *text)
{
    char *clean = xzalloc(strlen(text) * 4 + 1);
    char *out = clean;
    for (const unsigned char *in = (const unsigned char *)text; *in;) {
        uint32_t point;
        size_t length = text_decode(in, &point);
        if (length && text_is_harmless(point) && !is_noncharacter(point)) {
            out = mempcpy(out, in, length);
            in += length;
        } else {
            out += snprintf(out, 5, "\\x%02x", *in++);
        }
    }
    return clean;
}

int text_fit(const char *text, size_t max_bytes)
{
    size_t length = strnlen(text, max_bytes);
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    return (int)length;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

char *text_copy_without(const char *text, const char *suffix)
{
    return xstrndup(text, strlen(text) - (text_ends_with(text, suffix) ? strlen(suffix) : 0));
}

char *text_quote_for_shell(const char *path)
{
    const char *prefix = *path == '-' ? "./" : "";
    if (!path[strspn(path, TEXT_PORTABLE_CHARS "/+,:=@")])
        return xasprintf("%s%s", prefix, path);

    AUTO(freep) char *inner = xzalloc(strlen(path) * 4 + 1);
    for (char *out = inner; *path; path++)
        out = *path == '\'' ? mempcpy(out, "'\\''", 4) : mempcpy(out, path, 1);
    return xasprintf("'%s%s'", prefix, inner);
}

uint64_t text_field(const char *text, const char *key, uint64_t otherwise)
{
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (!text_starts_with(line, key))
            continue;
        char *end;
        uint64_t number = strtoull(line + strlen(key), &end, 10);
        return end == line + strlen(key) ? otherwise : number;
    }
    return otherwise;
}
