#include "base/gzip.h"

#include <limits.h>

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW_BITS (15 + 16) // 16 asks zlib for a gzip header

struct error *gzip_write(struct outfile *file, const void *data, size_t bytes)
{
    if (bytes > UINT_MAX)
        return error_new(ERR_UNSUPPORTED, "cannot compress more than 4 GiB at once");

    z_stream stream = {.next_in = data, .avail_in = (uInt)bytes};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, 8,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return error_new(ERR_OS, "cannot start zlib");

    struct error *err = NULL;
    int status = Z_OK;
    while (status == Z_OK && !err) {
        unsigned char chunk[64 * KIB];
        stream.next_out = chunk;
        stream.avail_out = sizeof(chunk);
        status = deflate(&stream, Z_FINISH);
        err = outfile_write(file, chunk, sizeof(chunk) - stream.avail_out);
    }
    deflateEnd(&stream);
    if (!err && status != Z_STREAM_END)
        return error_new(ERR_OS, "zlib failed with status %d", status);
    return err;
}
