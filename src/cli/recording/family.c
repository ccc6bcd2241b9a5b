#include "cli/recording/family.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/intmap.h"
#include "cli/message.h"
#include "cli/recording/family_summary.h"
#include "cli/recording/leak_check.h"
#include "cli/recording/summary.h"
#include "process/find.h"
#include "process/launch.h"
#include "profile/merge.h"

#define LOOK_EVERY_MS 10
#define LOOK_REST_FACTOR 50 // so that looking for children takes 2 % of a core at most
#define MAX_AT_ONCE 128     // processes

enum {
    EXIT_OWN_FAILURE = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
};

struct family {
    const struct record_settings *settings;
    const struct process *head;
    struct destination destination;
    struct signals signals;
    member_list members;
    struct intmap followed; // the PIDs that have a member at work, or that cannot be recorded
    int births_fd;          // the other end of settings->birth_fd, or 0
    size_t running;
    bool is_unchecked; // by --fail-on-leak
    bool is_announced, is_ending, is_series_due, is_crowded;
    uint64_t started_ns, next_look_ns, next_due_ns;
    int status;
};

// Tells whether it did.
static bool add_member(struct family *family, pid_t pid, bool is_new)
{
    if (intmap_find(&family->followed, (uint64_t)pid))
        return false;
    if (family->running == MAX_AT_ONCE) {
        if (!TAKE_LEAVING(family->is_crowded, true))
            message("warning: only %d processes are recorded at a time", MAX_AT_ONCE);
        return false;
    }
    struct process *process = NULL;
    if (error_failed(process_open(pid, &process)))
        return false;

    struct member member;
    AUTO(error_freep) struct error *err = member_start(process, is_new, family->settings, &member);
    if (err)
        member.failure = xstrdup(err->message);
    family->running += !err;
    intmap_insert(&family->followed, (uint64_t)pid, NULL);
    VEC_PUSH(&family->members, member);
    return !err;
}

static void take_new(struct family *family, pid_t pid)
{
    if (family->is_ending || !add_member(family, pid, true))
        kill(pid, SIGCONT);
}

static void take_births(struct family *family)
{
    for (pid_t pid; family->births_fd && read(family->births_fd, &pid, sizeof(pid)) > 0;)
        take_new(family, pid);
}

// A daemon's launcher exits, and leaves it to us. So may a member leave its guard.
static void find_orphans(const struct family *family, tid_list *orphans)
{
    AUTO(vec_freep) tid_list children = {0};
    if (family->settings->command.count)
        find_own_children(&children);
    VEC_FOREACH (child, &children) {
        bool is_known = *child == family->head->pid;
        VEC_FOREACH (member, &family->members)
            is_known |= member->fd >= 0 && member->heapsnap_pid == *child;
        if (!is_known && waitpid(*child, NULL, WNOHANG) == 0 && !find_is_ours(*child))
            VEC_PUSH(orphans, *child);
    }
}

// Members that are added on the way are searched in their turn.
static void look_for_children(struct family *family)
{
    uint64_t started_ns = clock_now_ns();
    take_births(family);
    if (family->running && started_ns < family->next_look_ns)
        return;
    AUTO(vec_freep) tid_list orphans = {0};
    find_orphans(family, &orphans);
    if (!family->settings->children || family->is_ending || family->births_fd)
        return;
    VEC_FOREACH (orphan, &orphans)
        add_member(family, *orphan, false);

    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    for (size_t i = 0; i <= family->members.count; i++) {
        const struct process *parent = i ? family->members.items[i - 1].process : family->head;
        AUTO(vec_freep) tid_list children = {0};
        if (parent)
            find_children(parent, &children);
        VEC_FOREACH (child, &children)
            add_member(family, *child, false);
    }
    cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
    family->next_look_ns = started_ns + MIN(cpu_ns * LOOK_REST_FACTOR, NS_PER_S / 4);
}

