#include "record/recorder.h"

#include <poll.h>

#include "base/clock.h"
#include "process/budget.h"
#include "record/attach.h"
#include "record/ledger/kernel_events.h"
#include "record/ledger/limits.h"

#define TICK_NS (100 * NS_PER_MS)
#define DRAIN_SLICE_NS (20 * NS_PER_MS)
#define CATCH_UP_NS (500 * NS_PER_MS) // the process may fill the ring as fast as it is read
#define LAST_DRAIN_NS (2 * NS_PER_S)
#define RECONCILE_REST_FACTOR 10

// Probes can slow a process several times over. Where nobody asked for them, that ends at once.
#define FALLBACK_STEP_NS (10 * NS_PER_MS)
#define FALLBACK_WINDOW_NS (200 * NS_PER_MS)

#define AMPLE_BUDGET_BYTES (256 * MIB) // which is looked at only once a second

// A sample evicts the process's code and data from the caches, which no clock in the kernel sees.
// In busy redis that costs as much as this many traps. Samples that come back to back share it.
#define COLD_TRAPS 7
#define WARM_SAMPLES_PER_SECOND 20000.0

static struct error *switch_on(struct recorder *recorder)
{
    struct events *events = &recorder->events;
    events->allocator = &recorder->allocator;
    events->collector = recorder->collector;
    if (recorder->options.type == RECORD_MMAP)
        TRY(kernel_events_find_heap_end(events));

    // A fault's stack comes in whole pages, and a goroutine's comes as well as its thread's.
    if (events->pacer && recorder->options.type == RECORD_FAULTS)
        pacer_expect_larger(events->pacer, 3 * MIN_PAGE_BYTES, &recorder->plan);
    if (events->pacer && collector_state(recorder->collector)->go_thread_slot)
        pacer_expect_larger(events->pacer, GOROUTINE_BYTES, &recorder->plan);
    collector_state(recorder->collector)->enabled = 1;
    return recorder->engine_ops->steer(recorder->engine, &recorder->plan);
}

struct error *recorder_start(const struct process *process, const struct record_options *options,
                             struct recorder **ret)
{
    AUTO(recorder_freep) struct recorder *recorder = xzalloc(sizeof(*recorder));
    recorder->process = process;
    recorder->options = *options;
    recorder->wake_fd = -1;
    recorder->pauses.max_ns = live_max_pause_ns(options->pausing);
    bool is_sampled = options->type != RECORD_CPU && options->type != RECORD_MMAP;
    struct limits limits;
    TRY(limits_choose(
        &(struct limits_request){is_sampled, !options->interval, options->is_one_of_many},
        &limits));

    TRY(modules_open(process, &recorder->modules));
    struct events *events = &recorder->events;
    events_init(events, recorder->modules, limits.ledger_samples);
    recorder->plan =
        (struct sampling_plan){.interval = options->interval, .budget_end = UINT64_MAX};
    events->tick_ns = NS_PER_S / MAX(options->frequency, 1);
    if (options->interval == RECORD_SAMPLE_AUTO && is_sampled) {
        events->pacer = &recorder->pacer;
        pacer_init(events->pacer, limits.collector.ring_bytes, &recorder->plan);
    }

    const struct engine_ops *fixed = record_types[options->type].engine;
    recorder->kernel_bytes = collector_kernel_bytes(&limits.collector);
    limits.collector.stack_bytes = options->stack_bytes;
    limits.collector.programs = fixed ? fixed->programs : 0;
    TRY(attach_all(recorder, &limits.collector));

    struct process_status status;
    TRY(process_read_status(process, process->live_tid, &status));
    recorder->first_rss_bytes = recorder->last_rss_bytes = status.rss_bytes;
    recorder->first_data_bytes = recorder->last_data_bytes = status.data_bytes;
    recorder->started_cpu_ns = clock_read_ns(process->cpu_clock);
    recorder->started_wall_ns = clock_read_ns(CLOCK_REALTIME);
    recorder->started_ns = clock_now_ns();
    if (recorder->collector)
        TRY(switch_on(recorder));

    *ret = TAKE(recorder);
    return NULL;
}

static double trap_ns(const struct recorder *recorder)
{
    const struct trap_costs *costs = collector_trap_costs(recorder->collector);
    const struct collector_counters *counters = &recorder->counters;
    return (double)counters->emulated_traps * costs->emulated_ns +
           (double)counters->stepped_traps * costs->stepped_ns +
           (double)counters->return_traps * costs->return_ns;
}

static void read_clocks(struct recorder *recorder)
{
    uint64_t cpu_ns = clock_read_ns(recorder->process->cpu_clock);
    if (cpu_ns > recorder->started_cpu_ns + recorder->cpu_ns)
        recorder->cpu_ns = cpu_ns - recorder->started_cpu_ns;
    recorder->elapsed_ns = clock_now_ns() - recorder->started_ns;
}

// For each sample: its two traps, however many the other calls take, and what it leaves cold.
static double sampling_ns(const struct recorder *recorder)
{
    return (double)recorder->counters.busy_ns +
           (double)recorder->status.samples * (2 + COLD_TRAPS) *
               collector_trap_costs(recorder->collector)->emulated_ns;
}

