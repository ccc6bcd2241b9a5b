// clang-format off
#include <resolv.h>
#undef MIN // which that defines too
#undef MAX
// clang-format on

#include <string.h>

#include "base/base64.h"

char *base64_encode(const void *data, size_t bytes)
{
    size_t capacity = (bytes + 2) / 3 * 4 + 1;
    char *text = xzalloc(capacity);
    b64_ntop(data, bytes, text, capacity);
    return text;
}

bool base64_decode(const char *text, byte_list *ret)
{
    size_t capacity = strlen(text) / 4 * 3 + 3;
    ret->count = 0;
    VEC_RESERVE(ret, capacity);
    int bytes = b64_pton(text, ret->items, capacity);
    ret->count = (size_t)MAX(bytes, 0);
    return bytes >= 0;
}
