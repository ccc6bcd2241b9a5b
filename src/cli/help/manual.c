// The manual page: doc/heapsnap.1.in, with the parts that the command table knows filled in.
#include <string.h>

#include "base/alloc.h"
#include "base/embed.h"
#include "cli/help/help.h"

EMBED(help_manual_template, "generated/heapsnap.1.in");

static void print_escaped(FILE *out, const char *text)
{
    fputs("\\&", out); // or a leading dot would start a request
    for (; *text; text++) {
        if (*text == '-')
            fputs("\\-", out);
        else if (*text == '\\')
            fputs("\\e", out);
        else
            fputc(*text, out);
    }
}

static void print_synopsis(FILE *out, const struct command *command)
{
    fputs("\\fBheapsnap\\fR ", out);
    print_escaped(out, command->synopsis);
    fputc('\n', out);
}

static void print_options(FILE *out, const struct command_option *options)
{
    for (const struct command_option *option = options; option->name; option++) {
        fputs(".TP\n", out);
        if (option->letter)
            fprintf(out, "\\fB\\-%c\\fR, ", option->letter);
        fputs("\\fB\\-\\-", out);
        print_escaped(out, option->name);
        if (option->value_name) {
            fputs("\\fR \\fI", out);
            print_escaped(out, option->value_name);
        }
        fputs("\\fR\n", out);
        print_escaped(out, option->help);
        fputc('\n', out);
    }
}

static void print_synopses(FILE *out)
{
    for (const struct command *const *command = commands; *command; command++) {
        fputs(command == commands ? "" : ".br\n", out);
        print_synopsis(out, *command);
    }
}

static void print_commands(FILE *out)
{
    print_options(out, command_common_options);
    for (const struct command *const *command = commands; *command; command++) {
        fprintf(out, ".SS %s\n", (*command)->name);
        print_synopsis(out, *command);
        fputs(".PP\n", out);
        print_escaped(out, (*command)->summary);
        fputs(".\n", out);
        print_options(out, (*command)->options);
    }
}

void help_print_manual(FILE *out)
{
    AUTO(freep)
    char *page = xasprintf("%.*s", (int)(help_manual_template_end - help_manual_template),
                           (const char *)help_manual_template);
    char *rest = page;
    for (const char *line; (line = strsep(&rest, "\n")) && rest;) {
        if (strcmp(line, "@SYNOPSES@") == 0)
            print_synopses(out);
        else if (strcmp(line, "@COMMANDS@") == 0)
            print_commands(out);
        else
            fprintf(out, "%s\n", line);
    }
}