static double cold_ns(const struct recorder *recorder)
{
    double most = clock_seconds(recorder->elapsed_ns) * WARM_SAMPLES_PER_SECOND;
    return MIN((double)recorder->status.samples, most) * COLD_TRAPS *
           collector_trap_costs(recorder->collector)->emulated_ns;
}

static void account(struct recorder *recorder)
{
    if (!recorder->collector)
        return;
    recorder->counters = collector_counters(recorder->collector);
    double added_ns = trap_ns(recorder) + (double)recorder->counters.busy_ns + cold_ns(recorder);
    recorder->overhead.untrapped_ns =
        recorder->events.ledger.total.alloc_blocks * recorder->engine_ops->untrapped_ns;
    overhead_add(&recorder->overhead,
                 (struct overhead_point){recorder->elapsed_ns, recorder->cpu_ns, added_ns});
}

static struct error *steer(struct recorder *recorder)
{
    struct events *events = &recorder->events;
    uint64_t lost_before = recorder->status.lost_samples;
    TRY(recorder->engine_ops->poll(recorder->engine, &recorder->status));
    if (recorder->status.lost_samples > lost_before)
        events_thin(events);
    recorder->plan.floor_rank = events->ledger.floor_rank;

    if (events->pacer) {
        struct pacer_reading reading = {
            .elapsed_ns = recorder->elapsed_ns,
            .target_cpu_ns = recorder->cpu_ns,
            .samples = recorder->status.samples,
            .sampling_ns = sampling_ns(recorder),
            .own_cpu_ns = recorder->own_cpu_ns,
            .ring_bytes = events->event_bytes,
        };
        pacer_update(events->pacer, &reading, &recorder->plan);
    }
    return recorder->engine_ops->steer(recorder->engine, &recorder->plan);
}

static void read_rss(struct recorder *recorder)
{
    struct process_status status;
    if (!error_failed(
            process_read_status(recorder->process, recorder->process->live_tid, &status)) &&
        status.rss_bytes && !process_memory_gone(recorder->process)) {
        recorder->last_rss_bytes = status.rss_bytes;
        recorder->last_data_bytes = status.data_bytes;
    }
}

static void poll_go(struct recorder *recorder, bool now)
{
    if (recorder->go && !recorder->failure)
        recorder->failure = goheap_poll(recorder->go, now);
}

// Reads events until @deadline_ns, if there is a source of them.
static void drain(struct recorder *recorder, uint64_t deadline_ns)
{
    if (recorder->collector)
        collector_drain(recorder->collector, deadline_ns);
}

// The daemon may be growing into the memory that heapsnap has, and giving that back takes time.
static void check_budget(struct recorder *recorder)
{
    if (recorder->failure || recorder->elapsed_ns < recorder->next_budget_ns)
        return;
    uint64_t left_bytes = budget_left_bytes();
    recorder->next_budget_ns =
        recorder->elapsed_ns + (left_bytes > AMPLE_BUDGET_BYTES ? NS_PER_S : 0);
    if (left_bytes < recorder->kernel_bytes)
        recorder->failure = budget_exceeded("recording for longer");
}

static void tick(struct recorder *recorder)
{
    uint64_t now_ns = clock_now_ns();
    if (recorder->counters.lost_frees > recorder->reconciled_frees &&
        now_ns >= recorder->next_reconcile_ns) {
        recorder->reconciled_frees = recorder->counters.lost_frees;
        events_reconcile(&recorder->events);
        recorder->next_reconcile_ns = now_ns + (clock_now_ns() - now_ns) * RECONCILE_REST_FACTOR;
    }
    if (recorder->counters.lost_loads)
        recorder->events.follows_loader = false;
    if (!recorder->events.follows_loader)
        events_scan_modules(&recorder->events);

    read_rss(recorder);
    check_budget(recorder);
    poll_go(recorder, false);
    if (recorder->options.is_continuous && !recorder->go && recorder->options.type != RECORD_MMAP)
        ledger_evict(&recorder->events.ledger);
    ledger_note_time(&recorder->events.ledger, recorder->elapsed_ns);
    recorder->next_tick_ns = ALIGN_DOWN(recorder->elapsed_ns, TICK_NS) + TICK_NS;
}

static enum record_end find_end(struct recorder *recorder, bool interrupted)
{
    const struct process *process = recorder->process;
    const struct record_options *options = &recorder->options;
    if (process_memory_gone(process) || process_exited(process, 0))
        return process_has_memory(process) ? RECORD_TARGET_EXECED : RECORD_TARGET_EXITED;
    if (recorder->failure)
        return RECORD_FAILED;
    if (interrupted)
        return RECORD_INTERRUPTED;
    if (options->at_once || (options->duration_ns && recorder->elapsed_ns >= options->duration_ns))
        return RECORD_TIME_UP;
    uint64_t window_ns =
        recorder->has_fallen_back ? FALLBACK_WINDOW_NS : OVERHEAD_WINDOW_SECONDS * NS_PER_S;
    return overhead_recent(&recorder->overhead, window_ns) > options->max_overhead
               ? RECORD_TOO_COSTLY
               : RECORD_RUNNING;
}

