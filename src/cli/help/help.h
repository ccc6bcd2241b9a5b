// The command table in other shapes: --help, the manual page and the shells' completions.
#pragma once

#include "cli/command.h"

/** That of the default command lists the other commands too. */
void help_print(FILE *out, const struct command *command);

void help_print_manual(FILE *out);
void help_print_bash(FILE *out);
void help_print_zsh(FILE *out);
