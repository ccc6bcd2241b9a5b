// Reads pprof. A file may list its items in any order, so there is a pass over it for each kind,
// after the kinds that it refers to. protobuf-c unpacks one item at a time, so that a limit is met
// before memory is spent.
#include "format/pprof.h"
#include "base/cursor.h"
#include "base/text.h"
#include "format/read/reader.h"
#include "generated/pprof.pb-c.h"
#include "profile/filter.h"
#include "symbol/demangle.h"

#define MAX_ITEM_BYTES MIB

enum field_number {
    FIELD_TYPE = 1,
    FIELD_SAMPLE,
    FIELD_MAPPING,
    FIELD_LOCATION,
    FIELD_FUNCTION,
    FIELD_STRING,
    FIELD_LAST_KNOWN = 15,
};

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_64_BITS = 1,
    WIRE_BYTES = 2,
    WIRE_32_BITS = 5,
};

struct field {
    uint64_t number;
    enum wire_type wire;
    struct cursor whole, value;
};

struct parser {
    struct profile *profile;
    struct cursor file;
    index_list strings;
    struct intmap mappings, functions, locations; // indexes, by id
    bool dangles;                                 // something refers to what is not there
};

static bool take_varint(struct cursor *cursor, uint64_t *ret)
{
    *ret = 0;
    for (int shift = 0; shift < 64 && cursor->left; shift += 7) {
        uint64_t byte = cursor_number(cursor, 1);
        *ret |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static struct error *damaged(const char *reason)
{
    return error_new(ERR_FORMAT, "it is damaged: %s", reason);
}

static struct error *take_field(struct cursor *cursor, struct field *ret)
{
    struct cursor start = *cursor;
    uint64_t tag, bytes = 0;
    bool whole = take_varint(cursor, &tag);
    enum wire_type wire = tag & 7;
    if (wire == WIRE_VARINT || wire == WIRE_BYTES)
        whole = whole && take_varint(cursor, &bytes);
    else if (wire != WIRE_64_BITS && wire != WIRE_32_BITS)
        return damaged("it is not a protocol buffer throughout");
    if (wire != WIRE_BYTES)
        bytes = wire == WIRE_64_BITS ? 8 : wire == WIRE_32_BITS ? 4 : 0;
    if (!whole || bytes > cursor->left)
        return reader_cut_short("in the middle of an entry, or is no profile");

    struct cursor value = cursor_split(cursor, bytes);
    *ret = (struct field){tag >> 3, wire, cursor_split(&start, start.left - cursor->left), value};
    if (!ret->number || (ret->number <= FIELD_STRING && wire != WIRE_BYTES))
        return damaged("it is not a pprof profile throughout");
    return NULL;
}

bool read_pprof_detect(const uint8_t *data, size_t bytes __attribute__((unused)))
{
    unsigned number = data[0] >> 3, wire = data[0] & 7;
    return number && number <= FIELD_LAST_KNOWN &&
           (wire == WIRE_BYTES || (wire == WIRE_VARINT && number > FIELD_STRING));
}

static profile_string string_at(struct parser *parser, int64_t index)
{
    bool exists = (uint64_t)index < parser->strings.count;
    parser->dangles |= !exists;
    return exists ? parser->strings.items[index] : 0;
}

static uint32_t index_of(struct parser *parser, const struct intmap *ids, uint64_t id)
{
    const uint32_t *index = id ? intmap_find(ids, id) : NULL;
    parser->dangles |= !index;
    return index ? *index : 0;
}

static struct error *enter_id(struct intmap *ids, uint64_t id, size_t index)
{
    bool added = false;
    if (id)
        *(uint32_t *)intmap_insert(ids, id, &added) = (uint32_t)index;
    return added ? NULL : damaged("an id is zero, or is used twice");
}

static struct profile_type type_of(struct parser *parser, const Pprof__ValueType *type)
{
    return (struct profile_type){string_at(parser, type->name), string_at(parser, type->unit)};
}

static struct error *add_type(struct parser *parser, const void *message)
{
    if (parser->profile->types.count == PROFILE_MAX_TYPES)
        return error_new(ERR_FORMAT, "it has more than the limit of %d sample types",
                         PROFILE_MAX_TYPES);
    VEC_PUSH(&parser->profile->types, type_of(parser, message));
    return NULL;
}

static struct error *add_mapping(struct parser *parser, const void *message)
{
    const Pprof__Mapping *mapping = message;
    VEC_PUSH(&parser->profile->mappings,
             {mapping->start, mapping->end, mapping->file_offset, string_at(parser, mapping->path),
              string_at(parser, mapping->build_id), mapping->has_line_numbers});
    return enter_id(&parser->mappings, mapping->id, parser->profile->mappings.count - 1);
}

static struct error *add_function(struct parser *parser, const void *message)
{
    const Pprof__Function *function = message;
    struct profile *profile = parser->profile;
    struct profile_function key = {string_at(parser, function->name),
                                   string_at(parser, function->symbol),
                                   string_at(parser, function->file)};
    if (!key.name || key.name == key.symbol) {
        AUTO(freep) char *name = demangle(profile_text(profile, key.symbol));
        key.name = profile_intern(profile, *name ? name : "[unknown]");
    }
    return enter_id(&parser->functions, function->id,
                    intern_add(&profile->functions, &key, sizeof(key)));
}

static struct error *add_location(struct parser *parser, const void *message)
{
    const Pprof__Location *location = message;
    struct profile *profile = parser->profile;
    // pprof takes an id that it does not know for no mapping.
    const uint32_t *mapping =
        location->mapping_id ? intmap_find(&parser->mappings, location->mapping_id) : NULL;
    uint32_t index =
        profile_add_location(profile, mapping ? *mapping : PROFILE_NO_MAPPING, location->address);
    for (size_t i = 0; i < location->n_lines; i++) {
        const Pprof__Line *line = location->lines[i];
        VEC_PUSH(&profile->lines, {index_of(parser, &parser->functions, line->function_id),
                                   (int32_t)MIN(MAX(line->line, 0), INT32_MAX)});
    }
    profile->locations.items[index].line_count = (uint32_t)location->n_lines;
    return enter_id(&parser->locations, location->id, index);
}

static struct error *add_sample(struct parser *parser, const void *message)
{
    const Pprof__Sample *sample = message;
    struct profile *profile = parser->profile;
    if (sample->n_location_ids > PROFILE_MAX_DEPTH)
        return reader_too_deep();
    if (sample->n_values != profile->types.count)
        return damaged("a sample does not have one value for each type");

    profile_add_sample(profile, sample->values);
    for (size_t i = 0; i < sample->n_location_ids; i++)
        profile_add_frame(profile, index_of(parser, &parser->locations, sample->location_ids[i]));
    for (size_t i = 0; i < sample->n_labels; i++) {
        const Pprof__Label *label = sample->labels[i];
        profile_add_label(profile,
                          (struct profile_label){string_at(parser, label->key),
                                                 string_at(parser, label->text), label->number,
                                                 string_at(parser, label->unit)});
    }
    return NULL;
}

static struct error *check_references(const struct parser *parser)
{
    if (parser->dangles)
        return reader_cut_short("or damaged: it refers to names or places that it does not hold");
    return NULL;
}

static struct error *read_items(struct parser *parser, enum field_number number,
                                const ProtobufCMessageDescriptor *descriptor,
                                struct error *(*add)(struct parser *, const void *))
{
    for (struct cursor rest = parser->file; rest.left;) {
        struct field field = {0};
        TRY(take_field(&rest, &field));
        if (field.number != number)
            continue;
        size_t bytes = field.value.left;
        if (bytes > MAX_ITEM_BYTES)
            return number == FIELD_SAMPLE ? reader_too_deep() : damaged("an entry is too long");
        ProtobufCMessage *message =
            protobuf_c_message_unpack(descriptor, NULL, bytes, field.value.at);
        if (!message)
            return damaged("an entry cannot be unpacked");
        struct error *err = add(parser, message);
        protobuf_c_message_free_unpacked(message, NULL);
        TRY(err);
        TRY(check_references(parser));
    }
    return NULL;
}

// Also gathers the fields that describe the whole, in @summary.
static struct error *read_strings(struct parser *parser, byte_list *summary)
{
    for (struct cursor rest = parser->file; rest.left;) {
        struct field field = {0};
        TRY(take_field(&rest, &field));
        if (field.number == FIELD_STRING) {
            AUTO(freep)
            char *text = xstrndup((const char *)field.value.at, field.value.left);
            VEC_PUSH(&parser->strings, profile_intern(parser->profile, text));
        } else if (field.number > FIELD_STRING && field.number <= FIELD_LAST_KNOWN) {
            VEC_APPEND(summary, field.whole.at, field.whole.left);
        }
        if (summary->count > MAX_ITEM_BYTES)
            return damaged("its description is too long");
    }
    if (!parser->strings.count)
        return reader_cut_short("before its names, or is no profile");
    return parser->strings.items[0] ? damaged("its first string is not empty") : NULL;
}

static void add_comment(struct profile *profile, profile_string comment)
{
    const char *text = profile_text(profile, comment);
    if (text_starts_with(text, PPROF_RSS_COMMENT))
        profile->rss_bytes = MAX(strtoll(text + strlen(PPROF_RSS_COMMENT), NULL, 10), 0);
    else if (text_starts_with(text, PPROF_OOM_COMMENT))
        profile->oom_kills = strtoll(text + strlen(PPROF_OOM_COMMENT), NULL, 10) > 0;
    else if (text_starts_with(text, PPROF_RUN_COMMENT))
        profile->run_ns = strtoll(text + strlen(PPROF_RUN_COMMENT), NULL, 10);
    else
        VEC_PUSH(&profile->comments, comment);
}

// A list of frames to drop is of no use without its exceptions.
static void read_patterns(struct parser *parser, const Pprof__Profile *summary,
                          struct reading *reading)
{
    const char *drop = profile_text(parser->profile, string_at(parser, summary->drop_frames));
    const char *keep = profile_text(parser->profile, string_at(parser, summary->keep_frames));
    if (!*drop || !filter_is_cheap(drop) || !filter_is_cheap(keep))
        return;
    reading->drop_frames = reading->patterns[0] = xasprintf("^(%s)$", drop);
    reading->keep_frames = reading->patterns[1] = *keep ? xasprintf("^(%s)$", keep) : NULL;
}

static struct error *read_summary(struct parser *parser, const byte_list *bytes,
                                  struct reading *reading)
{
    Pprof__Profile *summary = pprof__profile__unpack(NULL, bytes->count, bytes->items);
    if (!summary)
        return damaged("its description cannot be unpacked");
    struct profile *profile = parser->profile;
    profile->time_ns = MAX(summary->time_ns, 0);
    profile->duration_ns = MIN(MAX(summary->duration_ns, 0), INT64_MAX - profile->time_ns);
    profile->period = summary->period;
    if (summary->period_type)
        profile->period_type = type_of(parser, summary->period_type);
    profile->default_type = string_at(parser, summary->default_type);
    for (size_t i = 0; i < summary->n_comments; i++)
        add_comment(profile, string_at(parser, summary->comments[i]));
    read_patterns(parser, summary, reading);
    pprof__profile__free_unpacked(summary, NULL);
    return check_references(parser);
}

static void parser_free(struct parser *parser)
{
    free(parser->strings.items);
    intmap_clear(&parser->mappings);
    intmap_clear(&parser->functions);
    intmap_clear(&parser->locations);
}

struct error *read_pprof(const uint8_t *data, size_t bytes, struct reading *reading)
{
    AUTO(parser_free)
    struct parser parser = {
        .profile = reading->profile,
        .file = {.at = data, .left = bytes},
        .mappings = INTMAP_OF(uint32_t),
        .functions = INTMAP_OF(uint32_t),
        .locations = INTMAP_OF(uint32_t),
    };
    AUTO(vec_freep) byte_list summary = {0};
    TRY(read_strings(&parser, &summary));
    TRY(read_summary(&parser, &summary, reading));
    TRY(read_items(&parser, FIELD_TYPE, &pprof__value_type__descriptor, add_type));
    if (!parser.profile->types.count)
        return reader_cut_short("or damaged: it has no sample types");
    TRY(read_items(&parser, FIELD_MAPPING, &pprof__mapping__descriptor, add_mapping));
    TRY(read_items(&parser, FIELD_FUNCTION, &pprof__function__descriptor, add_function));
    TRY(read_items(&parser, FIELD_LOCATION, &pprof__location__descriptor, add_location));
    return read_items(&parser, FIELD_SAMPLE, &pprof__sample__descriptor, add_sample);
}
