// Reads a file, a pipe or standard input ("-") from start to end, and unpacks it if its first bytes
// say that it is compressed with zstd, xz, lz4, gzip or bzip2.
#pragma once

#include <stdint.h>

#include "base/error.h"

struct infile;

/** With @unpack false the bytes come as they are. */
MUST_CHECK struct error *infile_open(const char *path, bool unpack, struct infile **ret);
void infile_close(struct infile *file);
DEFINE_CLEANUP(struct infile *, infile_close)

/** Fills @buffer, unless the file ends first. *@ret_bytes is what was read, even on failure.
 *  Fails with ERR_FORMAT if the compressed data is damaged or cut short. */
MUST_CHECK struct error *infile_read(struct infile *file, void *buffer, size_t bytes,
                                     size_t *ret_bytes);

/** The file's descriptor if it is a regular file that needs no unpacking, and so can be read at any
 *  offset; else -1. It stays @file's. */
int infile_plain_fd(const struct infile *file);

/** After ERR_FORMAT: how much of what was read may be used. A checksum covers a whole stream, so
 *  damage anywhere in one spoils all of it. One that is merely cut short is good up to the cut. */
uint64_t infile_sound_bytes(const struct infile *file);
