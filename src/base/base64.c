#include "base/base64.h"

#include <resolv.h>
#undef MIN // which that defines too
#undef MAX

#include "base/alloc.h"

char *base64_encode(const void *data, size_t bytes)
{
    size_t capacity = (bytes + 2) / 3 * 4 + 1;
    char *text = xzalloc(capacity);
    b64_ntop(data, bytes, text, capacity);
    return text;
}
