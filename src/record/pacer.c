#include "record/pacer.h"

#include <math.h>
#include <stdbool.h>

#include "base/clock.h"
#include "base/macros.h"
#include "record/ledger/estimate.h"

#define TARGET_SHARE 0.008 // the promise is 1 %
#define OWN_SHARE 0.02     // of a core, for heapsnap itself

// Past this rate the calls that are not sampled cost a process much too, so its samples get a
// smaller share, and only of the CPU time that it uses.
#define HEAVY_CALLS_PER_SECOND 200000
#define HEAVY_PART 0.3
#define HEAVY_SEEKING_PART 0.45 // while rare callers are sought, which is not for long
#define HEAVY_LEAST_CORES 0.2

// An interpreter makes far fewer calls in the same time.
#define INTERPRETER_CALLS_PER_SECOND 10000

// The search for rare callers takes about 25 ns a call, and as large a share of each busy thread.
#define SEARCHED_CALLS_PER_SECOND 300000
#define SEARCH_ROUND_NS (2 * NS_PER_S)

// Samples at the fine interval may run up a debt, until the others have half of the income.
#define LOOKS_PER_SAMPLE 32
#define LEAST_FINE_INTERVAL 2048
#define FINE_DEBT_SECONDS 1.0

// Of what a heavy caller is spared, this part goes to looking at more blocks while some origin
// keeps its own and has too few samples.
#define CLOSER_PART 0.4
#define CLOSER_NS (5 * NS_PER_S)

// The first samples come back to back, and cost a fraction of those that find the caches cold.
#define COST_MEMORY_SECONDS 0.5
#define COST_MOST_SAMPLES 2000.0
#define COST_LEAST_SAMPLES 50.0

#define LEAST_CORES_NS (40 * NS_PER_MS)
#define FIRST_CREDIT 4096
#define MAX_CREDIT_SECONDS 5.0
#define SPEND_SECONDS 2.0  // over which credit is spent under steady load
#define MEMORY_SECONDS 0.3 // over which what was allocated fades
#define LEAST_SECONDS 0.1  // a few calls in the first instant are no rate
#define SLACK_SECONDS 0.25 // the budget outlasts a late update by this much
#define SURPRISE_FACTOR 8
#define SURPRISE_SAMPLES 8
#define FINEST_INTERVAL 16
#define INTERVAL_STEP 1.25
#define WIDENINGS 8U // from the finest interval to one of megabytes

void pacer_init(struct pacer *pacer, uint64_t ring_capacity, struct sampling_plan *plan)
{
    *pacer = (struct pacer){
        .ring_capacity = ring_capacity,
        .credit = FIRST_CREDIT,
        .cores = 1,
        .costed_samples = COST_MOST_SAMPLES,
        .sample_ns = 5000,
        .own_ns = 2000,
        .event_bytes = 4096,
    };
    pacer_update(pacer, &(struct pacer_reading){0}, plan);
}

void pacer_expect_larger(struct pacer *pacer, uint64_t bytes, struct sampling_plan *plan)
{
    pacer->event_bytes += (double)bytes;
    pacer_update(pacer, &(struct pacer_reading){0}, plan);
}

void pacer_look_finely(struct pacer *pacer, struct sampling_plan *plan)
{
    uint64_t first_interval = plan->interval;
    pacer->looks_finely = true;
    pacer_update(pacer, &(struct pacer_reading){.first_interval = first_interval}, plan);
}

void pacer_observe(struct pacer *pacer, uint64_t size, double weight)
{
    size_t class = MIN(size ? 64 - (size_t)__builtin_clzll(size) : 0, PACER_SIZE_CLASSES - 1);
    pacer->blocks[class] += weight;
    pacer->bytes[class] += weight * (double)size;
}

static double samples_per_second(const struct pacer *pacer, uint64_t interval)
{
    double samples = 0;
    for (size_t class = 0; class < PACER_SIZE_CLASSES; class ++) {
        double blocks = pacer->blocks[class];
        if (blocks > 1e-6 && (class || !interval))
            samples += blocks / estimate_weight(pacer->bytes[class] / blocks, interval);
    }
    return samples / fmax(pacer->seconds, LEAST_SECONDS);
}

