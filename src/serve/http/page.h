// The live page: the report of the stored series, of a time within it, or of two versions.
#pragma once

#include "serve/store/archive.h"

/** For a worker that does nothing else, since it gives up its privileges before it parses anything.
 *  The text of @request is what is wrong with the recording or with storing it, if anything. */
MUST_CHECK struct error *page_render(const struct archive *archive,
                                     const struct wire_message *request, int *ret_blob);
