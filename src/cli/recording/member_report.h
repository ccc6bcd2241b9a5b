// What the heapsnap that records one process of a family sends to the one that adds them all up.
#pragma once

#include "profile/profile.h"
#include "record/notes.h"

enum member_report {
    MEMBER_READY,
    MEMBER_PROFILE, // on SIGUSR1, and at the end
    MEMBER_SUMMARY,
    MEMBER_NOTE, // a byte with its kind, and the text
    MEMBER_FAILURE,
    MEMBER_TOO_LATE, // the process was gone before it could be recorded
};

struct member_header {
    uint64_t report, bytes;
};

void member_send(int fd, enum member_report report, const void *data, size_t bytes);
MUST_CHECK struct error *member_send_profile(int fd, enum member_report report,
                                             const struct profile *profile);
void member_send_notes(int fd, const notes *list);
