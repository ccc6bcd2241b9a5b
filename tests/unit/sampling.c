#include "unit.h"

#include "base/clock.h"
#include "profile/trend.h"
#include "record/ledger/estimate.h"
#include "record/ledger/ledger.h"
#include "record/overhead.h"
#include "record/pacer.h"

// Offers a block to @ledger as an engine would.
static void offer(struct ledger *ledger, uint64_t address, uint64_t size, uint64_t interval)
{
    uint64_t exponential = sampling_exponential((uint32_t)random_word());
    uint32_t frame = size > MIB;
    if (size >= sampling_threshold(exponential, interval))
        ledger_alloc(ledger, &(struct ledger_sample){address, size, interval,
                                                     sampling_rank(size, exponential),
                                                     ledger_stack(ledger, &frame, 1), 0});
}

static bool ignore(void *context __attribute__((unused)), uint64_t address __attribute__((unused)))
{
    return false;
}

TEST(the_integer_logarithm_agrees_with_libm)
{
    for (int i = 0; i < 100000; i++) {
        uint32_t uniform = (uint32_t)random_word() >> random_below(32);
        uniform = i % 2 ? uniform : ~uniform;
        assert_near(ldexp((double)sampling_exponential(uniform), -32), -log1p(-ldexp(uniform, -32)),
                    1e-8);
    }
}

TEST(estimates_are_unbiased_and_error_bars_hold_99_times_in_100)
{
    enum {
        RUNS = 2000,
        INTERVAL = 4096
    };
    for (uint64_t blocks = 50; blocks <= 800; blocks *= 4) {
        double sum = 0, truth = (double)blocks * 600;
        int missed = 0;
        for (int run = 0; run < RUNS; run++) {
            AUTO(ledger_free) struct ledger ledger;
            ledger_init(&ledger);
            for (uint64_t i = 1; i <= blocks; i++)
                offer(&ledger, i, i % 2 ? 200 : 1000, INTERVAL);
            const struct ledger_account *total = &ledger.total;
            sum += total->live_bytes;
            missed += fabs(total->live_bytes - truth) >
                      estimate_margin(total->live_bytes, total->live_blocks, total->live_variance,
                                      INTERVAL);
        }
        assert_near(sum / RUNS, truth, 4.5 * sqrt(truth * INTERVAL / RUNS));
        assert_in_range(missed, 0, RUNS / 100 + 14); // three standard deviations
    }
}

TEST(thinning_keeps_the_estimate_and_the_large_blocks)
{
    AUTO(ledger_free) struct ledger ledger;
    ledger_init(&ledger);
    for (uint64_t i = 1; i <= 400000; i++) {
        offer(&ledger, i, i % 40000 ? 100 : 64 * MIB, 0);
        if (ledger.blocks.count > 20000)
            ledger_thin(&ledger, 15000, ignore, NULL);
    }
    assert_true(ledger.floor_rank > 0);
    assert_near(ledger.stacks.items[0].account.live_bytes, 39999000, 39999000 / 20.0);
    assert_near(ledger.stacks.items[0].account.alloc_bytes, 39999000, 0);
    assert_near(ledger.stacks.items[1].account.live_bytes, 640 * MIB, 1);

    for (uint64_t i = 1; i <= 400000; i++)
        ledger_release(&ledger, i);
    assert_near(ledger.total.live_bytes, 0, 0.1);
}

// Allocates blocks of 200 bytes at one origin, of which one in @kept_every stays. Returns how many
// were sampled.
static int offer_at_origin(struct ledger *ledger, uint32_t origin, uint64_t blocks,
                           uint64_t kept_every)
{
    int samples = 0;
    for (uint64_t i = 0; i < blocks; i++) {
        uint64_t own = 1ULL << ledger->origins->shared.ranks[origin], address = origin * GIB + i;
        uint64_t interval = MIN(MAX(own, ledger->origins->widest_interval), 64 * KIB);
        uint64_t exponential = sampling_exponential((uint32_t)random_word());
        if (200 < sampling_threshold(exponential, interval))
            continue;
        samples++;
        ledger_alloc(ledger, &(struct ledger_sample){address, 200, interval, SAMPLING_MAX_RANK,
                                                     ledger_stack(ledger, &origin, 1), origin});
        if (i % kept_every)
            ledger_release(ledger, address);
    }
    return samples;
}