// The PID of one that has exited may be a stranger's by now. It is followed again only if it turns
// up as a child.
static void receive(struct family *family, size_t index)
{
    struct member *member = &family->members.items[index];
    member_receive(member);
    if ((member->is_ready || member->fd < 0) && TAKE_LEAVING(member->is_held, false))
        kill(member->pid, SIGCONT);
    if (member->fd >= 0)
        return;
    family->running--;
    if (member->has_ended_early)
        intmap_remove(&family->followed, intmap_find(&family->followed, (uint64_t)member->pid));
    if (member->has_ended_early && family->running && !member->has_execed)
        member_outlive(member);
    if (member->has_execed && family->births_fd)
        take_new(family, member->pid);
    else if (member->has_execed && !family->is_ending)
        add_member(family, member->pid, false);
}

static void signal_members(struct family *family, int signal)
{
    VEC_FOREACH (member, &family->members) {
        if (member->fd >= 0 && (member->is_ready || signal == SIGTERM) &&
            kill(member->heapsnap_pid, signal) == 0)
            member->is_asked = signal == SIGUSR1;
    }
}

static bool is_waiting_for_any(const struct family *family, bool for_profile)
{
    VEC_FOREACH (member, &family->members) {
        if (member->fd >= 0 && (for_profile ? member->is_asked : !member->is_ready))
            return true;
    }
    return false;
}

// NULL if no member has a profile.
static struct error *add_up(const struct family *family, struct profile **ret)
{
    AUTO(merger_free) struct merger merger = {.keeps_detail = true};
    int64_t rss_bytes = 0, run_ns = INT64_MAX;
    VEC_FOREACH (member, &family->members) {
        if (!member->profile)
            continue;
        TRY(merger_add(&merger, member->profile, 1));
        rss_bytes += member->has_ended_early ? 0 : member->profile->rss_bytes;
        run_ns = MIN(run_ns, member->profile->time_ns);
    }
    if (!merger.sources)
        return NULL;
    *ret = merger_finish(&merger);
    labels_apply(&family->settings->record.labels, *ret);
    (*ret)->rss_bytes = rss_bytes;
    (*ret)->time_ns = (*ret)->run_ns = run_ns;
    (*ret)->duration_ns = (int64_t)(clock_now_ns() - family->started_ns);
    return NULL;
}

static void tend_series(struct family *family)
{
    if (family->is_series_due && !is_waiting_for_any(family, true)) {
        AUTO(profile_freep) struct profile *sum = NULL;
        AUTO(error_freep) struct error *err = add_up(family, &sum);
        if (!err && sum)
            err = store_add(&family->destination.store, sum);
        if (err) {
            message("warning: %s; the recording goes on", err->message);
            family->status = EXIT_FAILED;
        }
        family->is_series_due = false;
    }

    uint64_t step_ns = family->settings->every.ns, elapsed_ns = clock_now_ns() - family->started_ns;
    bool is_due = step_ns && elapsed_ns >= family->next_due_ns + step_ns;
    if (family->is_series_due || (!signals_take_request(&family->signals) && !is_due))
        return;
    if (is_due)
        family->next_due_ns = ALIGN_DOWN(elapsed_ns, step_ns);
    family->is_series_due = true;
    signal_members(family, SIGUSR1);
}

static void announce(struct family *family)
{
    const struct record_settings *settings = family->settings;
    size_t ready = 0;
    VEC_FOREACH (member, &family->members)
        ready += member->is_ready;
    family->is_announced = true;
    family->started_ns = clock_now_ns();
    family->is_ending = !ready;
    if (!ready)
        return;

    message("recording %s (PID %d%s%s) %s%s", family->head->name, family->head->pid,
            settings->children ? ", with its children: " : "",
            settings->children ? units_count_of((double)ready, "program").text : "",
            settings->record.duration_ns ? "for "
            : settings->command.count    ? "until it exits"
                                         : "until Ctrl+C",
            settings->record.duration_ns ? units_time(settings->record.duration_ns).text : "");
    if (settings->command.count)
        kill(family->head->pid, SIGCONT);
}

