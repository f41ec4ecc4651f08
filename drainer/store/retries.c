/*
 * Tries refused entries again when they are due. Threads of their own do so,
 * so that retries never hold up new entries. The first takes them in batches.
 * The other two take those that must go alone, which may hang, so they never
 * work on the same queue.
 */

#include "common/slots.h"
#include "drainer/base/number.h"
#include "drainer/store/batch.h"
#include "drainer/store/store.h"

enum {
    RETRIES_MAX = 100,
    POLL_MS = 1000,        /* for entries that another drainer left */
    POLL_MS_PER_LANE = 10, /* so that a thousand queues do not keep it busy */
};

extern const char stream_due_lua[];

/* For each of those two, the hash slot of its queue, plus one; or 0. */
static atomic_uint busy_with[2];

static int store_due(struct store *store, struct lane *lane,
                     const redisReply *reply, bool alone, struct error *err)
{
    struct drainer *drainer = store->worker->drainer;
    struct arena arena = { 0 };
    struct page page = page_read(reply_field(reply, "entries"), &arena);
    int rc = 0;

    for (size_t i = 0; i < page.count; i++) {
        const redisReply *tries = reply_at(reply_field(reply, "tries"), i);

        page.entries[i].is_retry = true;
        page.entries[i].tries =
            (struct tries){ reply_int(reply_at(tries, 0)),
                            reply_int(reply_at(tries, 1)), alone };
    }
    if (page.count > 0) {
        lane->tend_at = 0;
        if (alone) {
            pool_reserve(drainer->pool, true);
        }
        if (worker_runs(store->worker)) {
            rc = batch_store(store->worker, lane, &page, &arena, err);
        }
        if (alone) {
            pool_unreserve(drainer->pool);
        }
    }
    if (rc == 0 && page.count > 0
        && stream_hurry(&lane->stream, page.entries, page.count, err) < 0) {
        rc = -1;
    }
    arena_free(&arena);
    return rc;
}

static int take_due(struct store *store, struct lane *lane, int64_t poll_ms,
                    struct error *err)
{
    const struct policy *policy = lane->policy;
    bool alone = store->worker->index > 0;
    struct request request;
    redisReply *reply;
    int64_t wait_ms;
    int rc;

    lane->stream.epoch = 0;
    request = stream_request(&lane->stream, stream_due_lua);
    request_int(&request, alone);
    request_int(&request,
                alone ? 1 : min_i64(lane_batch_size(lane), RETRIES_MAX));
    request_int(&request,
                policy->claim_after_ms + (alone ? 2 * policy->timeout_ms : 0));
    lane->tend_at = monotonic_ms() + poll_ms;
    if ((reply = redis_call(store->redis, &request, err)) == NULL) {
        /* An error reply is about this queue's keys, and the reader logs it. */
        return err->code[0] != '\0' ? 0 : -1;
    }
    lane->stream.epoch = redis_epoch(store->redis);
    lane->last_ms = reply_int(reply_field(reply, "last_ms"));
    wait_ms = reply_int(reply_field(reply, "wait_ms"));
    if (wait_ms >= 0) {
        lane->tend_at = monotonic_ms() + min_i64(wait_ms, poll_ms);
    }
    rc = store_due(store, lane, reply, alone, err);
    freeReplyObject(reply);
    return rc;
}

static int serve(struct store *store, struct lane *lane, int64_t poll_ms,
                 struct error *err)
{
    struct drainer *drainer = store->worker->drainer;
    unsigned slot = hw_slot(hw_cstr(lane->name)) + 1;
    int me = store->worker->index - 1;
    int rc = 0;

    if (me >= 0) {
        busy_with[me] = slot;
    }
    if (me >= 0 && busy_with[1 - me] == slot) {
        lane->tend_at = monotonic_ms() + (int64_t) BATCH_MS * (me + 1);
    } else {
        drainer->retries_in_hand++;
        rc = take_due(store, lane, poll_ms, err);
        drainer->retries_in_hand--;
    }
    if (me >= 0) {
        busy_with[me] = 0;
    }
    return rc;
}

static int run_round(struct store *store, struct error *err)
{
    struct drainer *drainer = store->worker->drainer;
    int64_t count = (int64_t) store->lanes.count;
    int64_t poll_ms = max_i64(POLL_MS, POLL_MS_PER_LANE * count);
    int64_t until;

    if (store_refresh(store, POLL_MS, err) != 0) {
        return -1;
    }
    until = store->refresh_at;
    for (size_t i = 0; i < store->lanes.count && worker_runs(store->worker);
         i++) {
        struct lane *lane = store->lanes.items[i];

        if (lane_is_ready(lane, monotonic_ms())
            && lane->tend_at <= monotonic_ms()
            && serve(store, lane, poll_ms, err) != 0) {
            return -1;
        }
        if (lane->gate == GATE_OPEN) {
            until = min_i64(until, max_i64(lane->tend_at, lane->rest_until));
        }
    }

    /* The bell does not say for which queue, so all are looked at soon. */
    if (bell_wait(&drainer->retry_work, &store->heard,
                  until - monotonic_ms())) {
        for (size_t i = 0; i < store->lanes.count; i++) {
            struct lane *lane = store->lanes.items[i];

            lane->tend_at = min_i64(lane->tend_at, monotonic_ms() + count);
        }
    }
    return 0;
}

void retries_run(struct worker *worker)
{
    store_run(worker, run_round, false);
}