TEST(origins_that_keep_their_blocks_are_sampled_finely_and_without_bias)
{
    enum {
        RUNS = 100,
        BYTES = 3000000
    };
    double sum = 0;
    int missed = 0;
    for (int run = 0; run < RUNS; run++) {
        AUTO(ledger_free) struct ledger ledger;
        ledger_init(&ledger);
        ledger.origins = origins_new();
        ledger.origins->widest_interval = 2 * KIB;
        offer_at_origin(&ledger, 1, BYTES / 200, 1);
        assert_in_range(offer_at_origin(&ledger, 2, BYTES / 200, BYTES), 45, 200);

        const struct ledger_stack *kept = ledger.stacks.items;
        uint64_t widest = ledger_widest_interval(&ledger, kept, 64 * KIB);
        double margin = estimate_margin(kept->account.live_bytes, kept->account.live_blocks,
                                        kept->account.live_variance, widest);
        assert_in_range(margin, 0.05 * BYTES, 0.1 * BYTES);
        assert_int_equal(ledger_widest_interval(&ledger, kept + 1, 64 * KIB), 64 * KIB);
        sum += kept->account.live_bytes;
        missed += fabs(kept->account.live_bytes - BYTES) > margin;

        // What the gate had to pass widens the error bar.
        ledger.origins->shared.forgone_kib[1] = 20;
        assert_int_equal(ledger_widest_interval(&ledger, kept, 64 * KIB), widest + 20 * KIB);
    }
    assert_near(sum / RUNS, BYTES, 4.5 * sqrt(BYTES * 4096.0 / RUNS));
    assert_in_range(missed, 0, 6);
}

TEST(a_failed_realloc_gets_its_block_back_whatever_other_threads_do)
{
    AUTO(ledger_free) struct ledger ledger;
    ledger_init(&ledger);
    offer(&ledger, 16, 10, 0);
    offer(&ledger, 32, 200, 0);
    ledger_detach(&ledger, 1, 16);
    ledger_detach(&ledger, 2, 32);
    offer(&ledger, 32, 3000, 0);
    assert_false(ledger_restore(&ledger, 2, 16));
    assert_true(ledger_restore(&ledger, 1, 16));
    assert_near(ledger.total.live_bytes, 3010, 0);
}

// The share of a core that samples cost a process that allocates at this rate, once it is steady.
static double simulate_pacer(double blocks_per_second, uint64_t *ret_interval)
{
    const double sample_ns = 3000, size = 100;
    struct pacer pacer;
    struct sampling_plan plan = {0};
    struct pacer_reading now = {0}, halfway = {0};
    pacer_init(&pacer, 16 * MIB, &plan);

    for (int tick = 0; tick < 400; tick++) {
        for (double left = blocks_per_second / 10; left > 0; now.samples++) {
            double weight = estimate_weight(size, sampling_interval(&plan, now.samples));
            pacer_observe(&pacer, (uint64_t)size, weight);
            left -= weight;
        }
        now.target_cpu_ns = now.elapsed_ns += NS_PER_S / 10;
        now.sampling_ns = (double)now.samples * sample_ns;
        now.own_cpu_ns = now.samples * 1000;
        now.ring_bytes = now.samples * 2048;
        pacer_update(&pacer, &now, &plan);
        if (tick == 199)
            halfway = now;
    }
    *ret_interval = plan.interval;
    return (now.sampling_ns - halfway.sampling_ns) / (double)(now.elapsed_ns - halfway.elapsed_ns);
}