static void learn(const struct pacer *pacer, double *mean, double total, double samples)
{
    *mean = (*mean * pacer->costed_samples + total) / (pacer->costed_samples + samples);
}

// Stacks that are far larger than was thought would take too long to learn by degrees.
static void learn_at_once(struct pacer *pacer, double event_bytes, double sample_ns)
{
    if (event_bytes < SURPRISE_FACTOR * pacer->event_bytes)
        return;
    pacer->credit *= pacer->event_bytes / event_bytes;
    pacer->event_bytes = event_bytes;
    pacer->sample_ns = fmax(pacer->sample_ns, sample_ns);
}

// A running process's CPU time moves in the scheduler's ticks, and steps can be microseconds apart.
static double measure_cores(struct pacer *pacer, const struct pacer_reading *now)
{
    if (now->elapsed_ns >= pacer->cores_elapsed_ns + LEAST_CORES_NS) {
        pacer->cores = (double)(now->target_cpu_ns - pacer->cores_cpu_ns) /
                       (double)(now->elapsed_ns - pacer->cores_elapsed_ns);
        pacer->cores_elapsed_ns = now->elapsed_ns;
        pacer->cores_cpu_ns = now->target_cpu_ns;
    }
    return pacer->cores;
}

// A process that uses less than @least_cores may be charged as if it used that many, but the
// processes of a crowd divide that among them. heapsnap's own time grows with the crowd's root.
static double affordable_per_second(const struct pacer *pacer, double part, double cores,
                                    double least_cores, double crowd)
{
    return NS_PER_S *
           fmin(TARGET_SHARE * part * fmax(cores, least_cores / crowd) / pacer->sample_ns,
                OWN_SHARE / sqrt(crowd) / pacer->own_ns);
}

static uint64_t choose_interval(const struct pacer *pacer, double allowed_per_second)
{
    uint64_t interval = 0;
    while (interval < SAMPLING_MAX_INTERVAL &&
           samples_per_second(pacer, interval) > allowed_per_second)
        interval = interval ? (uint64_t)((double)interval * INTERVAL_STEP) : FINEST_INTERVAL;
    return MIN(interval, SAMPLING_MAX_INTERVAL);
}

// The @spare_looks are spent only as far as an origin has lately had a use for them. What it wants
// doubles as it grows.
static uint64_t choose_fine_interval(struct pacer *pacer, const struct pacer_reading *now,
                                     double looks, double spare_looks)
{
    bool has_lapsed = now->elapsed_ns >= pacer->wanted_until_ns;
    if (now->wanted_interval &&
        (has_lapsed || now->wanted_interval <= 2 * pacer->wanted_interval)) {
        pacer->wanted_interval = now->wanted_interval;
        pacer->wanted_until_ns = now->elapsed_ns + CLOSER_NS;
    }
    uint64_t interval = choose_interval(pacer, looks);
    if (now->elapsed_ns < pacer->wanted_until_ns && pacer->wanted_interval < interval)
        interval = MAX(choose_interval(pacer, looks + spare_looks), pacer->wanted_interval);
    return MAX(interval, LEAST_FINE_INTERVAL);
}

void pacer_hasten(struct sampling_plan *plan, double samples)
{
    while ((WIDENINGS * SAMPLING_WIDEN_EVERY >> plan->haste) > fmax(samples, WIDENINGS))
        plan->haste++;
}

static void fade(struct pacer *pacer, double seconds)
{
    double left = exp(-seconds / MEMORY_SECONDS);
    pacer->seconds *= left;
    for (size_t class = 0; class < PACER_SIZE_CLASSES; class ++) {
        pacer->blocks[class] *= left;
        pacer->bytes[class] *= left;
    }
}