// A command is recorded to its very end. Ctrl+C has reached it from the terminal; what was sent to
// heapsnap alone is passed on.
static bool takes_signal(const struct family *family)
{
    struct signalfd_siginfo info;
    if (read(family->signals.end_fd, &info, sizeof(info)) != sizeof(info))
        return false;
    bool is_running = family->settings->command.count && !process_exited(family->head, 0);
    if (is_running && info.ssi_code != SI_KERNEL)
        kill(family->head->pid, (int)info.ssi_signo);
    return !is_running;
}

static bool is_over(const struct family *family)
{
    const struct record_settings *settings = family->settings;
    return settings->record.at_once ||
           (settings->command.count && !settings->children && process_exited(family->head, 0)) ||
           (settings->record.duration_ns &&
            clock_now_ns() - family->started_ns >= settings->record.duration_ns);
}

static void step(struct family *family)
{
    AUTO(vec_freep) VEC(struct pollfd) fds = {0};
    AUTO(vec_freep) index_list indices = {0};
    for (uint32_t i = 0; i < family->members.count; i++) {
        if (family->members.items[i].fd >= 0) {
            VEC_PUSH(&fds, {family->members.items[i].fd, POLLIN, 0});
            VEC_PUSH(&indices, i);
        }
    }
    VEC_PUSH(&fds, {family->births_fd ?: -1, POLLIN, 0});
    poll(fds.items, fds.count, LOOK_EVERY_MS);
    for (size_t i = 0; i < indices.count; i++) {
        if (fds.items[i].revents)
            receive(family, indices.items[i]);
    }
    look_for_children(family);
    if (!family->is_announced && !is_waiting_for_any(family, false))
        announce(family);

    if ((takes_signal(family) || (family->is_announced && is_over(family))) &&
        !TAKE_LEAVING(family->is_ending, true))
        signal_members(family, SIGTERM);
    if (!family->is_announced || family->is_ending)
        return;
    tend_series(family);
    if (!family->settings->command.count)
        message_progress("%s so far | %s", units_time(clock_now_ns() - family->started_ns).text,
                         units_count_of((double)family->running, "program").text);
}

// Processes that were not recorded are named in the summary; the rest decide the status.
static void take_statuses(struct family *family)
{
    VEC_FOREACH (member, &family->members) {
        if (member->is_ready && member->status != EXIT_OK && family->status != EXIT_FAILED)
            family->status = member->status;
    }
}

static void check_for_leaks(struct family *family)
{
    size_t passed = 0;
    family->is_unchecked = family->is_crowded;
    VEC_FOREACH (member, &family->members) {
        if (member->is_wrapper || member->status == LEAK_CHECK_NO_SAY ||
            (member->profile && !member->is_ready))
            continue;
        if (member->status == EXIT_LEAKS && family->members.count > 1)
            message("%s (PID %d) has lost memory", member->name, member->pid);
        if (member->status == EXIT_LEAKS && family->status == EXIT_OK)
            family->status = EXIT_LEAKS;
        passed += member->status == EXIT_OK && member->is_ready;
        family->is_unchecked |= member->status != EXIT_OK || !member->is_ready;
    }
    if (!passed && !TAKE_LEAVING(family->is_unchecked, true))
        message("cannot tell that nothing is lost: nothing was recorded, but for wrappers such as "
                "shells and make");
}

static int status_of(const struct family *family)
{
    return family->status == EXIT_OK && family->is_unchecked ? EXIT_FAILED : family->status;
}

static struct error *report(struct family *family)
{
    AUTO(profile_freep) struct profile *sum = NULL;
    message_clear_progress();
    TRY(add_up(family, &sum));
    const struct member *first = family->members.items;
    if (!sum)
        return error_new(ERR_UNSUPPORTED, "%s",
                         first && first->failure ? first->failure
                                                 : "the process ended before it could be recorded");

    if (family->settings->fail_on_leak)
        check_for_leaks(family);
    else
        take_statuses(family);
    struct destination *destination = &family->destination;
    if (destination_save(destination, sum, family->head) != EXIT_OK)
        family->status = EXIT_FAILED;