TEST(auto_is_exact_when_quiet_and_spends_up_to_one_percent_when_busy)
{
    uint64_t interval;
    simulate_pacer(1000, &interval);
    assert_int_equal(interval, 0);
    for (int power = 4; power <= 8; power++)
        assert_near(simulate_pacer(pow(10, power), &interval), power < 6 ? 0.008 : 0.0024, 0.0015);
}

// 35 MB a second in small blocks, on half a core, as in a busy redis.
static uint64_t pace_heavily(struct pacer *pacer, struct pacer_reading *now, int ticks)
{
    struct sampling_plan plan = {0};
    for (; ticks > 0; ticks--, now->wanted_interval = 0) {
        pacer_observe(pacer, 20, 175000);
        now->elapsed_ns += NS_PER_S / 10;
        now->target_cpu_ns = now->elapsed_ns / 2;
        now->sampling_ns = (double)(now->samples += 10) * 10000;
        pacer_update(pacer, now, &plan);
    }
    return plan.fine_interval;
}

TEST(a_busy_process_is_looked_at_closely_only_while_an_origin_adds_to_what_it_keeps)
{
    struct pacer pacer;
    struct pacer_reading now = {0};
    pacer_init(&pacer, 16 * MIB, &(struct sampling_plan){0});
    pacer_look_finely(&pacer, &(struct sampling_plan){0});
    uint64_t usual = pace_heavily(&pacer, &now, 100);
    assert_true(usual > 8 * KIB);

    struct origins *origins = origins_new();
    for (int i = 0; i < 100; i++) {
        origins_note_allocated(origins, 1, 20, (double)usual / 20);
        origins_note_freed(origins, 1, (double)usual);
        origins_note_allocated(origins, 2, MIB, 1);
    }
    assert_int_equal(origins->wanted_interval, 0);
    for (int i = 0; i < 5; i++)
        origins_note_allocated(origins, 3, 200, (double)usual / 200);
    now.wanted_interval = origins->wanted_interval;
    assert_true(pace_heavily(&pacer, &now, 10) < usual / 3);
    assert_int_equal(pace_heavily(&pacer, &now, 60), usual);
    origins_free(origins);
}

TEST(auto_soon_learns_that_rare_samples_cost_more_than_the_first)
{
    struct pacer pacer;
    struct sampling_plan plan = {0};
    struct pacer_reading now = {.samples = 4000, .sampling_ns = 4000 * 3000.0};
    pacer_init(&pacer, 16 * MIB, &plan);
    for (int tick = 0; tick < 30; tick++) {
        now.target_cpu_ns = now.elapsed_ns += NS_PER_S / 10;
        pacer_update(&pacer, &now, &plan);
        now.samples += 10;
        now.sampling_ns += 10 * 50000.0;
    }
    assert_near(pacer.sample_ns, 50000, 10000);
}

TEST(a_tick_of_cpu_time_in_a_short_step_buys_no_samples)
{
    struct pacer pacer;
    struct sampling_plan plan = {0};
    struct pacer_reading now = {.elapsed_ns = 100 * NS_PER_MS, .target_cpu_ns = 96 * NS_PER_MS};
    pacer_init(&pacer, GIB, &plan);
    pacer_update(&pacer, &now, &plan);
    double budget = (double)plan.budget_end;
    now.elapsed_ns += NS_PER_MS / 10;
    now.target_cpu_ns += 4 * NS_PER_MS;
    pacer_update(&pacer, &now, &plan);
    assert_near((double)plan.budget_end, budget, 2);
}

TEST(overhead_is_judged_over_a_window)
{
    struct overhead overhead = {0};
    struct overhead_point point = {0};
    for (int tick = 1; tick <= 600; tick++) {
        point.elapsed_ns += NS_PER_S / 10;
        point.cpu_ns += NS_PER_S / 5;
        point.added_ns += tick == 1 || tick > 550 ? 1e8 : 0;
        overhead_add(&overhead, point);
        if (tick <= 550)
            assert_true(overhead_recent(&overhead, 5 * NS_PER_S) <= 0.02);
    }
    assert_near(overhead_recent(&overhead, 5 * NS_PER_S), 0.5, 0.02);
    assert_near(overhead_overall(&overhead), 5.1 / 120, 1e-6);
}

