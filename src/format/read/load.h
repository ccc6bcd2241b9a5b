// Reads a profile in whichever format its first bytes announce, and names its frames.
#pragma once

#include "symbol/namer.h"

#define LOAD_MAX_BYTES (256 * MIB) // once unpacked

/** @path may be "-". A profile that has no time of its own gets that of its file, and then
 *  *@ret_undated, unless NULL, is set. Fails with ERR_FORMAT for one that is empty, cut short,
 *  damaged or past a limit. */
MUST_CHECK struct error *load_file(const char *path, struct namer *namer, struct profile **ret,
                                   bool *ret_undated);

/** The same from unpacked bytes, which it may change. @time_ns serves if they hold no time. */
MUST_CHECK struct error *load_bytes(byte_list *bytes, int64_t time_ns, struct namer *namer,
                                    struct profile **ret, bool *ret_undated);

/** The same from the bytes of a file whose frames have their names already. */
MUST_CHECK struct error *load_packed(const void *data, size_t bytes, struct profile **ret);

/** Appends the unpacked bytes of any file, within LOAD_MAX_BYTES. */
MUST_CHECK struct error *load_whole(const char *path, byte_list *bytes);
