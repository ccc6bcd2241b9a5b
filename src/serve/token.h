// Secrets that are kept in files. No error quotes one.
#pragma once

#include "base/error.h"

#define TOKEN_MAX_BYTES 8192

/** The one word in the file, without the white space around it. The caller frees it. @path is only
 *  for errors. */
MUST_CHECK struct error *token_read(int fd, const char *path, char **ret);
MUST_CHECK struct error *token_read_file(const char *path, char **ret);
