#include "cli/recording/member.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/recording/single.h"
#include "format/read/load.h"
#include "process/find.h"
#include "process/launch.h"
#include "profile/stack.h"
#include "record/capture.h"

// It has a process group of its own, so that Ctrl+C reaches it only by way of us.
static int run_member(const struct process *process, bool is_new, struct record_settings settings,
                      int fd)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    signal(SIGTTOU, SIG_IGN);
    settings.member_fd = fd;
    settings.record.is_one_of_many = settings.children;
    settings.every = (struct units_time_or_size){0};
    settings.record.duration_ns = 0;
    settings.record.seed += (uint64_t)process->pid * settings.children;

    int status = EXIT_FAILED;
    AUTO(error_freep) struct error *err = is_new ? launch_load(process) : NULL;
    if (!err)
        err = record_process(process, &settings, NULL, &status);
    if (err)
        member_send(fd, process_memory_gone(process) ? MEMBER_TOO_LATE : MEMBER_FAILURE,
                    err->message, strlen(err->message));
    return status;
}

struct error *member_start(struct process *process, bool is_new,
                           const struct record_settings *settings, struct member *ret)
{
    *ret = (struct member){.process = process,
                           .pid = process->pid,
                           .name = xstrdup(process->name),
                           .fd = -1,
                           .is_held = is_new,
                           .is_wrapper = find_is_wrapper(process)};
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) != 0)
        return error_os(errno, "cannot make a socket");

    fflush(NULL);
    AUTO(closep) int its_fd = fds[1], own_fd = fds[0];
    ret->heapsnap_pid = fork();
    if (ret->heapsnap_pid == 0) {
        close(own_fd);
        _exit(run_member(process, is_new, *settings, its_fd));
    }
    if (ret->heapsnap_pid < 0)
        return error_os(errno, "cannot start a recording of process %d", process->pid);
    ret->fd = TAKE_FD(own_fd);
    return NULL;
}

static void add_labels(struct profile *profile, const struct member *member)
{
    AUTO(freep) char *pid = xasprintf("%d", member->pid);
    struct profile_label extra[] = {
        {.key = profile_intern(profile, "pid"), .text = profile_intern(profile, pid)},
        {.key = profile_intern(profile, "comm"), .text = profile_intern(profile, member->name)}};
    VEC_FOREACH (sample, &profile->samples) {
        size_t first = profile->labels.count;
        for (size_t i = 0; i < sample->label_count; i++)
            VEC_PUSH(&profile->labels, profile->labels.items[sample->first_label + i]);
        VEC_APPEND(&profile->labels, extra, ARRAY_SIZE(extra));
        sample->first_label = (uint32_t)first;
        sample->label_count += ARRAY_SIZE(extra);
    }
}

struct member member_of_profile(const struct process *process, struct profile *profile, notes list)
{
    struct member member = {.pid = process->pid,
                            .name = xstrdup(process->name),
                            .fd = -1,
                            .has_ended_early = true,
                            .profile = profile,
                            .notes = list};
    add_labels(profile, &member);
    return member;
}

static void take_profile(struct member *member, const void *data, size_t bytes)
{
    struct profile *profile = NULL;
    AUTO(error_freep) struct error *err = load_packed(data, bytes, &profile);
    if (err) {
        free(member->failure);
        member->failure = xstrdup(err->message);
        return;
    }
    add_labels(profile, member);
    profile_free(member->profile);
    member->profile = profile;
}

static void finish(struct member *member)
{
    int status = 0;
    closep(&member->fd);
    member->fd = -1;
    waitpid(member->heapsnap_pid, &status, 0);
    member->status = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILED;
    if (WIFSIGNALED(status) && !member->failure)
        member->failure = xasprintf("its recording was killed by signal %d", WTERMSIG(status));
    member->has_ended_early = process_memory_gone(member->process);
    member->has_execed = member->has_ended_early && !process_exited(member->process, 0);
    process_close(TAKE(member->process));
}

void member_receive(struct member *member)
{
    struct member_header header;
    AUTO(freep) char *data = NULL;
    if (recv(member->fd, &header, sizeof(header), MSG_WAITALL) != sizeof(header) ||
        !file_read_all(member->fd, data = xzalloc(header.bytes + 1), header.bytes)) {
        finish(member);
        return;
    }

    if (header.report == MEMBER_READY) {
        member->is_ready = true;
    } else if (header.report == MEMBER_SUMMARY) {
        member->summary = TAKE(data);
    } else if (header.report == MEMBER_NOTE) {
        VEC_PUSH(&member->notes, {(enum note_kind) * data, NULL, xstrdup(data + 1)});
    } else if (header.report == MEMBER_FAILURE) {
        member->failure = TAKE(data);
    } else if (header.report != MEMBER_TOO_LATE) {
        take_profile(member, data, header.bytes);
        member->is_asked = false;
    }
}

void member_outlive(struct member *member)
{
    struct profile *profile = member->profile;
    member->was_outlived = true;
    if (!profile || profile->types.count <= HEAP_LIVE_BYTES)
        return;
    VEC_FOREACH (sample, &profile->samples) {
        if (!stack_is_lost(profile, sample))
            sample->values[HEAP_LIVE_BLOCKS] = sample->values[HEAP_LIVE_BYTES] = 0;
    }
}

void member_free(struct member *member)
{
    if (member->fd >= 0)
        kill(member->heapsnap_pid, SIGTERM);
    while (member->fd >= 0)
        member_receive(member);
    process_close(member->process);
    profile_free(member->profile);
    free(member->name);
    notes_free(&member->notes);
    free(member->summary);
    free(member->failure);
}
