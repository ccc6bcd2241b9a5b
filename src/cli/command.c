#include "cli/command.h"

#include <getopt.h>
#include <limits.h>
#include <string.h>

#include "base/units.h"
#include "base/vec.h"
#include "cli/message.h"

#define FIRST_LONG_ONLY 256
#define ARGUMENT_KEY 1 // what getopt returns for an argument that is no option

void command_print_help(const struct command *command, FILE *out)
{
    fprintf(out, "Usage: heapsnap %s\n\n%s.\n\nOptions:\n", command->synopsis, command->summary);
    for (const struct command_option *option = command->options; option->name; option++) {
        AUTO(freep)
        char *flag =
            xasprintf("--%s %s", option->name, option->value_name ? option->value_name : "");
        if (option->letter)
            fprintf(out, "  -%c, %-27s %s\n", option->letter, flag, option->help);
        else
            fprintf(out, "      %-27s %s\n", flag, option->help);
    }
    fprintf(out, "  -h, %-27s %s\n", "--help", "show this");
    if (command != commands[0])
        return;

    fputs("\nCommands, each with a --help of its own:\n", out);
    for (const struct command *const *other = commands; *other; other++)
        fprintf(out, "  %-9s%s\n", (*other)->name, (*other)->summary);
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
    if (key == ':')
        return error_new(ERR_USAGE, "%s needs a value", argument);
    for (const struct command_option *option = command->options; option->name; option++) {
        if (key == key_of(command, option) && !is_abbreviated(argument, option->name))
            return error_wrap(option->set((char *)settings + option->offset, optarg), "--%s",
                              option->name);
    }
    return error_new(ERR_USAGE, "unknown option '%s'", argument);
}

static struct error *add_argument(const struct command *command, const char *argument,
                                  void *settings)
{
    if (!command->add_argument)
        return error_new(ERR_USAGE, "unexpected argument '%s'", argument);
    return command->add_argument(settings, argument);
}

bool command_parse(const struct command *command, int argc, char **argv, void *settings,
                   int *ret_status)
{
    AUTO(vec_freep) VEC(struct option) long_options = {0};
    char letters[64] = "-:h";
    for (const struct command_option *option = command->options; option->name; option++) {
        VEC_PUSH(&long_options, {option->name, option->value_name ? required_argument : no_argument,
                                 NULL, key_of(command, option)});
        if (option->letter)
            snprintf(letters + strlen(letters), 3, "%c%s", option->letter,
                     option->value_name ? ":" : "");
    }
    VEC_PUSH(&long_options, {"help", no_argument, NULL, 'h'});
    VEC_PUSH(&long_options, {0});

    message_set_command(command == commands[0] ? NULL : command->name);
    struct error *err = NULL;
    while (!err && optind < argc) {
        const char *argument = argv[optind];
        int key = getopt_long(argc, argv, letters, long_options.items, NULL);
        if (key == 'h') {
            command_print_help(command, stdout);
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

struct error *command_set_size(void *field, const char *value)
{
    return units_parse_size(value, field);
}
