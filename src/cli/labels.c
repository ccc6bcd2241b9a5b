#include "cli/labels.h"

struct error *labels_option_service(void *field, const char *value)
{
    return labels_set_service(field, value);
}

struct error *labels_option_label(void *field, const char *value)
{
    return labels_add(field, value);
}
