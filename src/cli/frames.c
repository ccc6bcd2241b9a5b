#include "cli/frames.h"

#include "base/text.h"

#define INNER_FRAMES 18
#define OUTER_FRAMES 6
#define NAME_COLUMNS 44
#define MAX_NAME_BYTES 140

void frames_print_one(FILE *out, const struct profile *profile, const struct stack_frame *frame,
                      bool aligned)
{
    const char *name = profile_text(profile, frame->name);
    int length = text_fit(name, MAX_NAME_BYTES);
    fprintf(out, "%.*s%s", length, name, name[length] ? "..." : "");

    AUTO(freep) char *place = stack_place(profile, frame);
    if (*place && aligned)
        fprintf(out, "%*s  %s", MAX(NAME_COLUMNS - length, 0), "", place);
    else if (*place)
        fprintf(out, " (%s)", place);
}

void frames_print(FILE *out, const struct profile *profile, const struct profile_sample *sample,
                  bool abridged)
{
    AUTO(vec_freep) stack_frames frames = {0};
    stack_expand(profile, sample, &frames);
    stack_cut_at_main(profile, &frames);
    for (size_t i = 0; i < frames.count; i++) {
        if (abridged && i == INNER_FRAMES && frames.count > INNER_FRAMES + OUTER_FRAMES + 1) {
            fprintf(out, "      ... %zu more\n", frames.count - INNER_FRAMES - OUTER_FRAMES);
            i = frames.count - OUTER_FRAMES;
        }
        fputs("      ", out);
        frames_print_one(out, profile, &frames.items[i], true);
        fputc('\n', out);
    }
}