void recorder_step(struct recorder *recorder, int interrupt_fd)
{
    uint64_t until_ns = recorder->next_tick_ns, elapsed_ns = clock_now_ns() - recorder->started_ns;
    if (recorder->options.duration_ns)
        until_ns = MIN(until_ns, recorder->options.duration_ns);
    if (recorder->wake_ns > recorder->elapsed_ns)
        until_ns = MIN(until_ns, recorder->wake_ns);
    if (recorder->has_fallen_back)
        until_ns = MIN(until_ns, elapsed_ns + FALLBACK_STEP_NS);
    if (recorder->events.dropped.count)
        until_ns = 0;
    struct pollfd fds[] = {
        {.fd = interrupt_fd, .events = POLLIN},
        {.fd = recorder->collector ? collector_fd(recorder->collector) : -1, .events = POLLIN},
        {.fd = recorder->process->pid_fd, .events = POLLIN},
        {.fd = recorder->wake_fd, .events = POLLIN},
    };
    struct timespec timeout = {.tv_nsec = (long)(until_ns - MIN(until_ns, elapsed_ns))};
    ppoll(fds, ARRAY_SIZE(fds), &timeout, NULL);

    uint64_t own_before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    drain(recorder, clock_now_ns() + DRAIN_SLICE_NS);
    recorder->own_cpu_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - own_before_ns;
    events_forget(&recorder->events, clock_now_ns() + DRAIN_SLICE_NS);

    read_clocks(recorder);
    account(recorder);
    if (recorder->collector && !recorder->failure)
        recorder->failure = steer(recorder);
    if (recorder->elapsed_ns >= recorder->next_tick_ns)
        tick(recorder);
    recorder->end = find_end(recorder, fds[0].revents != 0);
}

void recorder_wake_at(struct recorder *recorder, uint64_t elapsed_ns)
{
    recorder->wake_ns = elapsed_ns;
}

void recorder_catch_up(struct recorder *recorder)
{
    drain(recorder, clock_now_ns() + CATCH_UP_NS);
    poll_go(recorder, true);
    read_clocks(recorder);
    account(recorder);
    read_rss(recorder);
    if (recorder->counters.lost_frees > recorder->reconciled_frees) {
        recorder->reconciled_frees = recorder->counters.lost_frees;
        events_reconcile(&recorder->events);
    }
}

bool recorder_has_samples(const struct recorder *recorder)
{
    return recorder->events.samples || (recorder->go && recorder->go->samples);
}

static void stop_go(struct recorder *recorder)
{
    AUTO(error_freep) struct error *err = goheap_poll(recorder->go, true);
    if (err && !recorder->failure)
        string_list_add(&recorder->warnings, "%s", err->message);
    goheap_stop(recorder->go);
}

static void stop_engine(struct recorder *recorder)
{
    AUTO(error_freep) struct error *err = recorder->engine_ops->stop(TAKE(recorder->engine));
    if (err)
        string_list_add(&recorder->warnings, "%s", err->message);
    recorder->has_left_gate = err != NULL;
    collector_release(recorder->collector);
}

void recorder_settle(struct recorder *recorder)
{
    if (recorder->is_settled)
        return;
    recorder->is_settled = true;

    // Allocations and frees stop at the same instant, before anything is taken down.
    if (recorder->collector)
        collector_state(recorder->collector)->enabled = 0;
    read_clocks(recorder);
    if (recorder->go)
        stop_go(recorder);
    if (recorder->engine)
        error_free(recorder->engine_ops->poll(recorder->engine, &recorder->status));
    read_rss(recorder);

    // Probes cost the process even so, and the loader's would go on filling the ring.
    if (recorder->collector)
        collector_detach(recorder->collector);
    drain(recorder, clock_now_ns() + LAST_DRAIN_NS);
    recorder->events.is_out_of_time = true;
    drain(recorder, clock_now_ns() + LAST_DRAIN_NS);
    account(recorder);
    if (recorder->allocator.entries.count && !recorder->options.pool.count)
        allocator_warn_of_later(&recorder->loader, recorder->modules, &recorder->warnings);
    struct ledger *ledger = &recorder->events.ledger;
    if (recorder->counters.lost_frees || ledger->floor_rank || recorder->events.unread_events)
        events_reconcile(&recorder->events);
    else
        ledger_settle(ledger, NULL, NULL);
}

void recorder_stop(struct recorder *recorder)
{
    recorder_settle(recorder);
    if (recorder->engine)
        stop_engine(recorder);
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    if (recorder->engine)
        stop_engine(recorder);
    collector_close(recorder->collector);
    goheap_free(recorder->go);
    free(recorder->method);
    events_free(&recorder->events);
    allocator_free(&recorder->allocator);
    loader_free(&recorder->loader);
    modules_close(recorder->modules);
    error_free(recorder->failure);
    string_list_free(&recorder->warnings);
    free(recorder);
}
