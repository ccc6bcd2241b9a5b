#include "analysis/strings/scan.h"

#include <pthread.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "analysis/strings/fold.h"
#include "base/intmap.h"
#include "base/parallel.h"

#define POINTER_TEXT_BYTES 6 // the top two bytes of a pointer are zero
#define FOLDED_KEYS 4096
#define PENDING_RUNS 16
#define MAX_KEYS_PER_BLOCK (1 << 14) // past this, a block may count again for a string

struct job {
    const struct scan_request *request;
    pthread_mutex_t lock;
    size_t next_span;
    uint64_t next_offset; // in that span
};

/** Whole spans, or a piece of one. */
struct task {
    size_t first, last;
    struct range range;
};

struct folded {
    uint64_t key, pattern_key;
};

/** A run that is counted once what that takes has been fetched. */
struct pending {
    uint64_t key;
    struct range run;
};

struct worker {
    const struct scan_request *request;
    struct counter_feed *strings, *patterns;
    const struct mapping *pointed_at; // lately
    uint64_t first_keys[2];           // of the current block, which seldom has more
    size_t key_count;
    struct intmap more_keys;
    struct pending pending[PENDING_RUNS];
    size_t pending_count;
    struct folded folded[FOLDED_KEYS]; // strings seen lately
    struct window window, spare;
};

static bool take_task(struct job *job, struct task *task)
{
    const struct scan_source *source = job->request->source;
    pthread_mutex_lock(&job->lock);
    bool found = job->next_span < scan_span_count(source);
    if (found) {
        struct range first = scan_span(source, job->next_span);
        uint64_t start = first.start + job->next_offset;
        *task = (struct task){job->next_span, job->next_span, {start, first.end}};
        job->next_offset = 0;
        if (first.end - start > WINDOW_BYTES && !source->spans_are_blocks) {
            task->range.end = start + WINDOW_BYTES;
            job->next_offset = task->range.end - first.start;
        }
        while (!job->next_offset && ++job->next_span < scan_span_count(source) &&
               scan_span(source, job->next_span).end - start <= WINDOW_BYTES)
            task->range.end = scan_span(source, ++task->last).end;
    }
    pthread_mutex_unlock(&job->lock);
    return found;
}

static bool is_new_in_block(struct worker *worker, uint64_t key)
{
    size_t inline_count = MIN(worker->key_count, ARRAY_SIZE(worker->first_keys));
    for (size_t i = 0; i < inline_count; i++) {
        if (worker->first_keys[i] == key)
            return false;
    }
    if (inline_count < ARRAY_SIZE(worker->first_keys)) {
        worker->first_keys[worker->key_count++] = key;
        return true;
    }
    bool added = !intmap_find(&worker->more_keys, key | 1);
    if (added && worker->more_keys.count < MAX_KEYS_PER_BLOCK)
        intmap_insert(&worker->more_keys, key | 1, NULL);
    return added;
}

static inline void feed(struct worker *worker, struct counter_feed *to, uint64_t key,
                        struct range run, struct range span)
{
    int64_t sign = worker->request->sign;
    bool adds_block = worker->request->source->spans_are_blocks && is_new_in_block(worker, key);
    counter_feed_add(to, key, sign > 0 ? run.start : UINT64_MAX, sign,
                     sign * (int64_t)(run.end - run.start),
                     adds_block ? sign * (int64_t)(span.end - span.start) : 0);
}

// Follows a run through as many windows as it takes. @hash may be NULL.
static uint64_t follow_run(struct image *image, enum strings_encoding encoding, struct range span,
                           struct range rest, struct window *window, XXH3_state_t *hash)
{
    for (;;) {
        struct range piece = {rest.start, rest.start + MIN(rest.end - rest.start, WINDOW_BYTES)};
        window_load(window, image, piece, span, encoding);
        rest.start = window_run_end(window, piece.start, piece.end);
        if (hash)
            XXH3_64bits_update(hash, window_at(window, piece.start), rest.start - piece.start);
        if (rest.start < piece.end || rest.start == rest.end)
            return rest.start;
    }
}

uint64_t scan_string_end(const struct scan_source *source, enum strings_encoding encoding,
                         uint64_t addr, uint64_t limit, struct window *scratch)
{
    struct range span = scan_span(
        source, SEARCH_FIRST(i, scan_span_count(source), scan_span(source, i).end > addr));
    return follow_run(source->image, encoding, span, (struct range){addr, MIN(limit, span.end)},
                      scratch, NULL);
}

static bool is_long_enough(const struct scan_request *request, const uint8_t *text, uint64_t bytes)
{
    if (request->encoding == ENCODING_UTF16)
        return bytes / 2 >= request->min_length;
    if (request->encoding == ENCODING_ASCII || bytes < request->min_length ||
        bytes / 4 >= request->min_length)
        return bytes >= request->min_length;

    uint64_t characters = bytes;
    for (size_t i = 0; i < MIN(bytes, WINDOW_OVERLAP_BYTES); i++)
        characters -= text[i] >> 6 == 2;
    return characters >= request->min_length;
}

