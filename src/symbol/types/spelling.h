// The names of types as a programmer writes them.
#pragma once

/** @name less the standard libraries' namespaces and default arguments: "map<int, string>".
 *  The caller frees it. */
char *spelling_shorten(const char *name);

/** The first argument of the template @name, or NULL. The caller frees it. */
char *spelling_first_argument(const char *name);

/** If the qualified @name is of a standard library, where its last part starts; else NULL. */
const char *spelling_in_library(const char *name);
