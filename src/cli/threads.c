// heapsnap threads: every thread's stack, or every goroutine's, with equal stacks grouped.
#include <inttypes.h>

#include "base/csv.h"
#include "base/units.h"
#include "cli/frames.h"
#include "cli/message.h"
#include "cli/output.h"
#include "format/pprof.h"
#include "golang/runtime.h"
#include "threads/threads.h"

#define NAMED_MEMBERS 6

struct threads_settings {
    struct input_settings input;
    struct output_settings output;
    bool os_threads;
};

static const struct command_option options[] = {
    INPUT_PID_OPTION,
    OUTPUT_OPTIONS(struct threads_settings),
    {"os-threads", 0, NULL, "of a Go program, show the threads and not the goroutines",
     command_set_flag, offsetof(struct threads_settings, os_threads)},
    INPUT_FREEZE_OPTION,
    INPUT_BINARY_OPTIONS,
    {0},
};

static const struct profile_sample *sample_of(const struct threads *threads,
                                              const struct threads_group *group)
{
    return &threads->profile->samples.items[group->sample];
}

static struct units_text count_text(const struct threads *threads, size_t count)
{
    return units_count_of((double)count, threads->are_goroutines ? "goroutine" : "thread");
}

static void print_members(FILE *out, const struct threads_group *group)
{
    for (size_t i = 0; i < MIN(group->members.count, NAMED_MEMBERS); i++) {
        const struct threads_member *member = &group->members.items[i];
        fprintf(out, "%s%" PRId64, i ? ", " : "", member->id);
        if (*member->name)
            fprintf(out, " (%s)", member->name);
    }
    if (group->members.count > NAMED_MEMBERS)
        fprintf(out, " and %s more",
                units_count((double)(group->members.count - NAMED_MEMBERS)).text);
}

static void print_text(FILE *out, const struct image *image, const struct threads *threads)
{
    fprintf(out, "%s (PID %d): %s, %s", image->name, image->pid,
            count_text(threads, threads->count).text,
            units_count_of((double)threads->groups.count, "distinct stack").text);
    if (threads->runtime_count)
        fprintf(out, "; %zu more are the runtime's own", threads->runtime_count);
    fputc('\n', out);
    VEC_FOREACH (group, &threads->groups) {
        fprintf(out, "\n%s", count_text(threads, group->members.count).text);
        if (group->state)
            fprintf(out, " [%s]", profile_text(threads->profile, group->state));
        fputs(": ", out);
        print_members(out, group);
        fputc('\n', out);
        frames_print(out, threads->profile, sample_of(threads, group), false);
        if (group->creator.name) {
            fputs("    created by ", out);
            frames_print_one(out, threads->profile, &group->creator, false);
            fputc('\n', out);
        }
    }
}

static void print_json_frame(struct json *json, const char *key, const struct profile *profile,
                             const struct stack_frame *frame)
{
    json_begin_row(json, key);
    json_string(json, "function", profile_text(profile, frame->name));
    json_string(json, "file", profile_text(profile, frame->file));
    json_integer(json, "line", frame->line);
    json_string(json, "module", profile_text(profile, frame->module));
    json_end(json, '}');
}

static void print_json_group(struct json *json, const struct threads *threads,
                             const struct threads_group *group)
{
    json_begin(json, NULL, '{');
    json_integer(json, "count", (int64_t)group->members.count);
    if (group->state)
        json_string(json, "state", profile_text(threads->profile, group->state));
    if (group->creator.name)
        print_json_frame(json, "creator", threads->profile, &group->creator);
    json_begin(json, "threads", '[');
    VEC_FOREACH (member, &group->members) {
        json_begin_row(json, NULL);
        json_integer(json, "id", member->id);
        json_string(json, "name", member->name);
        json_end(json, '}');
    }
    json_end(json, ']');

    AUTO(vec_freep) stack_frames frames = {0};
    stack_expand(threads->profile, sample_of(threads, group), &frames);
    json_begin(json, "frames", '[');
    VEC_FOREACH (frame, &frames)
        print_json_frame(json, NULL, threads->profile, frame);
    json_end(json, ']');
    json_end(json, '}');
}