    FILE *out =
        family->settings->command.count || destination_takes_stdout(destination) ? stderr : stdout;
    if (family->members.count == 1 && first->summary)
        fputs(first->summary, out);
    else
        family_summary_print(out, &family->members, sum, family->settings->top,
                             family->births_fd != 0);
    summary_print_files(out, destination->path, destination->report_path);
    return NULL;
}

static struct error *run(struct family *family)
{
    TRY(destination_open(&family->destination, family->settings, family->head));
    TRY(signals_catch(&family->signals));
    family->started_ns = clock_now_ns();
    add_member(family, family->head->pid, false);
    look_for_children(family);
    while (family->running)
        step(family);

    AUTO(vec_freep) tid_list orphans = {0};
    if (!family->settings->children && process_exited(family->head, LOOK_EVERY_MS))
        find_orphans(family, &orphans);
    if (orphans.count)
        message("warning: it has left process %d running, which was not recorded; add --children",
                orphans.items[0]);
    return report(family);
}

static void family_free(struct family *family)
{
    VEC_FOREACH (member, &family->members)
        member_free(member);
    free(family->members.items);
    family->is_ending = true;
    take_births(family);
    intmap_clear(&family->followed);
    signals_close(&family->signals);
    destination_close(&family->destination);
}

// One that was never let go has done nothing yet, and is ended.
static int wait_for_command(struct family *family)
{
    bool has_run = false;
    VEC_FOREACH (member, &family->members)
        has_run |= member->is_ready;
    if (!has_run)
        kill(family->head->pid, SIGKILL);
    while (!process_exited(family->head, LOOK_EVERY_MS))
        takes_signal(family);

    int status = 0;
    waitpid(family->head->pid, &status, 0);
    if (family->status == EXIT_FAILED || family->status == EXIT_USAGE)
        return EXIT_OWN_FAILURE;
    if (WIFSIGNALED(status))
        return EXIT_SIGNAL_BASE + WTERMSIG(status);
    return WEXITSTATUS(status) || !family->settings->fail_on_leak ? WEXITSTATUS(status)
                                                                  : status_of(family);
}

// With --leaks, nothing that a command starts may come and go between two looks.
static struct error *launch(struct family *family, struct record_settings *settings,
                            struct process **ret)
{
    int fds[2];
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (settings->leaks && settings->children) {
        if (pipe2(fds, O_CLOEXEC | O_NONBLOCK) != 0)
            return error_new(ERR_OS, "cannot make a pipe");
        family->births_fd = fds[0];
        settings->birth_fd = fds[1];
    }
    return launch_stopped(settings->command.items, command_file_limit, ret);
}

int family_record(struct record_settings *settings)
{
    AUTO(process_closep) struct process *head = NULL;
    AUTO(family_free)
    struct family family = {
        .settings = settings, .signals = SIGNALS_NONE, .followed = INTMAP_OF(char)};
    bool is_command = settings->command.count > 0;
    struct error *err =
        is_command ? launch(&family, settings, &head) : process_open(settings->pid, &head);
    if (err) {
        int status = err->errnum == ENOENT ? EXIT_NOT_FOUND
                     : err->errnum         ? EXIT_CANNOT_RUN
                                           : EXIT_OWN_FAILURE;
        message_failure(err);
        return is_command ? status : EXIT_FAILED;
    }
    family.head = head;
    if ((err = run(&family)))
        family.status = message_failure(err);
    return is_command ? wait_for_command(&family) : status_of(&family);
}

int family_follow_exec(const struct record_settings *settings, struct record_origin origin)
{
    AUTO(family_free)
    struct family family = {
        .settings = settings,
        .destination = TAKE_LEAVING(*origin.destination, (struct destination){0}),
        .signals = TAKE_LEAVING(*origin.signals, SIGNALS_NONE),
        .followed = INTMAP_OF(char),
        .is_announced = true,
        .started_ns = origin.started_ns,
        .head = origin.process,
    };
    VEC_PUSH(&family.members, member_of_profile(origin.process, origin.profile, origin.notes));
    add_member(&family, origin.process->pid, false);
    while (family.running)
        step(&family);
    struct error *err = report(&family);
    return err ? message_failure(err) : status_of(&family);
}
