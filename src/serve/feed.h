// One kind of profile of the target: the agent that makes it, and the requests that wait for it.
// Requests that come together share a profile, and a feed rests after each, which limits what
// clients can cost the machine and how often they can have the process paused.
#pragma once

#include "serve/agent.h"

typedef VEC(uint64_t) id_list;

struct feed_hooks {
    void *context;
    void (*answer)(void *context, const struct wire_message *answer, int blob);
    void (*keep)(void *context, const struct wire_message *profile, int blob); // for the series
};

struct feed {
    const struct serve_config *config;
    struct feed_hooks hooks;
    unsigned kind;

    struct worker agent;
    bool is_ready, is_stopping; // the agent has attached; it has been told to let go
    bool is_busy;               // a profile is on its way
    bool is_due, is_for_series; // one is wanted for the series; that on its way is
    id_list waiting, serving;   // requests for the next profile, and for that on its way
    uint64_t asked_ns, rest_until_ns, lease_until_ns;
    int last_blob; // of threads, to answer with while they may not be paused; or -1

    char *failure; // why there is no profile, or NULL
    bool has_failed_now, has_ever_worked, is_too_costly, has_left_gate;
    unsigned failures; // with this process

    struct recording_figures figures;
    double pauses, pause_seconds;
    char method[96]; // such as "glibc, gate engine"
};

/** What a feed needs to know of the target and of the other feeds. */
struct feed_scene {
    const struct process *process;
    int64_t run_ns;
    bool must_let_go, may_use_ptrace;
};

void feed_init(struct feed *feed, const struct serve_config *config, unsigned kind,
               struct feed_hooks hooks);
void feed_free(struct feed *feed);

/** Starts, asks or stops the agent. Lowers *@wake_ns if it has to be called again by then. */
MUST_CHECK struct error *feed_tend(struct feed *feed, const struct feed_scene *scene,
                                   uint64_t *wake_ns);

/** Takes in one message from the agent, or its end. Fails if the agent has. @subject names the
 *  process for the series. */
MUST_CHECK struct error *feed_receive(struct feed *feed, const char *subject);

/** Answers a WIRE_GET_PROFILE, now or later. With a @refusal it says that instead. */
void feed_request(struct feed *feed, const struct wire_message *request, const char *refusal);

/** Refuses all requests with @reason, for longer after each failure. Tells whether it is news. */
bool feed_fail(struct feed *feed, const char *reason);

/** Refuses the requests that wait, and forgets the process. The agent must have ended. */
void feed_forget(struct feed *feed, const char *reason);

/** Whether it has a profile to give, or an agent that is attached. */
bool feed_is_working(const struct feed *feed);
