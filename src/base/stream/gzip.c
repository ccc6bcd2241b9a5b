#include "base/stream/gzip.h"

#include <limits.h>

#define ZLIB_CONST
#include <zlib.h>

#define CHUNK_BYTES (64 * KIB)

struct error *gzip_pack(const void *data, size_t bytes, byte_list *out)
{
    if (bytes > UINT_MAX)
        return error_new(ERR_UNSUPPORTED, "cannot compress more than 4 GiB at once");

    z_stream stream = {.next_in = data, .avail_in = (uInt)bytes};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, 8,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return error_new(ERR_OS, "cannot start zlib");

    int status = Z_OK;
    while (status == Z_OK) {
        VEC_RESERVE(out, CHUNK_BYTES);
        stream.next_out = out->items + out->count;
        stream.avail_out = CHUNK_BYTES;
        status = deflate(&stream, Z_FINISH);
        out->count += CHUNK_BYTES - stream.avail_out;
    }
    deflateEnd(&stream);
    return status == Z_STREAM_END
               ? NULL
               : error_new(ERR_OS, "cannot compress with gzip: %s", zError(status));
}
