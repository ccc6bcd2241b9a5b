// The compression formats that heapsnap reads, behind one interface.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define UNPACK_MAGIC_BYTES 6

/** A step moves both pointers on by what it has read and written. */
struct unpack_buffers {
    const uint8_t *in, *in_end;
    uint8_t *out, *out_end;
};

enum unpack_status {
    UNPACK_MORE,
    UNPACK_END, // of one stream; another may follow, which needs a new state
    UNPACK_DAMAGED,
};

struct unpack_format {
    const char *name;
    void *(*begin)(void); // aborts without memory
    enum unpack_status (*step)(void *state, struct unpack_buffers *buffers);
    void (*end)(void *state);
};

/** The format of a file that starts with these bytes, or NULL if it is not compressed. */
const struct unpack_format *unpack_detect(const uint8_t *start, size_t bytes);
