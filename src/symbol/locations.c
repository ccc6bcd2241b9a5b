#include "symbol/locations.h"

#include "symbol/names.h"

struct frame_order {
    const struct frame *frame;
    uint32_t id;
};

static uint32_t add_mapping(struct profile *profile, const struct binary *binary)
{
    uint64_t start = binary->first_bias + binary->code_start;
    struct profile_mapping mapping = {
        start, start + binary->code_end - binary->code_start, binary->code_offset, 0, 0, false};
    mapping.path = profile_intern(profile, binary->path);
    mapping.build_id = profile_intern(profile, binary->build_id);
    VEC_PUSH(&profile->mappings, mapping);
    return (uint32_t)profile->mappings.count - 1;
}

static int compare_frames(const void *left, const void *right)
{
    const struct frame *a = ((const struct frame_order *)left)->frame;
    const struct frame *b = ((const struct frame_order *)right)->frame;
    return a->binary != b->binary ? COMPARE(a->binary->index, b->binary->index)
                                  : COMPARE(a->addr, b->addr);
}

static uint32_t add_frame(struct profile *profile, uint32_t mapping, struct names *names,
                          const struct frame *frame)
{
    uint32_t location =
        profile_add_location(profile, mapping, frame->binary->first_bias + frame->addr);
    if (frame->rule.signal_frame) {
        profile_add_line(profile, "[signal]", "", "", 0);
        return location;
    }
    const named_places *places = names_find(names, frame->addr);
    VEC_FOREACH (place, places) {
        profile_add_line(profile, place->function, place->symbol, place->file, place->line);
        if (place->line && mapping != PROFILE_NO_MAPPING)
            profile->mappings.items[mapping].has_lines = true;
    }
    return location;
}

// One binary at a time, so that only one's debugging information is ever in memory.
uint32_t *locations_add(struct profile *profile, const struct locations_request *request)
{
    if (request->program)
        add_mapping(profile, request->program);

    AUTO(vec_freep) VEC(struct frame_order) order = {0};
    for (uint32_t id = 0; id < unwinder_frame_count(request->unwinder); id++)
        VEC_PUSH(&order, {unwinder_frame(request->unwinder, id), id});
    VEC_SORT(&order, compare_frames);

    uint32_t *locations = xcalloc(order.count, sizeof(*locations));
    for (size_t i = 0; i < order.count;) {
        const struct binary *binary = order.items[i].frame->binary;
        uint32_t mapping = binary == request->program ? 0
                           : binary->elf              ? add_mapping(profile, binary)
                                                      : PROFILE_NO_MAPPING;
        bool may_download = !request->may_download || request->may_download();
        AUTO(names_closep) struct names *names = names_open(binary, request->root_fd, may_download);
        for (; i < order.count && order.items[i].frame->binary == binary; i++)
            locations[order.items[i].id] = add_frame(profile, mapping, names, order.items[i].frame);
    }
    return locations;
}

uint32_t locations_add_marker(struct profile *profile, const char *text)
{
    uint32_t location = profile_add_location(profile, PROFILE_NO_MAPPING, 0);
    profile_add_line(profile, text, "", "", 0);
    return location;
}
