// The call graph of the largest functions, in graphviz's language.
#include "format/dot.h"

#include <errno.h>
#include <math.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "format/format.h"
#include "profile/tally.h"

#define USUAL_NODES 60
#define EDGES_PER_NODE 3
#define MAX_NAME_BYTES 80

struct edge {
    uint32_t caller, callee; // nodes, from 1
    int64_t value;
    bool is_direct;
    const struct profile_sample *last_seen;
};

typedef VEC(struct edge) edges;

static void write_escaped(FILE *out, const char *text, size_t max_bytes)
{
    int length = text_fit(text, max_bytes);
    for (int i = 0; i < length; i++) {
        if (text[i] == '&')
            fputs("&amp;", out);
        else
            fprintf(out, "%s%c", strchr("\"\\", text[i]) ? "\\" : "", text[i]);
    }
    fputs(text[length] ? "..." : "", out);
}

static int compare_edges(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;
    if (llabs(a->value) != llabs(b->value))
        return COMPARE(llabs(b->value), llabs(a->value));
    return a->caller != b->caller ? COMPARE(a->caller, b->caller) : COMPARE(a->callee, b->callee);
}

// An edge passes over the functions that are not drawn.
static void find_edges(const struct report *report, const uint32_t *nodes, edges *ret)
{
    AUTO(intmap_clear) struct intmap found = INTMAP_OF(struct edge);
    AUTO(vec_freep) stack_frames frames = {0};
    VEC_FOREACH (sample, &report->profile->samples) {
        stack_expand(report->profile, sample, &frames);
        uint32_t callee = 0;
        VEC_FOREACH (frame, &frames) {
            uint32_t caller = nodes[frame->name];
            if (caller && callee && caller != callee) {
                struct edge *edge = intmap_insert(&found, (uint64_t)caller << 32 | callee, NULL);
                edge->caller = caller;
                edge->callee = callee;
                edge->value += edge->last_seen == sample ? 0 : sample->values[report->metric];
                edge->is_direct |= nodes[frame[-1].name] != 0;
                edge->last_seen = sample;
            }
            callee = caller ? caller : callee;
        }
    }
    size_t position = 0;
    for (const struct edge *edge; (edge = intmap_next(&found, &position));) {
        if (edge->value)
            VEC_PUSH(ret, *edge);
    }
    VEC_SORT(ret, compare_edges);
}

static int compare_weights(const void *left, const void *right)
{
    const struct tally_function *a = left, *b = right;
    int order = COMPARE(llabs(b->flat) + llabs(b->cum), llabs(a->flat) + llabs(a->cum));
    return order ? order : COMPARE(a->name, b->name);
}

static void write_node(FILE *out, const struct report *report,
                       const struct tally_function *function, size_t number, double whole)
{
    double flat = (double)function->flat, cum = (double)function->cum;
    fprintf(out, "  n%zu [label=\"", number);
    write_escaped(out, profile_text(report->profile, function->name), MAX_NAME_BYTES);
    fprintf(out, "\\n%s of %s (%.1f%%)\", fontsize=%.0f, fillcolor=\"%s %.2f 1\"];\n",
            report_amount(report, flat).text, report_amount(report, cum).text, cum * 100 / whole,
            10 + 14 * sqrt(fabs(flat) / whole), cum < 0 ? "0.6" : "0.04",
            0.05 + 0.5 * fabs(cum) / whole);
}

struct error *format_write_dot(const struct report *report, FILE *out)
{
    const struct profile *profile = report->profile;
    AUTO(vec_freep) tally_functions functions = {0};
    tally_by_function(profile, report->metric, true, &functions);
    VEC_SORT(&functions, compare_weights);
    size_t count = report_limit(report, functions.count, USUAL_NODES);
    double whole = fmax(tally_magnitude(profile, report->metric), 1);

    AUTO(freep) char *headline = report_headline(report);
    AUTO(freep) char *title = xasprintf("%s: %s", report->title, headline);
    fputs("digraph heapsnap {\n  graph [fontname=sans, labelloc=t, label=\"", out);
    write_escaped(out, title, SIZE_MAX);
    fprintf(out, "\\n%zu of %zu functions\"];\n", count, functions.count);
    fputs("  node [shape=box, style=\"filled,rounded\", fontname=sans, color=gray50];\n"
          "  edge [fontname=sans, fontsize=10, color=gray40];\n",
          out);

    AUTO(freep) uint32_t *nodes = xcalloc(intern_count(&profile->strings), sizeof(*nodes));
    for (size_t i = 0; i < count; i++) {
        nodes[functions.items[i].name] = (uint32_t)i + 1;
        write_node(out, report, &functions.items[i], i + 1, whole);
    }
    AUTO(vec_freep) edges list = {0};
    find_edges(report, nodes, &list);
    for (size_t i = 0; i < MIN(list.count, report->top ? count * EDGES_PER_NODE : SIZE_MAX); i++) {
        const struct edge *edge = &list.items[i];
        fprintf(out, "  n%u -> n%u [label=\" %s\", penwidth=%.1f%s];\n", edge->caller, edge->callee,
                report_amount(report, (double)edge->value).text,
                1 + 4 * fabs((double)edge->value) / whole, edge->is_direct ? "" : ", style=dashed");
    }
    fputs("}\n", out);
    return NULL;
}

static struct error *run_dot(const char *type, int in_fd, int out_fd)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, in_fd, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, out_fd, STDOUT_FILENO);
    AUTO(freep) char *flag = xasprintf("-T%s", type);
    pid_t pid;
    int errnum = posix_spawnp(&pid, "dot", &actions, NULL, (char *[]){"dot", flag, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (errnum == ENOENT)
        return error_new(ERR_UNSUPPORTED, "drawing a call graph needs dot; install graphviz, or "
                                          "write a .dot file, or use --view flame");
    if (errnum)
        return error_os(errnum, "cannot run dot");

    int status;
    if (waitpid(pid, &status, 0) < 0)
        return error_os(errno, "cannot wait for dot");
    return status ? error_new(ERR_OS, "dot cannot draw the graph; try a smaller --top") : NULL;
}

struct error *dot_render(const struct report *report, const char *type, FILE *out)
{
    AUTO(closep) int in_fd = memfd_create("graph", MFD_CLOEXEC);
    AUTO(closep) int out_fd = memfd_create("picture", MFD_CLOEXEC);
    FILE *graph = in_fd < 0 || out_fd < 0 ? NULL : fopen(file_fd_path(in_fd).text, "we");
    if (!graph)
        return error_os(errno, "cannot run dot");
    struct error *err = format_write_dot(report, graph);
    if (fclose(graph) != 0 && !err)
        err = error_os(errno, "cannot run dot");
    TRY(err);
    TRY(run_dot(type, in_fd, out_fd));
    return error_wrap(file_copy_to_stream(out_fd, out), "cannot read what dot drew");
}
