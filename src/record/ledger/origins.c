#include "record/ledger/origins.h"

#include <math.h>

#include "base/alloc.h"
#include "base/macros.h"

#define ENOUGH_SAMPLES 512    // for an error of about a tenth
#define FREED_SAMPLES 8       // for each doubling of an interval
#define FREED_FOR_EACH_KEPT 2 // count as nothing
#define LEAST_KEPT_SAMPLES 4  // for an origin to ask for more
#define LEAST_COARSE_WEIGHT 2

struct account {
    double allocated_bytes, freed_bytes;
    uint8_t highest_rank;
};

struct origins *origins_new(void)
{
    struct origins *origins = xzalloc(sizeof(*origins));
    origins->accounts = INTMAP_OF(struct account);
    return origins;
}

void origins_free(struct origins *origins)
{
    if (origins)
        intmap_clear(&origins->accounts);
    free(origins);
}

// Returns the bytes that it keeps.
static double note(struct origins *origins, uint32_t origin, double allocated, double freed)
{
    struct account *account = intmap_insert(&origins->accounts, origin + 1ULL, NULL);
    account->allocated_bytes += allocated;
    account->freed_bytes += freed;

    double kept = fmax(account->allocated_bytes - account->freed_bytes, 0);
    double interval = fmax(kept / ENOUGH_SAMPLES,
                           (account->freed_bytes - FREED_FOR_EACH_KEPT * kept) / FREED_SAMPLES);
    uint8_t rank = (uint8_t)sampling_log2((uint64_t)fmin(interval, SAMPLING_MAX_INTERVAL));
    origins->has_changed |= rank != origins->shared.ranks[origin];
    origins->shared.ranks[origin] = rank;
    account->highest_rank = MAX(account->highest_rank, rank);
    return kept;
}

void origins_note_allocated(struct origins *origins, uint32_t origin, double size, double weight)
{
    double bytes = size * weight, kept = note(origins, origin, bytes, 0);
    if (weight >= LEAST_COARSE_WEIGHT && kept >= LEAST_KEPT_SAMPLES * bytes)
        origins->wanted_interval =
            MIN(origins->wanted_interval ?: UINT64_MAX, 1ULL << origins->shared.ranks[origin]);
}

void origins_note_freed(struct origins *origins, uint32_t origin, double bytes)
{
    note(origins, origin, 0, bytes);
}

uint64_t origins_widest_interval(const struct origins *origins, uint32_t origin)
{
    const struct account *account = intmap_find(&origins->accounts, origin + 1ULL);
    uint16_t forgone_kib = origins->shared.forgone_kib[origin];
    if (forgone_kib == UINT16_MAX)
        return SAMPLING_MAX_INTERVAL;
    return MAX(origins->widest_interval, 1ULL << (account ? account->highest_rank : 0)) +
           forgone_kib * KIB;
}
