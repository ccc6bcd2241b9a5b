// Tells the outputs that are being written about each file that heapsnap opens for reading, so that
// none of them replaces an input, or is open to more users than the data that it came from.
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

struct opened_watch {
    struct stat replaced; // the file that the output will replace; all zeros for none
    gid_t group;          // of the output
    mode_t mode;          // of the output, which only ever narrows
    char *input_path;     // by which `replaced` was opened, or NULL
    struct opened_watch *next;
};

void opened_add_watch(struct opened_watch *watch);

/** Also frees its input_path. The watch need not have been added. */
void opened_remove_watch(struct opened_watch *watch);

/** Narrows watch->mode to what the file at @path allows. */
void opened_narrow(struct opened_watch *watch, const char *path);

/** @fd has been opened as @path, which may be NULL. @holds_data unless it is only code or symbols.
 */
void opened_note(int fd, const char *path, bool holds_data);

/** The file that was opened as @path has turned out to be no input. */
void opened_forget(const char *path);

/** The path of an input that some output would replace, or NULL. */
const char *opened_conflict(void);
