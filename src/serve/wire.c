#include "serve/wire.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "format/pprof.h"
#include "format/read/load.h"

#define END_TEXT(field) ((field)[sizeof(field) - 1] = '\0')

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

void wire_set_text(struct wire_message *message, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(message->text, sizeof(message->text), format, args);
    va_end(args);
}

bool wire_send(int fd, const struct wire_message *message, int blob)
{
    union control control = {.space = {0}};
    struct iovec data = {(void *)message, sizeof(*message)};
    struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};
    if (blob >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof(blob));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.space + CMSG_LEN(0), &blob, sizeof(blob));
        header.msg_control = &control;
        header.msg_controllen = sizeof(control);
    }
    return TEMP_FAILURE_RETRY(sendmsg(fd, &header, MSG_NOSIGNAL)) == sizeof(*message);
}

void wire_send_error(int fd, struct error *error)
{
    if (!error)
        return;
    struct wire_message message = {.type = WIRE_FAILURE};
    wire_set_text(&message, "%s", error->message);
    wire_send(fd, &message, -1);
    error_free(error);
}

bool wire_receive(int fd, struct wire_message *ret, int *ret_blob)
{
    union control control = {.space = {0}};
    struct iovec data = {ret, sizeof(*ret)};
    struct msghdr header = {.msg_iov = &data,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = ret_blob ? CMSG_LEN(sizeof(int)) : 0};
    // A peer that ends with a message unread causes one error, ahead of what it had sent.
    ssize_t bytes;
    do
        bytes = recvmsg(fd, &header, MSG_CMSG_CLOEXEC | MSG_TRUNC);
    while (bytes < 0 && (errno == EINTR || errno == ECONNRESET));

    AUTO(closep) int blob = -1;
    if (control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&blob, control.space + CMSG_LEN(0), sizeof(blob));
    if (bytes != sizeof(*ret) || ret->kind >= KIND_COUNT)
        return false;
    END_TEXT(ret->text);
    END_TEXT(ret->snapshot.version);
    END_TEXT(ret->page.version);
    END_TEXT(ret->page.base);
    if (ret_blob)
        *ret_blob = TAKE_FD(blob);
    return true;
}

struct error *blob_of_bytes(const void *data, size_t bytes, int *ret)
{
    AUTO(closep) int fd = memfd_create("heapsnap-blob", MFD_CLOEXEC);
    if (fd < 0 || !file_write_at(fd, 0, data, bytes))
        return error_os(errno, "cannot make a file in memory");
    *ret = TAKE_FD(fd);
    return NULL;
}

struct error *blob_of_profile(const struct profile *profile, int *ret)
{
    AUTO(vec_freep) byte_list bytes = {0};
    TRY(pprof_encode(profile, &bytes));
    return blob_of_bytes(bytes.items, bytes.count, ret);
}

struct error *blob_read(int blob, byte_list *ret)
{
    struct stat info;
    if (fstat(blob, &info) != 0)
        return error_os(errno, "cannot read a profile");
    if ((uint64_t)info.st_size > LOAD_MAX_BYTES)
        return error_new(ERR_FORMAT, "a profile is larger than %s",
                         units_size(LOAD_MAX_BYTES).text);
    ret->count = 0;
    VEC_RESERVE(ret, (size_t)info.st_size + 1);
    if (!file_read_at(blob, 0, ret->items, (size_t)info.st_size))
        return error_os(errno, "cannot read a profile");
    ret->count = (size_t)info.st_size;
    return NULL;
}

// Its frames have their names already.
struct error *blob_read_profile(int blob, struct profile **ret)
{
    AUTO(string_list_free) string_list warnings = {0};
    AUTO(namer_closep) struct namer *namer = NULL;
    TRY(namer_open(NULL, NULL, &warnings, &namer));
    return load_file(file_fd_path(blob).text, namer, ret, NULL);
}
