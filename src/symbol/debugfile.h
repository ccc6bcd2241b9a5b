// Finds the separate file that holds a binary's debugging information.
#pragma once

#include <stdint.h>

/** What is known of the file. A candidate must have the build id, or else the checksum. */
struct debugfile_query {
    int root_fd;             // of the process
    const char *binary_path; // in that root
    const char *build_id;    // in hex; may be empty
    const char *link_name;   // from .gnu_debuglink or .gnu_debugaltlink; may be NULL
    uint32_t link_crc;
    char **rejected_path; // if it points to NULL, gets that of a candidate of another build
};

/** Looks among those that the user has named, by build id and by name under the process's root, and
 *  then by build id under heapsnap's own. Returns a descriptor, or -1. */
int debugfile_open(const struct debugfile_query *query);