static void print_json(FILE *out, const struct image *image, const struct threads *threads)
{
    struct json json = {.out = out};
    json_begin(&json, NULL, '{');
    json_integer(&json, "total", (int64_t)threads->count);
    json_string(&json, "kind", threads->are_goroutines ? "goroutines" : "threads");
    json_begin(&json, "groups", '[');
    VEC_FOREACH (group, &threads->groups)
        print_json_group(&json, threads, group);
    json_end(&json, ']');
    output_json_warnings(&json, image, NULL);
    json_end(&json, '}');
}

static void print_csv(FILE *out, const struct threads *threads)
{
    fputs(threads->are_goroutines ? "id,state,creator,stack\n" : "id,name,stack\n", out);
    VEC_FOREACH (group, &threads->groups) {
        AUTO(freep)
        char *stack = stack_title(threads->profile, sample_of(threads, group), SIZE_MAX);
        VEC_FOREACH (member, &group->members) {
            fprintf(out, "%" PRId64 ",", member->id);
            if (threads->are_goroutines) {
                csv_write_text(out, profile_text(threads->profile, group->state));
                fputc(',', out);
                csv_write_text(out, profile_text(threads->profile, group->creator.name));
            } else {
                csv_write_text(out, member->name);
            }
            fputc(',', out);
            csv_write_text(out, stack);
            fputc('\n', out);
        }
    }
}

// Goroutines' stacks lie all over the heap, so they take a whole snapshot.
static struct error *find(const struct threads_settings *settings, struct input *input,
                          struct threads *ret)
{
    bool wants_go = !settings->os_threads;
    if (wants_go && settings->input.pid) {
        AUTO(process_closep) struct process *process = NULL;
        TRY(process_open(settings->input.pid, &process));
        wants_go = golang_runs_in(process);
    }
    TRY(input_open(&settings->input, wants_go ? LIVE_DUMPABLE : LIVE_STACKS, true, input));
    if (!wants_go || !golang_is_in(input->image))
        return threads_find(input->image, ret);

    AUTO(error_freep) struct error *err = threads_find_goroutines(input->image, ret);
    TRY(image_check(input->image));
    return err ? error_new(err->code, "cannot read the goroutines of %s: %s; try --os-threads",
                           input->image->title, err->message)
               : NULL;
}

static struct error *show_threads(struct threads_settings *settings)
{
    AUTO(outfile_closep) struct outfile *file = NULL;
    AUTO(input_close) struct input input = INPUT_INIT;
    AUTO(threads_free) struct threads threads = {0};
    TRY(input_check(&settings->input));
    TRY(output_open(&settings->output, false, (const char *[]){settings->input.core_path, NULL},
                    &file));
    TRY(find(settings, &input, &threads));
    if (threads.cut_count)
        string_list_add(&input.image->warnings,
                        "the stacks of %s are cut short, in code without unwind tables or at "
                        "memory that is missing",
                        count_text(&threads, threads.cut_count).text);
    TRY(input_finish(&input));

    if (settings->output.format == OUTPUT_PPROF)
        TRY(pprof_write(threads.profile, file));
    else if (settings->output.format == OUTPUT_JSON)
        print_json(outfile_stream(file), input.image, &threads);
    else if (settings->output.format == OUTPUT_CSV)
        print_csv(outfile_stream(file), &threads);
    else
        print_text(outfile_stream(file), input.image, &threads);
    return outfile_commit(file);
}

static int run_threads(int argc, char **argv)
{
    struct threads_settings settings = {0};
    int status = EXIT_OK;
    if (!command_parse(&cmd_threads, argc, argv, &settings, &status))
        return status;
    struct error *err = show_threads(&settings);
    return err ? message_failure(err) : status;
}

const struct command cmd_threads = {
    .name = "threads",
    .synopsis = "threads (CORE | -p PID) [OPTION...]",
    .summary = "Show every thread's or goroutine's stack, with equal stacks grouped",
    .options = options,
    .add_argument = input_add_core,
    .run = run_threads,
};