#define CLASSIFY(...) trend_classify((float[]){__VA_ARGS__}, ARRAY_SIZE(((float[]){__VA_ARGS__})))

TEST(trends_are_told_apart)
{
    assert_int_equal(CLASSIFY(1, 2), TREND_UNKNOWN);
    assert_int_equal(CLASSIFY(1, 2, 3, 3, 5, 6), TREND_STEADY);
    assert_int_equal(CLASSIFY(0, 0, 0, 1, 2, 3), TREND_RISING);
    assert_int_equal(CLASSIFY(3, 5, 6, 6, 6, 6), TREND_LEVELLED);
    assert_int_equal(CLASSIFY(0, 0, 6, 6, 6, 6), TREND_STEP);
    assert_int_equal(CLASSIFY(1, 6, 1, 5, 1, 2), TREND_CAME_AND_WENT);
}

#define IS_NET(stack, all, resident, frees) \
    trend_is_net(&(struct trend_rise){(stack)*1e3, (all)*1e3, (resident)*1e3, frees})

TEST(growth_is_borne_out_only_by_rss_that_can_tell_of_it)
{
    assert_true(IS_NET(40, 50, 40, false));
    assert_false(IS_NET(40, 50, 0, false));
    assert_false(IS_NET(40, 960, 370, false));
    assert_true(IS_NET(400, 9000, 370, false));
    assert_false(IS_NET(920, 960, 370, true));
    assert_true(IS_NET(920, 960, 900, true));
}

TEST(idle_stacks_make_room_and_live_ones_keep_their_blocks)
{
    AUTO(ledger_free) struct ledger ledger;
    ledger_init(&ledger);
    for (uint32_t frame = 1; frame <= 3 * LEDGER_MAX_STACKS; frame++) {
        ledger_alloc(&ledger, &(struct ledger_sample){.address = frame,
                                                      .size = frame,
                                                      .stack = ledger_stack(&ledger, &frame, 1)});
        if (frame % 1000)
            ledger_release(&ledger, frame);
        ledger_evict(&ledger);
    }
    assert_true(ledger.stacks.count < LEDGER_MAX_STACKS);
    AUTO(vec_freep) ledger_blocks blocks = {0};
    ledger_list_blocks(&ledger, &blocks);
    assert_int_equal(blocks.count, 3 * LEDGER_MAX_STACKS / 1000);
    VEC_FOREACH (block, &blocks) {
        assert_int_equal(*(const uint32_t *)intern_get(&ledger.stack_ids, block->stack, NULL),
                         block->address);
        assert_int_equal(ledger.stacks.items[block->stack].account.live_bytes, block->size);
    }
}

RUN_TESTS(CASE(the_integer_logarithm_agrees_with_libm),
          CASE(estimates_are_unbiased_and_error_bars_hold_99_times_in_100),
          CASE(thinning_keeps_the_estimate_and_the_large_blocks),
          CASE(origins_that_keep_their_blocks_are_sampled_finely_and_without_bias),
          CASE(a_failed_realloc_gets_its_block_back_whatever_other_threads_do),
          CASE(auto_is_exact_when_quiet_and_spends_up_to_one_percent_when_busy),
          CASE(idle_stacks_make_room_and_live_ones_keep_their_blocks),
          CASE(auto_soon_learns_that_rare_samples_cost_more_than_the_first),
          CASE(a_busy_process_is_looked_at_closely_only_while_an_origin_adds_to_what_it_keeps),
          CASE(a_tick_of_cpu_time_in_a_short_step_buys_no_samples),
          CASE(overhead_is_judged_over_a_window), CASE(trends_are_told_apart),
          CASE(growth_is_borne_out_only_by_rss_that_can_tell_of_it))
