#include "cli/recording/leak_check.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/message.h"

bool leak_check_is_wrapper(const struct process *process)
{
    static const char *const names[] = {
        "sh",    "dash",  "bash",    "zsh",  "ksh",   "busybox", "make",   "gmake",  "ninja",
        "ctest", "env",   "timeout", "nice", "nohup", "xargs",   "setsid", "stdbuf", "taskset",
        "time",  "flock", "setpriv", "sudo", "su",    "runuser", "chrt",   "ionice", "setarch",
    };
    char path[PATH_MAX] = "";
    if (readlinkat(process->dir_fd, "exe", path, sizeof(path) - 1) < 0)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (strcmp(file_base_name(path), names[i]) == 0)
            return true;
    }
    return false;
}

static const char *why_unchecked(const struct record_settings *settings,
                                 const struct recorder *recorder, const struct verdicts *verdicts)
{
    if (recorder->end == RECORD_TOO_COSTLY || recorder->end == RECORD_FAILED)
        return "the recording stopped early";
    if (!verdicts->are_known)
        return "its memory could not be searched";
    if (!verdicts->saw_all)
        return "only part of its memory could be searched";
    if (settings->command.count && verdicts->is_heap_walked)
        return NULL;
    if (!recorder_has_samples(recorder))
        return "nothing was recorded";
    if (recorder->allocator.hidden)
        return "it has an allocator that was not recorded";
    return recorder->counters.lost_allocs ? "some samples came too fast to be recorded" : NULL;
}

int leak_check_status(const struct record_settings *settings, const struct recorder *recorder,
                      const struct verdicts *verdicts)
{
    // What a command lost before its recording began, in a library's constructor, counts too.
    if (verdicts->lost.blocks > 0 || (settings->command.count && verdicts->all_lost.blocks))
        return EXIT_LEAKS;
    const char *reason = why_unchecked(settings, recorder, verdicts);
    if (!reason)
        return EXIT_OK;
    bool is_idle = verdicts->are_known && !recorder->status.saw_calls &&
                   !recorder_has_samples(recorder) && !recorder->allocator.hidden;
    if (settings->member_fd >= 0 && (is_idle || recorder->end == RECORD_TARGET_EXECED))
        return LEAK_CHECK_NO_SAY;
    message("cannot tell that %s (PID %d) loses nothing: %s", recorder->process->name,
            recorder->process->pid, reason);
    return EXIT_FAILED;
}
