#include "cli/recording/member_report.h"

#include <sys/socket.h>

#include "base/file.h"
#include "format/pprof.h"

void member_send(int fd, enum member_report report, const void *data, size_t bytes)
{
    // If that fails, whoever asked for the recording is gone, and a signal is on its way.
    if (file_write_all(fd, &(struct member_header){report, bytes}, sizeof(struct member_header)) !=
            0 ||
        file_write_all(fd, data, bytes) != 0)
        shutdown(fd, SHUT_WR);
}

struct error *member_send_profile(int fd, enum member_report report, const struct profile *profile)
{
    AUTO(vec_freep) byte_list bytes = {0};
    TRY(pprof_encode(profile, &bytes));
    member_send(fd, report, bytes.items, bytes.count);
    return NULL;
}

void member_send_notes(int fd, const notes *list)
{
    VEC_FOREACH (note, list) {
        AUTO(freep) char *text = xasprintf("%c%s", note->kind, note->text);
        member_send(fd, MEMBER_NOTE, text, 1 + strlen(note->text));
    }
}
