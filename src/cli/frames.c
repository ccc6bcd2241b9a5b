#include "cli/frames.h"

#include "base/text.h"
#include "cli/terminal.h"

#define INNER_FRAMES 18
#define OUTER_FRAMES 6
#define INDENT 6
#define NAME_COLUMNS 44
#define USUAL_PLACE_COLUMNS 22
#define MAX_NAME_BYTES 140

static int print_name(FILE *out, const char *name, size_t max_bytes)
{
    int length = text_fit(name, max_bytes);
    return fprintf(out, "%.*s%s", length, name, name[length] ? "..." : "");
}

void frames_print_one(FILE *out, const struct profile *profile, const struct stack_frame *frame,
                      bool aligned)
{
    const char *name = profile_text(profile, frame->name);
    AUTO(freep) char *place = stack_place(profile, frame);
    if (!aligned) {
        print_name(out, name, MAX_NAME_BYTES);
        if (*place)
            fprintf(out, " (%s)", place);
        return;
    }

    // On a narrow terminal the padding goes first, then the end of the name. The place stays.
    size_t room = terminal_room(out, INDENT + 2 + strlen(place));
    size_t columns = MIN(NAME_COLUMNS, terminal_room(out, INDENT + 2 + USUAL_PLACE_COLUMNS));
    int length = print_name(out, name,
                            MIN(MAX_NAME_BYTES, strlen(name) > room ? room - strlen("...") : room));
    if (*place)
        fprintf(out, "%*s  %s", MAX((int)MIN(columns, room) - length, 0), "", place);
}

void frames_print(FILE *out, const struct profile *profile, const struct profile_sample *sample,
                  bool abridged)
{
    AUTO(vec_freep) stack_frames frames = {0};
    size_t own = blame_expand(profile, sample, &frames);
    for (size_t i = own; i < frames.count; i++) {
        if (abridged && i == own + INNER_FRAMES && frames.count > i + OUTER_FRAMES + 1) {
            fprintf(out, "      ... %zu more\n", frames.count - i - OUTER_FRAMES);
            i = frames.count - OUTER_FRAMES;
        }
        fprintf(out, "%*s", INDENT, "");
        frames_print_one(out, profile, &frames.items[i], true);
        fputc('\n', out);
    }
    AUTO(freep) char *passed = blame_describe_passed(profile, &frames, own);
    if (passed) {
        fprintf(out, "%*s(", INDENT, "");
        print_name(out, passed, MIN(MAX_NAME_BYTES, terminal_room(out, INDENT + strlen("(...)"))));
        fputs(")\n", out);
    }
}

struct error *frames_set_hidden(void *field __attribute__((unused)), const char *value)
{
    return blame_hide(value);
}

struct error *frames_show_libraries(void *field __attribute__((unused)),
                                    const char *value __attribute__((unused)))
{
    blame_show_libraries();
    return NULL;
}
