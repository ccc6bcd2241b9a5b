// What --version prints.
#pragma once

#include <stdio.h>

/** The name and the version, then a line for each optional part that this build lacks. */
void version_print(FILE *out);
