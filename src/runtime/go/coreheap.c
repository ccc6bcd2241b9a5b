#include "runtime/go/coreheap.h"

#include "base/units.h"
#include "runtime/go/buckets.h"
#include "runtime/go/sampler.h"
#include "symbol/locations.h"

static void add_sample(struct profile *profile, const struct buckets *buckets,
                       const struct bucket *bucket, struct bucket_counts counts,
                       const uint32_t *locations)
{
    struct bucket_estimate all = buckets_scale(bucket, (double)counts.allocs, buckets->rate);
    struct bucket_estimate live =
        buckets_scale(bucket, (double)(counts.allocs - counts.frees), buckets->rate);
    profile_add_sample(profile, (int64_t[]){(int64_t)all.blocks, (int64_t)all.bytes,
                                            (int64_t)live.blocks, (int64_t)live.bytes});
    profile_add_label(profile, (struct profile_label){.key = profile_intern(profile, "bytes"),
                                                      .number = (int64_t)bucket->block_bytes});
    profile_add_label(profile, (struct profile_label){.key = profile_intern(profile, "heap"),
                                                      .text = profile_intern(profile, "go")});
    size_t bytes;
    const uint32_t *words = intern_get(&buckets->stacks, bucket->stack, &bytes);
    for (size_t i = 0; i + 1 < bytes / sizeof(*words); i++)
        profile_add_frame(profile, locations[words[i]]);
}

static void describe(struct profile *profile, const struct buckets *buckets)
{
    AUTO(string_list_free) string_list comments = {0};
    string_list_add(&comments, "Go: %s; one sample in %s, %s", pclntab_version(buckets->go->table),
                    units_size((double)buckets->rate).text,
                    sampler_is_ours(buckets->rate) ? "only while heapsnap was recording"
                                                   : "over its whole life");
    string_list_add(&comments, "Age: %s",
                    buckets_all_pending(buckets)
                        ? "no collection had been counted, so garbage counts as in use"
                        : "what was allocated since the last collection or two is not counted");
    VEC_FOREACH (comment, &comments)
        VEC_PUSH(&profile->comments, profile_intern(profile, *comment));
    profile_add_heap_types(profile);
    profile->period = (int64_t)buckets->rate;
}

struct error *coreheap_read(struct image *image, struct profile **ret)
{
    AUTO(golang_close) struct golang go = {0};
    AUTO(buckets_free) struct buckets buckets = {0};
    TRY(image_require_native(image, "report"));
    TRY(golang_open_image(image, &go));
    TRY(buckets_open(&go, &buckets));
    AUTO(unwinder_freep) struct unwinder *unwinder = unwinder_new(image->modules);
    TRY(buckets_read(&buckets, unwinder));
    if (!buckets.rate)
        return error_new(ERR_UNSUPPORTED,
                         "its heap sampling was off, as in any Go program that does not import the "
                         "profiler; record the running process instead");

    struct profile *profile = profile_new();
    AUTO(freep)
    uint32_t *locations =
        locations_add(profile, &(struct locations_request){.unwinder = unwinder,
                                                           .program = go.program.binary,
                                                           .root_fd = image->root_fd});
    describe(profile, &buckets);
    bool all_pending = buckets_all_pending(&buckets);
    VEC_FOREACH (bucket, &buckets.list) {
        struct bucket_counts counts = buckets_shown(bucket, all_pending);
        if (counts.allocs)
            add_sample(profile, &buckets, bucket, counts, locations);
    }
    *ret = profile;
    return NULL;
}
