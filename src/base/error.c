#include "base/error.h"

#include <string.h>

#include "base/alloc.h"

static struct error *create(enum error_code code, int errnum, char *message)
{
    struct error *error = xzalloc(sizeof(*error));
    error->code = code;
    error->errnum = errnum;
    error->message = message;
    return error;
}

struct error *error_new(enum error_code code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *message = xvasprintf(format, args);
    va_end(args);
    return create(code, 0, message);
}

struct error *error_os(int errnum, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(freep) char *context = xvasprintf(format, args);
    va_end(args);
    return create(ERR_OS, errnum, xasprintf("%s: %s", context, strerror(errnum)));
}

struct error *error_wrap(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;

    va_list args;
    va_start(args, format);
    AUTO(freep) char *context = xvasprintf(format, args);
    va_end(args);

    char *cause = error->message;
    error->message = xasprintf("%s: %s", context, cause);
    free(cause);
    return error;
}

void error_free(struct error *error)
{
    if (error)
        free(error->message);
    free(error);
}
