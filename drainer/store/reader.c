/*
 * Reads new entries from every queue's stream, and stores them. Each thread is
 * a consumer of its own, as if it were another drainer.
 */

#include "common/redis_url.h"
#include "drainer/base/number.h"
#include "drainer/store/batch.h"
#include "drainer/store/store.h"
#include "drainer/store/tend.h"
#include "drainer/stream/script.h"

enum {
    REFRESH_MS = 200,
    SHARED_READ_MIN = 16, /* entries of each queue, in a read of several */
    POLL_MS_MAX = 25,     /* between reads that cannot block */
};

static struct request read_request(const struct store *store, struct lanes from,
                                   int64_t count, int64_t block_ms)
{
    struct request request = {
        .block_ms = block_ms,
        .reply_bytes_max = count * from.count > 1 ? 2 * BATCH_BYTES_MAX : 0,
    };

    request_words(&request, "XREADGROUP GROUP " STREAM_GROUP);
    request_str(&request, hw_cstr(store->consumer));
    request_words(&request, "COUNT");
    request_int(&request, count);
    if (block_ms > 0) {
        request_words(&request, "BLOCK");
        request_int(&request, block_ms);
    }
    request_words(&request, "STREAMS");
    for (size_t i = 0; i < from.count; i++) {
        request_key(&request, store->redis, from.items[i]->name, "");
    }
    for (size_t i = 0; i < from.count; i++) {
        request_words(&request, from.items[i]->holding ? "0" : ">");
    }
    return request;
}

/* The lane of a key such as hookwell:{NAME}. */
static struct lane *lane_of(struct lanes from, struct hw_str key)
{
    struct hw_str name = hw_redis_key_queue(key);
    size_t i = 0;

    while (i + 1 < from.count && !hw_str_is(name, from.items[i]->name)) {
        i++;
    }
    return from.items[i];
}

static int take_page(struct store *store, struct lane *lane,
                     const redisReply *entries, int64_t asked,
                     struct error *err)
{
    struct arena arena = { 0 };
    struct page page = page_read(entries, &arena);
    bool full = (int64_t) page.sent == asked;
    int rc = 0;

    if (!lane->holding) {
        lane->unread = full && lane->policy->batch_wait_ms == 0;
        lane->tend_at = full && !lane->unread ? 0 : lane->tend_at;
    }
    lane->holding = (lane->holding && full) || page.count < page.sent;
    if (page.sent > 0) {
        lane_expect(lane, page.bytes / page.sent);
        store->worked = true;
    }
    if (page.count > 0) {
        rc = batch_store(store->worker, lane, &page, &arena, err);
        lane->holding |= page.count > 0;
    } else if (page.sent > 0) {
        lane_expect(lane, BATCH_BYTES_MAX); /* the first one is that large */
    }
    arena_free(&arena);
    return rc;
}

/* Stores what a read of these lanes brought, and frees the reply. */
static int take_reply(struct store *store, struct lanes from, int64_t asked,
                      redisReply *reply, uint64_t epoch, struct error *err)
{
    int rc = 0;

    for (size_t i = 0; i < from.count; i++) {
        from.items[i]->stream.epoch = epoch;
        from.items[i]->unread &= from.items[i]->holding;
        /* Tending makes a missing group, and names a key that is at fault. */
        if (reply->type == REDIS_REPLY_ERROR) {
            from.items[i]->tend_at = 0;
        }
    }
    if (reply->type == REDIS_REPLY_ERROR) {
        redis_error(reply, err);
        rc = strcmp(err->code, "NOGROUP") == 0
                     || strcmp(err->code, "UNBLOCKED") == 0
                 ? 0
                 : -1;
    }
    for (size_t i = 0; rc == 0 && i < reply->elements; i++) {
        const redisReply *stream = reply->element[i];

        rc = take_page(store, lane_of(from, reply_str(stream->element[0])),
                       stream->element[1], asked, err);
    }
    freeReplyObject(reply);
    return rc;
}

