// Reads a command's arguments, by its table of options.
#pragma once

#include "cli/command.h"

/** Parses @argv into @settings. Returns true if the command is to go on. Otherwise it has printed
 *  the help or the error, and *@ret_status is the exit status. */
bool command_parse(const struct command *command, int argc, char **argv, void *settings,
                   int *ret_status);
