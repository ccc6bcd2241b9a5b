// The evidence of a process that is yet to grow. While heapsnap waits it keeps the accounts, which
// take no pause, so that there is an answer even if the process is killed with no time to look.
#include "base/units.h"
#include "explain/evidence.h"
#include "process/budget.h"
#include "process/oom.h"

#define ACCOUNTS_PER_LIMIT \
    50 // they are read again each time that the use has moved by such a share
#define SLEEPS_PER_ACCOUNT 10
#define SECONDS_TO_LOOK 3.0
#define WATCHED_SHARE 3 // of the time that it has left
#define DYING_MS 500

struct wait {
    const struct evidence_request *request;
    const struct evidence_waiting *waiting;
    struct evidence *kept;
    struct oom_watch oom;
    uint64_t kept_used_bytes, next_ns;
};

static char *describe_moment(const struct trigger *trigger)
{
    double pace = trigger_pace(trigger);
    AUTO(freep)
    char *growth = pace * 60 < MIB ? xstrdup("")
                                   : xasprintf(", and rose by %s a second", units_size(pace).text);
    return xasprintf("At that moment the use of %s %s stood at %s%s.",
                     trigger->limit.is_of_machine ? "the machine's" : "its cgroup's limit of",
                     units_size((double)trigger->limit.bytes).text,
                     units_size((double)trigger->limit.used_bytes).text, growth);
}

static void tell_nothing(const char *doing __attribute__((unused)))
{
}

// Those of a process that is being killed show only what is left of it.
static void read_accounts(struct wait *wait)
{
    const struct trigger *trigger = wait->waiting->trigger;
    uint64_t started_ns = clock_now_ns();
    struct evidence_request request = *wait->request;
    request.duration_ns = 0;
    request.accounts_only = true;
    request.tell = tell_nothing;
    AUTO(evidence_free) struct evidence accounts = {0};
    evidence_gather(&request, &accounts);
    if (!usage_find(&accounts.readings[READING_LAST].family, accounts.pid) ||
        (wait->kept->pid && oom_watch_saw_kill(&wait->oom)))
        return;

    accounts.moment = describe_moment(trigger);
    evidence_free(wait->kept);
    *wait->kept = TAKE_LEAVING(accounts, (struct evidence){0});
    wait->waiting->keep(wait->waiting->context, wait->kept);
    wait->kept_used_bytes = trigger->limit.used_bytes;
    wait->next_ns = started_ns + (clock_now_ns() - started_ns) * SLEEPS_PER_ACCOUNT;
}

static bool are_accounts_due(const struct wait *wait)
{
    const struct headroom_limit *limit = &wait->waiting->trigger->limit;
    return clock_now_ns() >= wait->next_ns &&
           (uint64_t)llabs((int64_t)(limit->used_bytes - wait->kept_used_bytes)) >=
               limit->bytes / ACCOUNTS_PER_LIMIT;
}

static double seconds_left(const struct trigger *trigger)
{
    return (double)(trigger->limit.bytes - trigger->limit.used_bytes) /
           MAX(trigger_pace(trigger), 1.0);
}

// Tells whether it is time to look. In a burst there is none, and a look would take memory too.
static bool wait_for_level(struct wait *wait)
{
    struct trigger *trigger = wait->waiting->trigger;
    read_accounts(wait);
    while (trigger_step(trigger, wait->request->interrupt_fd)) {
        const struct process *subject = wait->kept->subject;
        oom_watch_poll(&wait->oom);
        if (subject && process_exited(subject, 0) && oom_watch_saw_kill(&wait->oom))
            return false;
        if (trigger_is_met(trigger) && seconds_left(trigger) >= SECONDS_TO_LOOK) {
            read_accounts(wait);
            return true;
        }
        if (are_accounts_due(wait))
            read_accounts(wait);
    }
    return false;
}

static void look(const struct wait *wait)
{
    struct evidence_request request = *wait->request;
    double seconds = seconds_left(wait->waiting->trigger) / WATCHED_SHARE;
    if (seconds < clock_seconds(request.duration_ns))
        request.duration_ns = (uint64_t)(seconds * NS_PER_S);
    budget_left_bytes(); // brings heapsnap's own limit up to date
    AUTO(evidence_free) struct evidence whole = {0};
    evidence_gather(&request, &whole);
    if (whole.readings[READING_LAST].family.count) {
        evidence_free(wait->kept);
        *wait->kept = TAKE_LEAVING(whole, (struct evidence){0});
    }
}

void evidence_await(const struct evidence_request *request, const struct evidence_waiting *waiting,
                    struct evidence *evidence)
{
    struct wait wait = {.request = request, .waiting = waiting, .kept = evidence};
    oom_watch_open(request->head, &wait.oom);
    if (wait_for_level(&wait))
        look(&wait);
    const struct process *subject = evidence->subject;
    if (evidence->moment && subject)
        evidence->was_oom_killed =
            process_exited(subject, process_memory_gone(subject) ? DYING_MS : 0) &&
            oom_watch_saw_kill(&wait.oom);
    oom_watch_close(&wait.oom);
}
