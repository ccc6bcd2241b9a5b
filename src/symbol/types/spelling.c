#include "symbol/types/spelling.h"

#include <ctype.h>

#include "base/text.h"
#include "base/vec.h"

#define MAX_BYTES 400

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && !text_starts_with(text, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == ':';
}

const char *spelling_in_library(const char *name)
{
    static const char *const libraries[] = {
        "std::", "__gnu_cxx::", "core::", "alloc::", "hashbrown::", NULL};
    if (!starts_with_any(name, libraries))
        return NULL;
    const char *last = name;
    for (; is_word_byte(*name); name++)
        last = *name == ':' ? name + 1 : last;
    return last;
}

static const char *end_of_argument(const char *text)
{
    for (int depth = 0; *text; text++) {
        if (!depth && strchr(",>)", *text))
            break;
        depth += (*text == '<' || *text == '(') - (*text == '>' || *text == ')');
    }
    return text;
}

char *spelling_first_argument(const char *name)
{
    const char *start = strchr(name, '<');
    return start ? xstrndup(start + 1, (size_t)(end_of_argument(start + 1) - start - 1)) : NULL;
}

static bool is_default(const char *argument)
{
    static const char *const defaults[] = {"allocator<",      "less<",       "hash<",
                                           "equal_to<",       "Global",      "char_traits<",
                                           "default_delete<", "RandomState", NULL};
    const char *bare = spelling_in_library(argument + (*argument == ' '));
    return bare && starts_with_any(bare, defaults);
}

// Returns what follows the word, and whatever else was replaced with it.
static const char *add_word(const char *word, byte_list *out)
{
    static const char *const synonyms[][2] = {
        {"long long unsigned int", "unsigned long long"}, {"long long int", "long long"},
        {"long unsigned int", "unsigned long"},           {"long int", "long"},
        {"short unsigned int", "unsigned short"},         {"short int", "short"},
    };
    const char *bare = spelling_in_library(word), *end = word;
    if (bare && text_starts_with(bare, "basic_string<char,")) {
        VEC_APPEND(out, "string", strlen("string"));
        for (end = strchr(bare, '<'); *end && *end != '>' && *end != ')';)
            end = end_of_argument(end + 1);
        return end + (*end != '\0');
    }
    for (size_t i = 0; i < ARRAY_SIZE(synonyms); i++) {
        if (text_starts_with(word, synonyms[i][0]) && !is_word_byte(word[strlen(synonyms[i][0])])) {
            VEC_APPEND(out, synonyms[i][1], strlen(synonyms[i][1]));
            return word + strlen(synonyms[i][0]);
        }
    }
    while (is_word_byte(*end))
        end++;
    VEC_APPEND(out, bare ?: word, (size_t)(end - (bare ?: word)));
    return end;
}

char *spelling_shorten(const char *name)
{
    AUTO(vec_freep) byte_list out = {0};
    while (*name && out.count < MAX_BYTES) {
        if (is_word_byte(*name))
            name = add_word(name, &out);
        else if (*name == ',' && is_default(name + 1))
            name = end_of_argument(name + 1);
        else if (*name == ' ' && name[1] == '>')
            name++;
        else
            VEC_PUSH(&out, (uint8_t)*name++);
    }
    VEC_APPEND(&out, *name ? "..." : "", *name ? sizeof("...") : 1);
    return text_sanitize((const char *)out.items);
}
