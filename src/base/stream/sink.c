#include "base/stream/sink.h"

#include <zstd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/parallel.h"

#define ZSTD_LEVEL 1
#define MAX_WORKERS 4
#define WORKERS_BYTES (256 * MIB) // ample for their buffers and stacks

struct sink {
    struct outfile *file;
    ZSTD_CCtx *zstd; // or NULL
    uint64_t written_bytes;
    uint8_t zeros[128 * KIB], packed[256 * KIB];
};

struct sink *sink_new(struct outfile *file, bool compress)
{
    struct sink *sink = xzalloc(sizeof(*sink));
    sink->file = file;
    if (!compress)
        return sink;

    sink->zstd = ZSTD_createCCtx();
    if (!sink->zstd)
        alloc_fail();
    size_t cores = MIN(parallel_core_count(), MAX_WORKERS);
    ZSTD_CCtx_setParameter(sink->zstd, ZSTD_c_compressionLevel, ZSTD_LEVEL);
    ZSTD_CCtx_setParameter(sink->zstd, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setParameter(sink->zstd, ZSTD_c_nbWorkers,
                           alloc_left_bytes() < WORKERS_BYTES ? 0 : (int)cores);
    return sink;
}

void sink_free(struct sink *sink)
{
    if (sink)
        ZSTD_freeCCtx(sink->zstd);
    free(sink);
}

bool sink_takes_holes(const struct sink *sink)
{
    return !sink->zstd && outfile_takes_holes(sink->file);
}

static struct error *emit(struct sink *sink, const void *data, size_t bytes)
{
    sink->written_bytes += bytes;
    return outfile_write(sink->file, data, bytes);
}

static struct error *pack(struct sink *sink, ZSTD_inBuffer in, ZSTD_EndDirective directive)
{
    for (size_t left = 1; directive == ZSTD_e_end ? left > 0 : in.pos < in.size;) {
        ZSTD_outBuffer out = {sink->packed, sizeof(sink->packed), 0};
        left = ZSTD_compressStream2(sink->zstd, &out, &in, directive);
        if (ZSTD_isError(left))
            return error_new(ERR_OS, "cannot compress with zstd: %s", ZSTD_getErrorName(left));
        TRY(emit(sink, sink->packed, out.pos));
    }
    return NULL;
}

struct error *sink_write(struct sink *sink, const void *data, size_t bytes)
{
    return sink->zstd ? pack(sink, (ZSTD_inBuffer){data, bytes, 0}, ZSTD_e_continue)
                      : emit(sink, data, bytes);
}

struct error *sink_write_zeros(struct sink *sink, uint64_t bytes)
{
    if (sink_takes_holes(sink))
        return bytes ? outfile_skip(sink->file, bytes) : NULL;
    for (; bytes; bytes -= MIN(bytes, sizeof(sink->zeros)))
        TRY(sink_write(sink, sink->zeros, MIN(bytes, sizeof(sink->zeros))));
    return NULL;
}

struct error *sink_write_sparse(struct sink *sink, const uint8_t *data, size_t bytes)
{
    for (size_t run; bytes; data += run, bytes -= run) {
        bool zero = false;
        run = sink_takes_holes(sink) ? file_page_run(data, bytes, &zero) : bytes;
        TRY(zero ? sink_write_zeros(sink, run) : sink_write(sink, data, run));
    }
    return NULL;
}

struct error *sink_finish(struct sink *sink, uint64_t *ret_bytes)
{
    if (sink->zstd)
        TRY(pack(sink, (ZSTD_inBuffer){0}, ZSTD_e_end));
    *ret_bytes = sink->written_bytes;
    return NULL;
}
