#include "base/json.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <yajl/yajl_gen.h>

#include "base/alloc.h"
#include "base/text.h"

#define REPLACEMENT_CHARACTER 0xfffd

// yajl escapes only what JSON demands. What else would be unsafe can only be inside a string, which
// it hands over in whole characters. A raw line break or tab is its own layout.
static void print(void *context, const char *text, size_t bytes)
{
    struct json *json = context;
    for (const char *end = text + bytes; text < end;) {
        uint32_t point;
        size_t length = text_decode((const unsigned char *)text, &point);
        if (*text == '\n' || *text == '\t')
            fputs_unlocked(json->is_in_row ? "" : *text == '\n' ? "\n" : "  ", json->out);
        else if (!length || !text_is_harmless(point) || point == '<')
            fprintf(json->out, "\\u%04x", length ? point : REPLACEMENT_CHARACTER);
        else
            fwrite_unlocked(text, 1, length, json->out);
        json->is_in_row |= json->one_line_depth && *text == '{';
        text += MAX(length, 1);
    }
}

static void check(yajl_gen_status status)
{
    assert(status == yajl_gen_status_ok);
    (void)status;
}

static void write_text(struct json *json, const char *text)
{
    check(yajl_gen_string(json->generator, (const unsigned char *)text, strlen(text)));
}

static yajl_gen start_value(struct json *json, const char *key)
{
    if (key)
        write_text(json, key);
    return json->generator;
}

void json_begin(struct json *json, const char *key, char bracket)
{
    if (json->depth++ == 0) {
        json->generator = yajl_gen_alloc(NULL);
        if (!json->generator)
            alloc_fail();
        yajl_gen_config(json->generator, yajl_gen_print_callback, print, json);
        yajl_gen_config(json->generator, yajl_gen_beautify, 1);
        yajl_gen_config(json->generator, yajl_gen_indent_string, "\t");
    }
    check((bracket == '{' ? yajl_gen_map_open : yajl_gen_array_open)(start_value(json, key)));
}

void json_begin_row(struct json *json, const char *key)
{
    json->one_line_depth = json->one_line_depth ?: json->depth + 1;
    json_begin(json, key, '{');
}

void json_end(struct json *json, char bracket)
{
    check((bracket == '}' ? yajl_gen_map_close : yajl_gen_array_close)(json->generator));
    if (json->one_line_depth == json->depth)
        json->one_line_depth = json->is_in_row = 0;
    if (--json->depth == 0)
        yajl_gen_free(TAKE(json->generator));
}

void json_string(struct json *json, const char *key, const char *text)
{
    start_value(json, key);
    write_text(json, text);
}

void json_integer(struct json *json, const char *key, int64_t value)
{
    check(yajl_gen_integer(start_value(json, key), value));
}

// yajl would print twenty digits.
void json_real(struct json *json, const char *key, double value)
{
    char text[32];
    size_t bytes = (size_t)snprintf(text, sizeof(text), "%.15g", value);
    start_value(json, key);
    check(isfinite(value) ? yajl_gen_number(json->generator, text, bytes)
                          : yajl_gen_null(json->generator));
}

void json_null(struct json *json, const char *key)
{
    check(yajl_gen_null(start_value(json, key)));
}

void json_bool(struct json *json, const char *key, bool value)
{
    check(yajl_gen_bool(start_value(json, key), value));
}

void json_address(struct json *json, const char *key, uint64_t addr)
{
    char text[32];
    snprintf(text, sizeof(text), "0x%" PRIx64, addr);
    json_string(json, key, text);
}
