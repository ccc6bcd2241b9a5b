#include "base/stream/infile.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/opened.h"
#include "base/stream/unpack.h"

struct infile {
    char *path;
    int fd;
    bool seekable, at_end;
    const struct unpack_format *format; // NULL for plain bytes
    void *state;                        // NULL between compressed streams
    uint64_t unpacked_bytes, verified_bytes;
    bool is_damaged;
    size_t start, end; // of what is unread in the buffer
    uint8_t buffer[128 * KIB];
};

// Has at least @wanted bytes in the buffer, unless the file ends.
static struct error *fill(struct infile *file, size_t wanted)
{
    if (file->end - file->start >= wanted)
        return NULL;
    memmove(file->buffer, file->buffer + file->start, file->end - file->start);
    file->end -= file->start;
    file->start = 0;

    while (file->end < wanted && !file->at_end) {
        ssize_t got = read(file->fd, file->buffer + file->end, sizeof(file->buffer) - file->end);
        if (got < 0 && errno != EINTR)
            return error_os(errno, "cannot read '%s'", file->path);
        file->at_end = got == 0;
        file->end += (size_t)MAX(got, 0);
    }
    return NULL;
}

struct error *infile_open(const char *path, bool unpack, struct infile **ret)
{
    AUTO(infile_closep) struct infile *file = xzalloc(sizeof(*file));
    file->path = xstrdup(path);
    file->fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                      : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat info;
    if (file->fd < 0 || fstat(file->fd, &info) != 0)
        return error_os(errno, "cannot open '%s'", path);
    if (isatty(file->fd))
        return error_new(ERR_USAGE, "'%s' is a terminal; name a file, or pipe one in", path);
    opened_note(file->fd, path, true);

    // The files in /proc have no size, and standard input may have been read from already.
    file->seekable = S_ISREG(info.st_mode) && info.st_size && lseek(file->fd, 0, SEEK_CUR) == 0;
    TRY(fill(file, UNPACK_MAGIC_BYTES));
    file->format = unpack ? unpack_detect(file->buffer, file->end) : NULL;
    *ret = TAKE(file);
    return NULL;
}

void infile_close(struct infile *file)
{
    if (!file)
        return;
    if (file->state)
        file->format->end(file->state);
    closep(&file->fd);
    free(file->path);
    free(file);
}

// Unpacks some of the buffer. Leaves @buffers->out where it was only at the end of the data.
static struct error *unpack_some(struct infile *file, struct unpack_buffers *buffers)
{
    for (const uint8_t *out = buffers->out; buffers->out == out;) {
        TRY(fill(file, file->state ? 1 : UNPACK_MAGIC_BYTES));
        buffers->in = file->buffer + file->start;
        buffers->in_end = file->buffer + file->end;

        // Streams may be joined. Padding after the last is ignored, as the formats' own tools do.
        if (!file->state && (buffers->in == buffers->in_end || !*buffers->in))
            return NULL;
        if (!file->state)
            file->state = file->format->begin();

        enum unpack_status status = file->format->step(file->state, buffers);
        bool stuck = buffers->out == out && buffers->in == file->buffer + file->start;
        file->start = (size_t)(buffers->in - file->buffer);
        file->unpacked_bytes += (uint64_t)(buffers->out - out);
        file->is_damaged = status == UNPACK_DAMAGED;
        if (status == UNPACK_END) {
            file->format->end(TAKE(file->state));
            file->verified_bytes = file->unpacked_bytes;
        } else if (status == UNPACK_DAMAGED || stuck)
            return error_new(ERR_FORMAT, "the %s data of '%s' is %s", file->format->name,
                             file->path, status == UNPACK_DAMAGED ? "damaged" : "cut short");
    }
    return NULL;
}

static struct error *copy_some(struct infile *file, struct unpack_buffers *buffers)
{
    TRY(fill(file, 1));
    size_t bytes = MIN(file->end - file->start, (size_t)(buffers->out_end - buffers->out));
    buffers->out = mempcpy(buffers->out, file->buffer + file->start, bytes);
    file->start += bytes;
    return NULL;
}

struct error *infile_read(struct infile *file, void *buffer, size_t bytes, size_t *ret_bytes)
{
    struct unpack_buffers buffers = {.out = buffer, .out_end = (uint8_t *)buffer + bytes};
    struct error *err = NULL;
    for (const uint8_t *before = NULL;
         !err && buffers.out != before && buffers.out < buffers.out_end;) {
        before = buffers.out;
        err = file->format ? unpack_some(file, &buffers) : copy_some(file, &buffers);
    }
    *ret_bytes = (size_t)(buffers.out - (uint8_t *)buffer);
    return err;
}

int infile_plain_fd(const struct infile *file)
{
    return file->seekable && !file->format ? file->fd : -1;
}

uint64_t infile_sound_bytes(const struct infile *file)
{
    return file->is_damaged ? file->verified_bytes : file->unpacked_bytes;
}
