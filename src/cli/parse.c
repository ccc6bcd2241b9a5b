#include "cli/parse.h"

#include <getopt.h>
#include <string.h>

#include "base/vec.h"
#include "cli/help/help.h"
#include "cli/suggest.h"
#include "cli/version.h"
#include "format/format.h"

#define FIRST_LONG_ONLY 256
#define ARGUMENT_KEY 1 // what getopt returns for an argument that is no option

static struct suggestion closest_option(const struct command *command, const char *argument)
{
    const char *name = argument + strspn(argument, "-");
    struct suggestion meant = {.typed = name, .typed_bytes = strcspn(name, "=")};
    for (const struct command_option *option = command->options; option->name; option++)
        suggest_consider(&meant, option->name);
    for (const struct command_option *option = command_common_options; option->name; option++)
        suggest_consider(&meant, option->name);
    return meant;
}

static bool has_option(const struct command *command, const char *argument)
{
    struct suggestion meant = closest_option(command, argument);
    return meant.best && !meant.best_cost;
}

static struct error *unknown_option(const struct command *command, const char *argument)
{
    const char *meant = closest_option(command, argument).best;
    if (meant)
        return error_new(ERR_USAGE, "unknown option '%s' (did you mean --%s?)", argument, meant);
    const struct format *format = format_named(argument + strspn(argument, "-"));
    if (format && has_option(command, "format"))
        return error_new(ERR_USAGE, "unknown option '%s' (did you mean --format %s?)", argument,
                         format->name);

    char owners[128] = "";
    for (const struct command *const *other = commands; *other; other++) {
        size_t used = strlen(owners);
        if (has_option(*other, argument))
            snprintf(owners + used, sizeof(owners) - used, "%s%s", used ? ", " : "",
                     (*other)->name);
    }
    if (*owners)
        return error_new(ERR_USAGE, "unknown option '%s' (it is for %s)", argument, owners);
    return error_new(ERR_USAGE, "unknown option '%s'", argument);
}

static int key_of(const struct command *command, const struct command_option *option)
{
    return option->letter ? option->letter : FIRST_LONG_ONLY + (int)(option - command->options);
}

// An abbreviation would stop working as soon as a new option began the same way.
static bool is_abbreviated(const char *argument, const char *name)
{
    return strncmp(argument, "--", 2) == 0 && strcspn(argument + 2, "=") != strlen(name);
}

static struct error *apply(const struct command *command, int key, const char *argument,
                           void *settings)
{
    // "-output" would pass for "-o utput".
    if (argument[1] != '-' && has_option(command, argument))
        return unknown_option(command, argument);
    if (key == ':')
        return error_new(ERR_USAGE, "%s needs a value", argument);
    for (const struct command_option *option = command->options; option->name; option++) {
        if (key == key_of(command, option) && !is_abbreviated(argument, option->name))
            return error_wrap(option->set((char *)settings + option->offset, optarg), "--%s",
                              option->name);
    }
    return unknown_option(command, argument);
}

static struct error *add_argument(const struct command *command, const char *argument,
                                  void *settings)
{
    if (command->add_argument)
        return command->add_argument(settings, argument);
    const struct command *named;
    bool is_command = command == commands[0] && !error_failed(command_find(argument, &named));
    return error_new(ERR_USAGE, "unexpected argument '%s'%s", argument,
                     is_command ? " (the name of a command comes first)" : "");
}

bool command_parse(const struct command *command, int argc, char **argv, void *settings,
                   int *ret_status)
{
    AUTO(vec_freep) VEC(struct option) long_options = {0};
    char letters[64] = "-:hV";
    for (const struct command_option *option = command->options; option->name; option++) {
        VEC_PUSH(&long_options, {option->name, option->value_name ? required_argument : no_argument,
                                 NULL, key_of(command, option)});
        if (option->letter)
            snprintf(letters + strlen(letters), 3, "%c%s", option->letter,
                     option->value_name ? ":" : "");
    }
    for (const struct command_option *option = command_common_options; option->name; option++)
        VEC_PUSH(&long_options, {option->name, no_argument, NULL, option->letter});
    VEC_PUSH(&long_options, {0});

    message_set_command(command == commands[0] ? NULL : command->name);
    struct error *err = NULL;
    while (!err && optind < argc) {
        const char *argument = argv[optind];
        int key = getopt_long(argc, argv, letters, long_options.items, NULL);
        if (key == 'h' || (key == 'V' && !is_abbreviated(argument, "version"))) {
            if (key == 'h')
                help_print(stdout, command);
            else
                version_print(stdout);
            *ret_status = EXIT_OK;
            return false;
        }
        if (key < 0) // after "--"
            break;
        err = key == ARGUMENT_KEY ? add_argument(command, optarg, settings)
                                  : apply(command, key, argument, settings);
    }
    for (; !err && optind < argc; optind++)
        err = command->add_rest ? command->add_rest(settings, argv[optind])
                                : add_argument(command, argv[optind], settings);
    if (err)
        *ret_status = message_failure(err);
    return !err;
}
