// C++ and Rust names as their authors wrote them.
#pragma once

/** The caller frees the result, which is a copy of @symbol if that is not mangled. */
char *demangle(const char *symbol);
