// What has to be taken from a process while it is paused: its mappings, its registers, and the
// memory that will not keep.
#pragma once

#include "process/pause.h"

struct capture_thread {
    pid_t tid;
    struct user_regs_struct regs;
    size_t vector_offset, vector_bytes; // its XSAVE area, or just the FXSAVE part, in `vectors`
};

/** Memory that was copied. */
struct capture_copy {
    uint64_t start, end;
    uint64_t offset; // in the file of copies
};

/** Starts as all zeros. */
struct capture {
    VEC(char) maps_text; // ends in a NUL
    VEC(struct capture_thread) threads;
    VEC(uint8_t) vectors;
    VEC(struct capture_copy) copies; // by address
};

void capture_free(struct capture *capture);

/** Also brings pause->maps up to date. */
MUST_CHECK struct error *capture_state(struct pause *pause, struct capture *capture);

/** Whether a clone would lack the contents of @mapping, which has its details, and they are wanted.
 */
bool capture_is_unforked(const struct mapping *mapping, bool dont_dump_too);

/** Copies to @fd what is touched of the mappings that @details, from before, show to be unforked.
 */
MUST_CHECK struct error *capture_unforked(const struct pause *pause, const struct maps *details,
                                          bool dont_dump_too, int fd, struct capture *capture);

/** Copies to @fd the part of each stack that is in use, up to a MiB. */
MUST_CHECK struct error *capture_stacks(const struct pause *pause, int fd, struct capture *capture);

/** Pass a capture from one process of ours to another. They fail if the other has gone. */
MUST_CHECK bool capture_send(int fd, const struct capture *capture);
MUST_CHECK bool capture_receive(int fd, struct capture *capture);
