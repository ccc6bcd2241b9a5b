#include "base/stream/unpack.h"

#include <bzlib.h>
#include <limits.h>
#include <lz4frame.h>
#include <lzma.h>
#include <string.h>
#include <zstd.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/alloc.h"
#include "base/stream/gzip.h"

#define ZSTD_MAX_WINDOW_LOG 31 // as `zstd --long=31` writes
#define XZ_MAX_MEMORY_BYTES (2 * GIB)

// zlib, xz and bzip2 have the same four members in their streams.
#define STEP_STREAM(stream, buffers, call)                                                 \
    ({                                                                                     \
        (stream)->next_in = (void *)(buffers)->in;                                         \
        (stream)->avail_in = (unsigned)MIN((buffers)->in_end - (buffers)->in, INT_MAX);    \
        (stream)->next_out = (void *)(buffers)->out;                                       \
        (stream)->avail_out = (unsigned)MIN((buffers)->out_end - (buffers)->out, INT_MAX); \
        int result_ = (call);                                                              \
        (buffers)->in = (const uint8_t *)(stream)->next_in;                                \
        (buffers)->out = (uint8_t *)(stream)->next_out;                                    \
        result_;                                                                           \
    })

static void *started(void *state, bool succeeded)
{
    if (!succeeded)
        alloc_fail();
    return state;
}

static enum unpack_status status_of(bool ended, bool sound)
{
    return ended ? UNPACK_END : sound ? UNPACK_MORE : UNPACK_DAMAGED;
}

static void *gzip_begin(void)
{
    z_stream *stream = xzalloc(sizeof(*stream));
    return started(stream, inflateInit2(stream, GZIP_WINDOW_BITS) == Z_OK);
}

static enum unpack_status gzip_step(void *state, struct unpack_buffers *buffers)
{
    int result = STEP_STREAM((z_stream *)state, buffers, inflate(state, Z_NO_FLUSH));
    return status_of(result == Z_STREAM_END, result == Z_OK || result == Z_BUF_ERROR);
}

static void gzip_end(void *state)
{
    inflateEnd(state);
    free(state);
}

static void *xz_begin(void)
{
    lzma_stream *stream = xzalloc(sizeof(*stream));
    return started(stream, lzma_stream_decoder(stream, XZ_MAX_MEMORY_BYTES, 0) == LZMA_OK);
}

static enum unpack_status xz_step(void *state, struct unpack_buffers *buffers)
{
    int result = STEP_STREAM((lzma_stream *)state, buffers, lzma_code(state, LZMA_RUN));
    return status_of(result == LZMA_STREAM_END, result == LZMA_OK || result == LZMA_BUF_ERROR);
}

static void xz_end(void *state)
{
    lzma_end(state);
    free(state);
}

static void *bzip2_begin(void)
{
    bz_stream *stream = xzalloc(sizeof(*stream));
    return started(stream, BZ2_bzDecompressInit(stream, 0, 0) == BZ_OK);
}

static enum unpack_status bzip2_step(void *state, struct unpack_buffers *buffers)
{
    int result = STEP_STREAM((bz_stream *)state, buffers, BZ2_bzDecompress(state));
    return status_of(result == BZ_STREAM_END, result == BZ_OK);
}

static void bzip2_end(void *state)
{
    BZ2_bzDecompressEnd(state);
    free(state);
}

static void *zstd_begin(void)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();
    return started(context, context && !ZSTD_isError(ZSTD_DCtx_setParameter(
                                           context, ZSTD_d_windowLogMax, ZSTD_MAX_WINDOW_LOG)));
}

static enum unpack_status zstd_step(void *state, struct unpack_buffers *buffers)
{
    ZSTD_inBuffer in = {buffers->in, (size_t)(buffers->in_end - buffers->in), 0};
    ZSTD_outBuffer out = {buffers->out, (size_t)(buffers->out_end - buffers->out), 0};
    size_t result = ZSTD_decompressStream(state, &out, &in);
    buffers->in += in.pos;
    buffers->out += out.pos;
    return status_of(result == 0, !ZSTD_isError(result));
}

static void zstd_end(void *state)
{
    ZSTD_freeDCtx(state);
}

static void *lz4_begin(void)
{
    LZ4F_dctx *context = NULL;
    size_t result = LZ4F_createDecompressionContext(&context, LZ4F_VERSION);
    return started(context, !LZ4F_isError(result));
}

static enum unpack_status lz4_step(void *state, struct unpack_buffers *buffers)
{
    size_t in_bytes = (size_t)(buffers->in_end - buffers->in);
    size_t out_bytes = (size_t)(buffers->out_end - buffers->out);
    size_t result = LZ4F_decompress(state, buffers->out, &out_bytes, buffers->in, &in_bytes, NULL);
    if (LZ4F_isError(result))
        return UNPACK_DAMAGED;
    buffers->in += in_bytes;
    buffers->out += out_bytes;
    return status_of(result == 0, true);
}

static void lz4_end(void *state)
{
    LZ4F_freeDecompressionContext(state);
}

const struct unpack_format *unpack_detect(const uint8_t *start, size_t bytes)
{
    static const struct {
        const char *magic;
        struct unpack_format format;
    } known[] = {
        {"\x1f\x8b\x08", {"gzip", gzip_begin, gzip_step, gzip_end}},
        {"\xfd\x37zXZ", {"xz", xz_begin, xz_step, xz_end}},
        {"BZh", {"bzip2", bzip2_begin, bzip2_step, bzip2_end}},
        {"\x28\xb5\x2f\xfd", {"zstd", zstd_begin, zstd_step, zstd_end}},
        {"\x50\x2a\x4d\x18", {"zstd", zstd_begin, zstd_step, zstd_end}}, // pzstd's first frame
        {"\x04\x22\x4d\x18", {"lz4", lz4_begin, lz4_step, lz4_end}},
    };
    for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
        size_t length = strlen(known[i].magic);
        if (bytes >= length && memcmp(start, known[i].magic, length) == 0)
            return &known[i].format;
    }
    return NULL;
}