/* Perhaps the reply was too large to arrive, and would be so again. */
static int read_failed(struct lanes from)
{
    for (size_t i = 0; i < from.count; i++) {
        lane_expect(from.items[i], BATCH_BYTES_MAX);
    }
    return -1;
}

static int read_lanes(struct store *store, struct lanes from, int64_t count,
                      int64_t block_ms, struct error *err)
{
    struct request request = read_request(store, from, count, block_ms);
    redisReply *reply;

    if (redis_pipeline(store->redis, &request, 1, &reply, err) != 0) {
        return read_failed(from);
    }
    return take_reply(store, from, count, reply, redis_epoch(store->redis),
                      err);
}

/* In a Cluster, one command cannot wait on the queues of several shards. */
static int poll_lanes(struct store *store, struct lanes from, int64_t count,
                      int64_t wait_ms, struct error *err)
{
    struct request *requests =
        arena_calloc(&store->arena, from.count, sizeof(*requests));
    redisReply **replies =
        arena_calloc(&store->arena, from.count, sizeof(redisReply *));
    uint64_t epoch;
    int rc = 0;

    for (size_t i = 0; i < from.count; i++) {
        requests[i] =
            read_request(store, (struct lanes){ &from.items[i], 1 }, count, 0);
    }
    if (redis_pipeline(store->redis, requests, from.count, replies, err) != 0) {
        return read_failed(from);
    }
    epoch = redis_epoch(store->redis);
    for (size_t i = 0; i < from.count; i++) {
        rc |= take_reply(store, (struct lanes){ &from.items[i], 1 }, count,
                         replies[i], epoch, err);
    }
    store->poll_ms =
        store->worked ? 1 : min_i64(2 * store->poll_ms + 1, POLL_MS_MAX);
    if (!store->worked) {
        worker_pause(store->worker, min_i64(wait_ms, store->poll_ms));
    }
    return rc;
}

/* Reads the quiet lanes together, and waits there if nothing else is to do. */
static int read_quiet_lanes(struct store *store, struct error *err)
{
    struct lanes quiet = { arena_calloc(&store->arena, store->lanes.count,
                                        sizeof(struct lane *)),
                           0 };
    int64_t now = monotonic_ms();
    int64_t until = store->refresh_at;
    int64_t count = INT64_MAX;

    for (size_t i = 0; i < store->lanes.count; i++) {
        struct lane *lane = store->lanes.items[i];

        if (lane->gate != GATE_OPEN) {
            continue;
        }
        until = min_i64(until, lane->holding || lane->unread
                                   ? lane->rest_until
                                   : max_i64(lane->tend_at, lane->rest_until));
        if (lane_is_ready(lane, now) && lane->born != 0 && !lane->holding
            && !lane->unread && lane->policy->batch_wait_ms == 0) {
            quiet.items[quiet.count++] = lane;
            count = min_i64(count, lane_batch_size(lane));
        }
    }
    if (quiet.count == 0) {
        worker_pause(store->worker, until - now);
        return 0;
    }
    count =
        min_i64(count, max_i64(count / (int64_t) quiet.count, SHARED_READ_MIN));
    if (quiet.count > 1 && !redis_is_one_shard(store->redis)) {
        return poll_lanes(store, quiet, count, until - now, err);
    }
    return read_lanes(store, quiet, count, until - now, err);
}

/* Gives each busy queue one batch, so that none starves the others. */
static int run_round(struct store *store, struct error *err)
{
    store->worked = false;
    if (store_refresh(store, REFRESH_MS, err) != 0
        || lanes_tend(&store->lanes, err) != 0) {
        return -1;
    }
    for (size_t i = 0; i < store->lanes.count && worker_runs(store->worker);
         i++) {
        struct lane *lane = store->lanes.items[i];

        if ((lane->holding || lane->unread)
            && lane_is_ready(lane, monotonic_ms())
            && read_lanes(store, (struct lanes){ &lane, 1 },
                          lane_batch_size(lane), 0, err)
                   != 0) {
            return -1;
        }
    }
    return worker_runs(store->worker) ? read_quiet_lanes(store, err) : 0;
}

void reader_run(struct worker *worker)
{
    store_run(worker, run_round, true);
}
