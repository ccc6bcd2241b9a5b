#include "cli/command.h"

#include <limits.h>
#include <string.h>
#include <sys/types.h>

#include "base/units.h"
#include "cli/suggest.h"

const struct command_option command_common_options[] = {
    {.name = "help", .letter = 'h', .help = "show the options"},
    {.name = "version", .letter = 'V', .help = "show the version, and what this build lacks"},
    {0},
};

struct error *command_find(const char *name, const struct command **ret)
{
    struct suggestion meant = {.typed = name, .typed_bytes = strlen(name)};
    for (const struct command *const *command = commands; *command; command++) {
        if (strcmp(name, (*command)->name) == 0) {
            *ret = *command;
            return NULL;
        }
        suggest_consider(&meant, (*command)->name);
    }
    if (meant.best)
        return error_new(ERR_USAGE, "unknown command '%s' (did you mean %s?)", name, meant.best);
    if (strcmp(name, "version") == 0)
        return error_new(ERR_USAGE, "unknown command '%s' (did you mean --version?)", name);
    return error_new(ERR_USAGE, "unknown command '%s'", name);
}

// The option of @command whose name is closest to @argument, with any dashes and value taken off.
struct error *command_set_flag(void *field, const char *value __attribute__((unused)))
{
    *(bool *)field = true;
    return NULL;
}

struct error *command_set_text(void *field, const char *value)
{
    *(const char **)field = value;
    return *value ? NULL : error_new(ERR_USAGE, "the value is empty");
}

struct error *command_set_pid(void *field, const char *value)
{
    uint64_t pid;
    if (error_failed(units_parse_count(value, INT_MAX, &pid)) || !pid)
        return error_new(ERR_USAGE, "'%s' is not a process id", value);
    if (*(pid_t *)field)
        return error_new(ERR_USAGE, "name only one process");
    *(pid_t *)field = (pid_t)pid;
    return NULL;
}

struct error *command_set_count(void *field, const char *value)
{
    return units_parse_count(value, UINT64_MAX, field);
}
