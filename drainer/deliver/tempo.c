#include "drainer/deliver/tempo.h"

#include "drainer/base/number.h"

enum {
    QUICK_CALL_MS = 50,
    GATHER_MS = 20,
    LISTED_PER_MS = 50,
    REST_MS_MAX = 50,
    SLOT_WAIT_MS_MAX = 1000,
};

int64_t tempo_next_deal(const struct standing *calls,
                        const struct policy *policy)
{
    int64_t at = INT64_MAX;

    if (calls->queued == 0 && calls->running < policy->concurrency) {
        at = calls->ready_at;
    }
    /* While the spare calls last, finished ones gather for one transaction. */
    if (calls->finished > 0) {
        at =
            calls->dealt_at + (calls->finished < calls->queued ? GATHER_MS : 0);
    }
    /* Each deal writes the whole lease again, so a long one is given a rest. */
    at =
        max_i64(at, calls->dealt_at
                        + min_i64(calls->running / LISTED_PER_MS, REST_MS_MAX));
    if (calls->queued > 0 || calls->running > 0) {
        at = min_i64(at, calls->dealt_at + policy->claim_after_ms / 3);
    }
    return at;
}

/*
 * A quick endpoint would otherwise wait for Postgres between one call and the
 * next. More are leased once half have been called, so taking three for each
 * that succeeded lets the number grow.
 */
int64_t tempo_spare(int64_t quick, const struct policy *policy)
{
    return policy->rate > 0 ? 0 : min_i64(3 * quick, policy->batch_size);
}

bool tempo_is_quick(int64_t took_ms)
{
    return took_ms < QUICK_CALL_MS;
}

/* Not on a lapsed lease, nor so late that it would miss being cancelled. */
int64_t tempo_start_by(int64_t dealt_at, int64_t now,
                       const struct policy *policy)
{
    return min_i64(dealt_at + policy->claim_after_ms, now + SLOT_WAIT_MS_MAX);
}