static bool is_in_pointer(struct worker *worker, struct range run)
{
    uint64_t addr = ALIGN_DOWN(run.start, 8), value;
    if (run.end - addr > POINTER_TEXT_BYTES)
        return false;
    memcpy(&value, window_at(&worker->window, addr), sizeof(value));
    const struct mapping *mapping = worker->pointed_at;
    if (!mapping || value < mapping->start || value >= mapping->end)
        mapping = maps_find(&worker->request->source->image->maps, value);
    if (mapping)
        worker->pointed_at = mapping;
    return mapping && value >> 32; // a lower one may as well be a short string
}

static uint64_t pattern_key(const struct scan_request *request, const uint8_t *text, size_t length)
{
    if (request->encoding != ENCODING_UTF16)
        return fold_key(text, length, request->seed);
    uint8_t converted[FOLD_MAX_BYTES];
    return fold_key(converted, fold_from_utf16(text, length, converted), request->seed);
}

static void count_pending(struct worker *worker, struct range span)
{
    for (size_t i = 0, count = TAKE_LEAVING(worker->pending_count, 0); i < count; i++) {
        uint64_t key = worker->pending[i].key;
        struct range run = worker->pending[i].run;
        struct folded *folded = &worker->folded[key % FOLDED_KEYS];
        if (folded->key != key)
            *folded = (struct folded){key, pattern_key(worker->request,
                                                       window_at(&worker->window, run.start),
                                                       MIN(run.end - run.start, FOLD_MAX_BYTES))};
        feed(worker, worker->strings, key, run, span);
        if (folded->pattern_key)
            feed(worker, worker->patterns, folded->pattern_key, run, span);
    }
}

// Returns the end of the run, which may lie beyond the window.
static uint64_t take_run(struct worker *worker, uint64_t start, struct range span)
{
    const struct scan_request *request = worker->request;
    const uint8_t *text = window_at(&worker->window, start);
    uint64_t limit = start + MIN(span.end - start, WINDOW_OVERLAP_BYTES), key = 0;
    struct range run = {start, window_run_end(&worker->window, start, limit)};

    bool is_long = run.end - start == WINDOW_OVERLAP_BYTES;
    if (is_long) {
        XXH3_state_t hash;
        XXH3_INITSTATE(&hash);
        XXH3_64bits_reset_withSeed(&hash, request->seed);
        run.end = follow_run(request->source->image, request->encoding, span,
                             (struct range){start, span.end}, &worker->spare, &hash);
        key = XXH3_64bits_digest(&hash);
    }
    if (!is_long_enough(request, text, run.end - start) ||
        (request->source->skips_pointers && is_in_pointer(worker, run)))
        return MAX(run.end, start + 1);
    if (!is_long)
        key = XXH3_64bits_withSeed(text, MIN(run.end - start, FOLD_MAX_BYTES), request->seed);
    counter_feed_expect(worker->strings, key);
    __builtin_prefetch(&worker->folded[key % FOLDED_KEYS]);
    worker->pending[worker->pending_count++] = (struct pending){key, run};
    if (worker->pending_count == PENDING_RUNS)
        count_pending(worker, span);
    return run.end;
}

// A run belongs to the piece in which it starts.
static void scan_piece(struct worker *worker, struct range piece, struct range span)
{
    const struct window *window = &worker->window;
    bool takes_short = worker->request->min_length < 4;
    uint64_t at = piece.start;
    if (at > span.start && window_is_text(window, at - 1))
        at = window_run_end(window, at, piece.end);
    while (at < piece.end &&
           (at = window_run_start(window, at, piece.end, takes_short)) < piece.end)
        at = take_run(worker, at, span);
    count_pending(worker, span);
}

static void run_task(struct worker *worker, const struct task *task)
{
    const struct scan_request *request = worker->request;
    struct range bounds = {scan_span(request->source, task->first).start,
                           scan_span(request->source, task->last).end};
    struct range piece = {.end = task->range.start};
    while (piece.end < task->range.end) {
        piece =
            (struct range){piece.end, piece.end + MIN(task->range.end - piece.end, WINDOW_BYTES)};
        window_load(&worker->window, request->source->image, piece, bounds, request->encoding);
        for (size_t i = task->first; i <= task->last; i++) {
            struct range span = scan_span(request->source, i);
            if (span.start >= piece.start)
                worker->key_count = 0;
            if (span.start >= piece.start && worker->more_keys.count)
                intmap_clear(&worker->more_keys);
            scan_piece(worker,
                       (struct range){MAX(span.start, piece.start), MIN(span.end, piece.end)},
                       span);
        }
    }
}

static void work(void *context)
{
    struct job *job = context;
    AUTO(freep) struct worker *worker = xzalloc(sizeof(*worker));
    worker->request = job->request;
    worker->more_keys = INTMAP_OF(char);
    worker->strings = counter_feed_open(job->request->strings);
    worker->patterns = counter_feed_open(job->request->patterns);

    for (struct task task; !job->request->source->image->read_errno && take_task(job, &task);)
        run_task(worker, &task);

    counter_feed_close(worker->strings);
    counter_feed_close(worker->patterns);
    intmap_clear(&worker->more_keys);
}

void scan_run(const struct scan_request *request)
{
    struct job job = {.request = request, .lock = PTHREAD_MUTEX_INITIALIZER};
    parallel_run(request->threads, work, &job);
    counter_settle(request->strings, request->threads);
    counter_settle(request->patterns, request->threads);
}