void pacer_update(struct pacer *pacer, const struct pacer_reading *now, struct sampling_plan *plan)
{
    const struct pacer_reading *last = &pacer->last;
    double seconds = clock_seconds(now->elapsed_ns - last->elapsed_ns);
    double samples = (double)(now->samples - MIN(now->samples, last->samples));
    double sent_bytes = fmax((double)(now->ring_bytes + now->unread_bytes) -
                                 (double)(last->ring_bytes + last->unread_bytes),
                             0);
    if (samples >= SURPRISE_SAMPLES)
        learn_at_once(pacer, sent_bytes / samples,
                      (now->sampling_ns - last->sampling_ns) / samples);
    if (samples > 0) {
        learn(pacer, &pacer->sample_ns, now->sampling_ns - last->sampling_ns, samples);
        learn(pacer, &pacer->own_ns, (double)(now->own_cpu_ns - last->own_cpu_ns), samples);
        learn(pacer, &pacer->event_bytes, sent_bytes, samples);
    }
    double costed = (pacer->costed_samples + samples) * exp(-seconds / COST_MEMORY_SECONDS);
    pacer->costed_samples = fmin(fmax(costed, COST_LEAST_SAMPLES), COST_MOST_SAMPLES);

    double cores = measure_cores(pacer, now);
    double crowd = fmax(now->crowd, 1);
    double income = affordable_per_second(pacer, 1, cores, 1, crowd);
    if (seconds > 0)
        pacer->credit = fmin(pacer->credit + income * seconds - samples,
                             fmax(income * MAX_CREDIT_SECONDS, FIRST_CREDIT / sqrt(crowd)));

    pacer->seconds += seconds;
    double allowed = fmax(income + pacer->credit / SPEND_SECONDS, income / 4);
    double calls = samples_per_second(pacer, 0);
    bool is_frugal = pacer->is_of_interpreter && !pacer->seeks_rare_callers;
    bool is_heavy = calls > (is_frugal ? INTERPRETER_CALLS_PER_SECOND : HEAVY_CALLS_PER_SECOND);
    if (is_heavy)
        allowed =
            fmin(allowed, affordable_per_second(
                              pacer, pacer->seeks_rare_callers ? HEAVY_SEEKING_PART : HEAVY_PART,
                              cores, HEAVY_LEAST_CORES, crowd));

    // A burst that is over counts towards the rate for a while, and must not end the exactness.
    bool stays_exact = !plan->interval && calls <= income + pacer->credit / MEMORY_SECONDS;
    plan->interval = stays_exact ? 0 : choose_interval(pacer, allowed);
    if (pacer->looks_finely && plan->interval > LEAST_FINE_INTERVAL) {
        allowed /= 1 + LOOKS_PER_SAMPLE * PACER_PASS_NS / pacer->sample_ns;
        plan->interval = choose_interval(pacer, allowed);
    }
    if (!now->samples)
        plan->interval = now->first_interval;

    if (pacer->seeks_rare_callers) {
        double after_each = SEARCHED_CALLS_PER_SECOND * fmax(cores, 1) / fmax(allowed, 1);
        plan->searched_calls = plan->interval ? (uint64_t)after_each + 1 : 0;
        plan->search_round = now->elapsed_ns / SEARCH_ROUND_NS + 1;
    }

    // However long heapsnap is kept from the CPU, the budget must fit in half of the ring, and what
    // is taken while the interval widens in another quarter.
    double half_bytes = (double)pacer->ring_capacity / 2;
    double budget =
        fmin(fmax(pacer->credit, 0) + income * SLACK_SECONDS,
             fmax(half_bytes - (double)now->unread_bytes, 0) / crowd / pacer->event_bytes);
    plan->budget_end = now->samples + (uint64_t)budget;
    plan->usual_bytes = (uint64_t)pacer->event_bytes;
    plan->haste = 0;
    pacer_hasten(plan, half_bytes / 2 / pacer->event_bytes);

    if (pacer->looks_finely) {
        double spare = fmax(pacer->credit + income * FINE_DEBT_SECONDS, 0);
        double spare_looks =
            is_heavy ? NS_PER_S * TARGET_SHARE * CLOSER_PART * cores / PACER_PASS_NS : 0;
        plan->fine_interval =
            choose_fine_interval(pacer, now, allowed * LOOKS_PER_SAMPLE, spare_looks);
        plan->fine_end = now->samples + (uint64_t)fmin(spare, budget / 2);
        plan->passed_end = now->passed_blocks +
                           (uint64_t)fmax(budget, income * FINE_DEBT_SECONDS) * LOOKS_PER_SAMPLE;
    }

    fade(pacer, seconds);
    pacer->last = *now;
}
