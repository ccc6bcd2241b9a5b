// What the two halves of the pclntab reader share: where the parts of a table lie.
#pragma once

#include "symbol/pclntab.h"

#define PCLNTAB_CACHED_PAGES 64

struct pclntab {
    const struct binary *binary;
    char *version;
    unsigned release;
    bool has_start_lines; // from Go 1.20, which changed two kinds of record
    uint64_t function_count;
    uint64_t text_addr, names_addr, units_addr, files_addr, values_addr, functions_addr;
    uint64_t function_data_addr;
    int wrapper_kind; // -1 if unknown

    uint64_t cached[PCLNTAB_CACHED_PAGES]; // page numbers plus one
    uint8_t cache[PCLNTAB_CACHED_PAGES][MIN_PAGE_BYTES];
};

/** Fills in the version and the addresses, given the binary. */
MUST_CHECK struct error *pclntab_locate(struct pclntab *table);
