// heapsnap leaks: which blocks are lost, and who holds the rest.
#include "cli/analyses/leaks_print.h"
#include "cli/message.h"
#include "cli/parse.h"
#include "heap/walk/walk.h"

struct leaks_settings {
    struct input_settings input;
    struct output_settings output;
    uint64_t top;
    bool fail_on_leak;
};

#define FIELD(name) offsetof(struct leaks_settings, name)

static const struct command_option options[] = {
    INPUT_PID_OPTION,
    {"top", 0, "N", "groups and holders, 0 for all; default: 10", command_set_count, FIELD(top)},
    {"fail-on-leak", 0, NULL, "exit with 3 if a block is lost", command_set_flag,
     FIELD(fail_on_leak)},
    OUTPUT_OPTIONS(struct leaks_settings),
    INPUT_FREEZE_OPTION,
    INPUT_BINARY_OPTIONS,
    {0},
};

static struct error *find_leaks(struct leaks_settings *settings, int *ret_status)
{
    AUTO(outfile_closep) struct outfile *file = NULL;
    AUTO(input_close) struct input input = INPUT_INIT;
    AUTO(leaks_free) struct leaks leaks = {0};
    TRY(input_check(&settings->input));
    TRY(output_open(&settings->output, true, &file));
    TRY(input_open(&settings->input, LIVE_ALL_DATA, true, &input));
    TRY(image_require_native(input.image, "leaks"));

    struct regions regions = {0};
    message_progress("walking the heap");
    TRY(heap_walk(input.image, &leaks.heap));
    message_progress("following pointers");
    if (leaks.heap.is_walked)
        leaks_find(&leaks);
    if (!leaks.reach.totals[REACH_LOST].blocks)
        regions_find(&leaks.heap, &regions);
    message_clear_progress();
    TRY(input_finish(&input));

    // An empty table or profile would pass for "no leaks".
    enum output_format format = settings->output.format;
    if (leaks.heap.is_walked || format == OUTPUT_TEXT || format == OUTPUT_JSON) {
        TRY(leaks_print(file, format, &leaks, &regions, settings->top));
        TRY(outfile_commit(file));
    }
    if (!leaks.heap.is_walked) {
        AUTO(freep) char *reason = heap_explain_unwalked(&leaks.heap);
        return error_new(ERR_UNSUPPORTED, "cannot tell what is lost: %s", reason);
    }
    if (settings->fail_on_leak && leaks.reach.totals[REACH_LOST].blocks)
        *ret_status = EXIT_LEAKS;
    else if (settings->fail_on_leak && !leaks_saw_all(&leaks))
        return error_new(ERR_UNSUPPORTED, "cannot tell that nothing is lost: %s",
                         leaks.reach.doubt ?: "only part of the heap was walked");
    return NULL;
}

static int run_leaks(int argc, char **argv)
{
    struct leaks_settings settings = {.top = 10};
    int status = EXIT_OK;
    if (!command_parse(&cmd_leaks, argc, argv, &settings, &status))
        return status;
    struct error *err = find_leaks(&settings, &status);
    return err ? message_failure(err) : status;
}

const struct command cmd_leaks = {
    .name = "leaks",
    .synopsis = "leaks (CORE | -p PID) [OPTION...]",
    .summary = "Find the blocks that nothing points to, and who holds the rest",
    .options = options,
    .add_argument = input_add_core,
    .run = run_leaks,
};
