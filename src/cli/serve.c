#include "cli/command.h"
#include "cli/message.h"

static int run_serve(int argc, char **argv)
{
    (void)argc, (void)argv;
    return message_failure(error_new(ERR_UNSUPPORTED, "serve is not built yet"));
}

const struct command cmd_serve = {
    .name = "serve",
    .synopsis = "serve [OPTION...] (-p PID | -n NAME)",
    .summary = "Profile a process continuously, and serve the profiles over HTTP",
    .options = (const struct command_option[]){{0}},
    .run = run_serve,
};
