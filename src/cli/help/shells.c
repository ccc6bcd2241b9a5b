// Completion for bash and zsh. What an option takes is told from the name of its value.
#include <string.h>

#include "base/embed.h"
#include "base/vec.h"
#include "cli/help/help.h"
#include "format/format.h"
#include "record/type.h"

#define WORD_CHARS "abcdefghijklmnopqrstuvwxyz0123456789-"

EMBED(help_bash_template, "generated/completion.bash");

// What is not a list of words: its name in completion.bash, and zsh's function for it.
static const struct kind {
    const char *bash, *zsh;
} pids = {"PID", "_pids"}, programs = {"PROGRAM", "_process_names -a"}, files = {"FILE", "_files"},
  folders = {"DIR", "_files -/"};

struct values {
    const struct kind *kind; // or NULL
    string_list words;
};

static void values_free(struct values *values)
{
    string_list_free(&values->words);
}

// These have too many choices to list in the name of their value.
static void add_named_choices(const char *option, string_list *words)
{
    for (size_t i = 0; strcmp(option, "format") == 0 && formats[i].name; i++) {
        if (formats[i].write)
            string_list_add(words, "%s", formats[i].name);
    }
    for (size_t i = 0; strcmp(option, "view") == 0 && format_view_names[i]; i++)
        string_list_add(words, "%s", format_view_names[i]);
    for (size_t i = 0; strcmp(option, "type") == 0 && i < RECORD_TYPE_COUNT; i++)
        string_list_add(words, "%s", record_types[i].name);
}

static struct values values_of_option(const struct command_option *option)
{
    struct values values = {0};
    const char *name = option->value_name;
    if (strcmp(name, "PID") == 0)
        values.kind = &pids;
    else if (strcmp(option->name, "name") == 0)
        values.kind = &programs;
    else if (strstr(name, "FILE") || strstr(name, "CORE"))
        values.kind = &files;
    else if (strcmp(name, "DIR") == 0)
        values.kind = &folders;

    for (size_t bytes; *name; name += bytes + (name[bytes] == '|')) {
        bytes = strcspn(name, "|");
        if (strspn(name, WORD_CHARS) == bytes)
            string_list_add(&values.words, "%.*s", (int)bytes, name);
    }
    if (!values.words.count)
        add_named_choices(option->name, &values.words);
    return values;
}

static struct values values_of_arguments(const struct command *command)
{
    struct values values = {0};
    if (command == &cmd_help) {
        for (const struct command *const *other = commands; *other; other++)
            string_list_add(&values.words, "%s", (*other)->name);
    } else if (command->add_argument) {
        values.kind = command->add_argument == command_set_pid ? &pids : &files;
    }
    return values;
}

static void print_words(FILE *out, const string_list *words)
{
    VEC_FOREACH (word, words)
        fprintf(out, "%s%s", word == words->items ? "" : " ", *word);
}

static void print_bash_values(FILE *out, struct values values)
{
    fputs(") echo '", out);
    if (values.kind)
        fputs(values.kind->bash, out);
    else
        print_words(out, &values.words);
    fputs("' ;;\n", out);
    values_free(&values);
}

static void print_bash_command(FILE *out, const struct command *command)
{
    fprintf(out, "    %s:options) echo '", command->name);
    for (const struct command_option *option = command->options; option->name; option++)
        fprintf(out, "--%s ", option->name);
    for (const struct command_option *option = command_common_options; option->name; option++)
        fprintf(out, "--%s ", option->name);
    fprintf(out, "' ;;\n    %s:arguments", command->name);
    print_bash_values(out, values_of_arguments(command));
    if (command->add_rest)
        fprintf(out, "    %s:rest) echo COMMAND ;;\n", command->name);

    for (const struct command_option *option = command->options; option->name; option++) {
        if (!option->value_name)
            continue;
        fprintf(out, "    %s:--%s", command->name, option->name);
        if (option->letter)
            fprintf(out, " | %s:-%c", command->name, option->letter);
        print_bash_values(out, values_of_option(option));
    }
}

void help_print_bash(FILE *out)
{
    fwrite(help_bash_template, 1, (size_t)(help_bash_template_end - help_bash_template), out);
    fputs("\n_heapsnap_table() {\n    case $1 in\n", out);
    for (const struct command *const *command = commands; *command; command++)
        print_bash_command(out, *command);
    fputs("    *) return 1 ;;\n    esac\n}\n", out);
}

// For the inside of single quotes, and of the specifications that _arguments takes.
static void print_zsh_text(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", out);
        else
            fprintf(out, "%s%c", strchr("[]:\\", *text) ? "\\" : "", *text);
    }
}

static void print_zsh_values(FILE *out, const char *title, struct values values)
{
    fputc(':', out);
    print_zsh_text(out, title);
    fprintf(out, ":%s", values.kind ? values.kind->zsh : "");
    if (!values.kind && values.words.count) {
        fputc('(', out);
        print_words(out, &values.words);
        fputc(')', out);
    }
    values_free(&values);
}

static void print_zsh_options(FILE *out, const struct command_option *options)
{
    for (const struct command_option *option = options; option->name; option++) {
        const char *joiner = option->value_name ? "=" : "";
        fputs(" \\\n            '*'", out);
        if (option->letter)
            fprintf(out, "{-%c%s,--%s%s}'[", option->letter, *joiner ? "+" : "", option->name,
                    joiner);
        else
            fprintf(out, "--%s%s'[", option->name, joiner);
        print_zsh_text(out, option->help);
        fputc(']', out);
        if (option->value_name)
            print_zsh_values(out, option->value_name, values_of_option(option));
        fputc('\'', out);
    }
}

static void print_zsh_command(FILE *out, const struct command *command)
{
    fprintf(out, "    %s)\n", command->name);
    if (command->add_rest)
        fputs("        if ((${words[(i)--]} < CURRENT)); then\n"
              "            compset -N --\n"
              "            _normal\n"
              "            return\n"
              "        fi\n",
              out);
    fputs("        _arguments -S", out);
    print_zsh_options(out, command->options);
    print_zsh_options(out, command_common_options);
    if (command->add_argument) {
        fputs(" \\\n            '*", out);
        print_zsh_values(out, "argument", values_of_arguments(command));
        fputc('\'', out);
    }
    fputs("\n        ;;\n", out);
}

void help_print_zsh(FILE *out)
{
    const char *default_name = commands[0]->name;
    fputs("#compdef heapsnap\n\n_heapsnap() {\n    local -a names=(\n", out);
    for (const struct command *const *command = commands; *command; command++) {
        fprintf(out, "        '%s:", (*command)->name);
        print_zsh_text(out, (*command)->summary);
        fputs("'\n", out);
    }
    fprintf(out,
            "    )\n"
            "    local name=%s\n"
            "    if [[ $words[2] != -* ]]; then\n"
            "        if ((CURRENT == 2)); then\n"
            "            _describe command names\n"
            "            return\n"
            "        fi\n"
            "        name=$words[2]\n"
            "        shift words\n"
            "        ((CURRENT--))\n"
            "    fi\n"
            "    case $name in\n",
            default_name);
    for (const struct command *const *command = commands; *command; command++)
        print_zsh_command(out, *command);
    fputs("    esac\n}\n\n"
          "# This file may be found on $fpath, or sourced.\n"
          "if [[ $funcstack[1] == _heapsnap ]]; then\n"
          "    _heapsnap \"$@\"\n"
          "else\n"
          "    compdef _heapsnap heapsnap\n"
          "fi\n",
          out);
}
