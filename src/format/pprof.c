// Protocol buffers that are written one after another read as one, with their lists joined. So
// each item is packed as a Profile of its own, and no second copy of the whole is ever built.
#include "format/pprof.h"

#include <inttypes.h>

#include "base/stream/gzip.h"
#include "generated/pprof.pb-c.h"

static void pack(byte_list *out, const Pprof__Profile *part)
{
    VEC_RESERVE(out, pprof__profile__get_packed_size(part));
    out->count += pprof__profile__pack(part, out->items + out->count);
}

#define PACK_ITEM(out, list, pointer)                \
    do {                                             \
        __typeof__(pointer) item_ = (pointer);       \
        Pprof__Profile part_ = PPROF__PROFILE__INIT; \
        part_.n_##list = 1;                          \
        part_.list = &item_;                         \
        pack(out, &part_);                           \
    } while (0)

static Pprof__ValueType value_type(struct profile_type type)
{
    Pprof__ValueType message = PPROF__VALUE_TYPE__INIT;
    message.name = type.name;
    message.unit = type.unit;
    return message;
}

static void pack_sample(byte_list *out, const struct profile *profile, struct profile_sample sample)
{
    AUTO(freep) uint64_t *ids = xcalloc(sample.frame_count, sizeof(*ids));
    for (size_t i = 0; i < sample.frame_count; i++)
        ids[i] = profile->frames.items[sample.first_frame + i] + 1ULL;

    AUTO(freep) Pprof__Label *labels = xcalloc(sample.label_count, sizeof(*labels));
    AUTO(freep) Pprof__Label **pointers = xcalloc(sample.label_count, sizeof(void *));
    for (size_t i = 0; i < sample.label_count; i++) {
        const struct profile_label *label = &profile->labels.items[sample.first_label + i];
        pprof__label__init(pointers[i] = &labels[i]);
        labels[i].key = label->key;
        labels[i].text = label->text;
        labels[i].number = label->number;
        labels[i].unit = label->unit;
    }

    Pprof__Sample message = PPROF__SAMPLE__INIT;
    message.n_location_ids = sample.frame_count;
    message.location_ids = ids;
    message.n_values = profile->types.count;
    message.values = sample.values;
    message.n_labels = sample.label_count;
    message.labels = pointers;
    PACK_ITEM(out, samples, &message);
}

static void pack_mapping(byte_list *out, const struct profile *profile, size_t index)
{
    const struct profile_mapping *mapping = &profile->mappings.items[index];
    Pprof__Mapping message = PPROF__MAPPING__INIT;
    message.id = index + 1;
    message.start = mapping->start;
    message.end = mapping->end;
    message.file_offset = mapping->file_offset;
    message.path = mapping->path;
    message.build_id = mapping->build_id;
    message.has_functions = true; // so that pprof does not look for the binary
    message.has_filenames = message.has_line_numbers = mapping->has_lines;
    message.has_inline_frames = mapping->has_lines;
    PACK_ITEM(out, mappings, &message);
}

static void pack_location(byte_list *out, const struct profile *profile, size_t index)
{
    const struct profile_location *location = &profile->locations.items[index];
    AUTO(freep) Pprof__Line *lines = xcalloc(location->line_count, sizeof(*lines));
    AUTO(freep) Pprof__Line **pointers = xcalloc(location->line_count, sizeof(void *));
    for (size_t i = 0; i < location->line_count; i++) {
        const struct profile_line *line = &profile->lines.items[location->first_line + i];
        pprof__line__init(pointers[i] = &lines[i]);
        lines[i].function_id = line->function + 1ULL;
        lines[i].line = line->line;
    }

    Pprof__Location message = PPROF__LOCATION__INIT;
    message.id = index + 1;
    message.mapping_id = location->mapping == PROFILE_NO_MAPPING ? 0 : location->mapping + 1ULL;
    message.address = location->addr;
    message.n_lines = location->line_count;
    message.lines = pointers;
    PACK_ITEM(out, locations, &message);
}

static void pack_function(byte_list *out, const struct profile *profile, uint32_t index)
{
    const struct profile_function *function = profile_function(profile, index);
    Pprof__Function message = PPROF__FUNCTION__INIT;
    message.id = index + 1ULL;
    message.name = function->name;
    message.symbol = function->symbol;
    message.file = function->file;
    PACK_ITEM(out, functions, &message);
}

static void pack_summary(byte_list *out, const struct profile *profile)
{
    AUTO(vec_freep) VEC(int64_t) comments = {0};
    VEC_FOREACH (comment, &profile->comments)
        VEC_PUSH(&comments, *comment);

    const struct {
        const char *key;
        int64_t value;
    } extras[] = {{PPROF_RSS_COMMENT, profile->rss_bytes},
                  {PPROF_RUN_COMMENT, profile->run_ns},
                  {PPROF_OOM_COMMENT, profile->oom_kills}};
    int64_t next_string = intern_count(&profile->strings);
    for (size_t i = 0; i < ARRAY_SIZE(extras); i++) {
        if (!extras[i].value)
            continue;
        AUTO(freep) char *text = xasprintf("%s%" PRId64, extras[i].key, extras[i].value);
        PACK_ITEM(out, strings, text);
        VEC_PUSH(&comments, next_string++);
    }

    Pprof__ValueType period_type = value_type(profile->period_type);
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.time_ns = profile->time_ns;
    part.duration_ns = profile->duration_ns;
    part.period_type = &period_type;
    part.period = profile->period;
    part.n_comments = comments.count;
    part.comments = comments.items;
    part.default_type = profile->default_type;
    pack(out, &part);
}

struct error *pprof_encode(const struct profile *profile, byte_list *ret)
{
    AUTO(vec_freep) byte_list out = {0};
    VEC_FOREACH (type, &profile->types) {
        Pprof__ValueType message = value_type(*type);
        PACK_ITEM(&out, sample_types, &message);
    }
    VEC_FOREACH (sample, &profile->samples)
        pack_sample(&out, profile, *sample);
    for (size_t i = 0; i < profile->mappings.count; i++)
        pack_mapping(&out, profile, i);
    for (size_t i = 0; i < profile->locations.count; i++)
        pack_location(&out, profile, i);
    for (uint32_t i = 0; i < intern_count(&profile->functions); i++)
        pack_function(&out, profile, i);
    for (uint32_t i = 0; i < intern_count(&profile->strings); i++)
        PACK_ITEM(&out, strings, (char *)profile_text(profile, i));
    pack_summary(&out, profile);
    return gzip_pack(out.items, out.count, ret);
}

struct error *pprof_write(const struct profile *profile, struct outfile *file)
{
    AUTO(vec_freep) byte_list packed = {0};
    TRY(pprof_encode(profile, &packed));
    return outfile_write(file, packed.items, packed.count);
}

struct error *pprof_print(const struct profile *profile, FILE *out)
{
    AUTO(vec_freep) byte_list packed = {0};
    TRY(pprof_encode(profile, &packed));
    fwrite(packed.items, 1, packed.count, out);
    return NULL;
}
