#include "base/json.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"

#define REPLACEMENT_CHARACTER 0xfffd

static void write_quoted(FILE *out, const char *text)
{
    putc_unlocked('"', out);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        uint32_t point;
        size_t length = text_decode(at, &point);
        if (!length || !text_is_harmless(point) || point == '<') {
            fprintf(out, "\\u%04x", length ? point : REPLACEMENT_CHARACTER);
            at += length ? length : 1;
            continue;
        }
        if (point == '"' || point == '\\')
            putc_unlocked('\\', out);
        while (length--)
            putc_unlocked(*at++, out);
    }
    putc_unlocked('"', out);
}

static void start_value(struct json *json, const char *key)
{
    if (json->needs_comma)
        fputs(json->one_line_depth ? ", " : ",", json->out);
    if (json->depth && !json->one_line_depth)
        fprintf(json->out, "\n%*s", 2 * json->depth, "");
    if (key) {
        write_quoted(json->out, key);
        fputs(": ", json->out);
    }
    json->needs_comma = true;
}

void json_begin(struct json *json, const char *key, char bracket)
{
    start_value(json, key);
    putc(bracket, json->out);
    json->depth++;
    json->needs_comma = false;
}

void json_begin_row(struct json *json, const char *key)
{
    json_begin(json, key, '{');
    if (!json->one_line_depth)
        json->one_line_depth = json->depth;
}

void json_end(struct json *json, char bracket)
{
    if (json->needs_comma && !json->one_line_depth)
        fprintf(json->out, "\n%*s", 2 * (json->depth - 1), "");
    if (json->one_line_depth == json->depth)
        json->one_line_depth = 0;
    putc(bracket, json->out);
    json->needs_comma = true;
    if (--json->depth == 0)
        putc('\n', json->out);
}

void json_string(struct json *json, const char *key, const char *text)
{
    start_value(json, key);
    write_quoted(json->out, text);
}

void json_integer(struct json *json, const char *key, int64_t value)
{
    start_value(json, key);
    fprintf(json->out, "%" PRId64, value);
}

void json_real(struct json *json, const char *key, double value)
{
    start_value(json, key);
    if (isfinite(value))
        fprintf(json->out, "%.15g", value);
    else
        fputs("null", json->out);
}

void json_null(struct json *json, const char *key)
{
    start_value(json, key);
    fputs("null", json->out);
}

void json_bool(struct json *json, const char *key, bool value)
{
    start_value(json, key);
    fputs(value ? "true" : "false", json->out);
}

void json_address(struct json *json, const char *key, uint64_t addr)
{
    start_value(json, key);
    fprintf(json->out, "\"0x%" PRIx64 "\"", addr);
}
