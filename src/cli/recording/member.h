// One process of a family is recorded by a heapsnap of its own, which reports over a socket. So a
// new worker is attached to while the others' recordings go on, and each has its own limits.
#pragma once

#include "cli/recording/member_report.h"
#include "cli/recording/record_options.h"

struct member {
    struct process *process; // NULL once it has ended
    pid_t pid, heapsnap_pid;
    char *name;
    int fd; // -1 once it has ended

    bool is_ready, is_asked, has_ended_early;
    bool has_execed;
    bool is_held;            // stopped until it is recorded
    bool is_wrapper;         // so what it loses is not the user's to mend
    bool was_outlived;       // so what it held is free again
    struct profile *profile; // the latest, with the labels pid and comm; may be NULL
    char *summary, *failure; // may be NULL
    notes notes;             // of its recording, once that has ended; they have no topics
    int status;
};

typedef VEC(struct member) member_list; // one for each program that each process has run

/** Starts recording @process, which it takes over. If it @is_new, follow.h has left it stopped. */
MUST_CHECK struct error *member_start(struct process *process, bool is_new,
                                      const struct record_settings *settings, struct member *ret);

/** One whose program has been recorded already, into @profile. It takes that and @list over. */
struct member member_of_profile(const struct process *process, struct profile *profile, notes list);

/** Takes in one report, or its end, when member->fd is readable. */
void member_receive(struct member *member);

/** Takes what is live out of its profile, but for what it lost. */
void member_outlive(struct member *member);

/** Ends its recording, and waits. */
void member_free(struct member *member);
