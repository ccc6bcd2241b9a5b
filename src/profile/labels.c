#include "profile/labels.h"

#include <ctype.h>

#include "base/text.h"

static struct error *check_value(const char *value)
{
    if (!*value)
        return error_new(ERR_USAGE, "the value is empty");
    if (strlen(value) > LABELS_MAX_VALUE_BYTES)
        return error_new(ERR_USAGE, "the value is longer than %d bytes", LABELS_MAX_VALUE_BYTES);
    AUTO(freep) char *clean = text_sanitize(value);
    if (strcmp(clean, value) != 0)
        return error_new(ERR_USAGE, "'%s' has a control character, or is not UTF-8", clean);
    return NULL;
}

struct error *labels_set_service(struct labels *labels, const char *name)
{
    TRY(check_value(name));
    labels->service = name;
    return NULL;
}

// Prometheus has only '_', and refuses a whole scrape in which two keys are the same.
static bool look_alike(const char *left, const char *right)
{
    for (; *left && *right; left++, right++) {
        if (*left != *right && !(strchr("_.-", *left) && strchr("_.-", *right)))
            return false;
    }
    return *left == *right;
}

struct error *labels_add(struct labels *labels, const char *text)
{
    size_t key_bytes = strspn(text, TEXT_PORTABLE_CHARS);
    if (!strchr(text, '='))
        return error_new(ERR_USAGE, "'%s' is not KEY=VALUE, such as version=1.2", text);
    if (text[key_bytes] != '=' || !isalpha((unsigned char)*text) ||
        key_bytes > LABELS_MAX_KEY_BYTES)
        return error_new(ERR_USAGE,
                         "a key is a letter and then letters, digits, '_', '.' or '-', up to %d "
                         "in all; '%.*s' is not",
                         LABELS_MAX_KEY_BYTES, (int)strcspn(text, "="), text);

    struct label label = {.value = text + key_bytes + 1};
    memcpy(label.key, text, key_bytes);
    TRY(check_value(label.value));
    for (size_t i = 0; i < labels->count; i++) {
        if (look_alike(labels->items[i].key, label.key))
            return error_new(ERR_USAGE, "'%s' is given twice%s", label.key,
                             labels_find(labels, label.key) ? ""
                                                            : "; '_', '.' and '-' count alike");
    }
    if (labels->count == LABELS_MAX)
        return error_new(ERR_USAGE, "there may be at most %d labels", LABELS_MAX);
    labels->items[labels->count++] = label;
    return NULL;
}

const char *labels_find(const struct labels *labels, const char *key)
{
    for (size_t i = 0; i < labels->count; i++) {
        if (strcmp(labels->items[i].key, key) == 0)
            return labels->items[i].value;
    }
    return NULL;
}

static void add_once(struct profile *profile, char *owned_text)
{
    profile_string text = profile_intern(profile, owned_text);
    free(owned_text);
    VEC_FOREACH (comment, &profile->comments) {
        if (*comment == text)
            return;
    }
    VEC_PUSH(&profile->comments, text);
}

void labels_apply(const struct labels *labels, struct profile *profile)
{
    if (labels->service)
        add_once(profile, xasprintf("Service: %s", labels->service));
    for (size_t i = 0; i < labels->count; i++)
        add_once(profile, xasprintf("Label: %s=%s", labels->items[i].key, labels->items[i].value));
}
