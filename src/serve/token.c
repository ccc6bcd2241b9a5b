#include "serve/token.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

#define SPACE " \t\r\n"

static struct error *read_word(int fd, const char *path, char *text, char **ret)
{
    size_t bytes = 0;
    for (ssize_t got; (got = read(fd, text + bytes, TOKEN_MAX_BYTES + 1 - bytes));) {
        if (got < 0)
            return error_os(errno, "cannot read '%s'", path);
        bytes += (size_t)got;
    }
    if (bytes > TOKEN_MAX_BYTES)
        return error_new(ERR_FORMAT, "'%s' is too long for a token, at more than %d bytes", path,
                         TOKEN_MAX_BYTES);

    const char *start = text + strspn(text, SPACE), *end = start;
    while (*end > ' ' && *end <= '~')
        end++;
    if (end + strspn(end, SPACE) != text + bytes)
        return error_new(ERR_FORMAT, "'%s' must hold just a token: one word of printable ASCII",
                         path);
    if (end == start)
        return error_new(ERR_FORMAT, "'%s' is empty, and should hold a token", path);
    *ret = xstrndup(start, (size_t)(end - start));
    return NULL;
}

struct error *token_read(int fd, const char *path, char **ret)
{
    char text[TOKEN_MAX_BYTES + 2] = "";
    struct error *err = read_word(fd, path, text, ret);
    explicit_bzero(text, sizeof(text));
    return err;
}

struct error *token_read_file(const char *path, char **ret)
{
    AUTO(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? error_os(errno, "cannot read '%s'", path) : token_read(fd, path, ret);
}
