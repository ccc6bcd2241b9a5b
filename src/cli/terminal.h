// Fits text to the width of a terminal. What goes to a file or a pipe never depends on one.
#pragma once

#include <stddef.h>
#include <stdio.h>

#define TERMINAL_UNLIMITED 100000

/** From now on, a stream that has no descriptor is taken to end up on standard output. */
void terminal_assume_stdout(void);

/** The width of the terminal behind @out, which $COLUMNS overrides, or TERMINAL_UNLIMITED. */
size_t terminal_columns(FILE *out);

/** What is left of a line of @out after @used_columns, but always enough to say something. */
size_t terminal_room(FILE *out, size_t used_columns);

/** Prints @text and a newline, breaking it at spaces. The cursor is at column @indent, and further
 *  lines start there too. */
void terminal_wrap(FILE *out, size_t indent, const char *text);
