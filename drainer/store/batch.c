#include "drainer/store/batch.h"

#include <stdio.h>

#include "drainer/base/number.h"
#include "drainer/db/sqlstate.h"
#include "drainer/store/insert.h"
#include "drainer/store/recent.h"
#include "drainer/stream/catalog.h"

enum { TURN_POLL_MS = 2, QUIET_FAILURES = 3 };

extern const char stream_turn_lua[], stream_add_lua[];

/* What is left of a page. Each entry has the event at the same index. */
struct batch {
    struct worker *worker;
    struct lane *lane;
    struct page *page;
    struct arena *arena;
    struct event *events;
    const struct error **flaws; /* why one can never be a row, or NULL */
    size_t repeats; /* how many at the end go in a transaction of their own */
    bool stopped;
};

/*
 * Moves last the entries that another thread may be storing too, so that losing
 * that race undoes only them. It stores a fifth more if there are duplicates.
 */
static void defer_repeats(struct batch *batch)
{
    struct page *page = batch->page;
    struct entry *repeats =
        arena_alloc(batch->arena, page->count * sizeof(*repeats));

    for (size_t i = 0; i < page->count; i++) {
        struct entry entry = page->entries[i];

        if (recent_note(batch->lane->name, entry.content.fields[HW_FIELD_ID])) {
            repeats[batch->repeats++] = entry;
        } else {
            page->entries[i - batch->repeats] = entry;
        }
    }
    memcpy(page->entries + page->count - batch->repeats, repeats,
           batch->repeats * sizeof(*repeats));
}

static void read_events(struct batch *batch)
{
    const struct page *page = batch->page;
    struct error why;

    batch->events =
        arena_calloc(batch->arena, page->count, sizeof(struct event));
    batch->flaws =
        arena_calloc(batch->arena, page->count, sizeof(struct error *));
    for (size_t i = 0; i < page->count; i++) {
        const struct entry *entry = &page->entries[i];

        if (event_read(&batch->events[i], &entry->content, entry->id,
                       &batch->lane->rules, batch->arena, &why)
            != 0) {
            batch->flaws[i] = memcpy(arena_alloc(batch->arena, sizeof(why)),
                                     &why, sizeof(why));
        }
        batch->events[i].received_us = entry_received_us(entry);
        batch->events[i].position = entry->position;
    }
}

static void advance(struct batch *batch, size_t count)
{
    batch->lane->took_over = false;
    batch->page->entries += count;
    batch->page->count -= count;
    batch->events += count;
    batch->flaws += count;
}

/*
 * On a keyed queue, waits a moment for every earlier entry to be stored. Those
 * that make no progress are taken over: storing them twice is harmless, and
 * passing them is not.
 */
static int await_turn(struct batch *batch, struct error *err)
{
    const struct page *page = batch->page;
    struct lane *lane = batch->lane;
    int64_t patience_ms = BATCH_MS + 2 * lane_timeout_ms(lane, 0);
    int64_t deadline = monotonic_ms() + BATCH_MS;
    /* After a long wait, the few ms that quick polling saves do not matter. */
    int64_t poll_ms = lane->blocker[0] ? 10 * TURN_POLL_MS : TURN_POLL_MS;

    for (;; worker_pause(batch->worker, poll_ms)) {
        struct request request = stream_request(&lane->stream, stream_turn_lua);
        int64_t now = monotonic_ms();
        redisReply *reply;

        request_str(&request, hw_cstr(lane->stream.consumer));
        request_str(&request, page->entries[0].id);
        request_str(&request, page->entries[page->count - 1].id);
        request_int(&request, (int64_t) page->count);
        request_int(&request,
                    lane->blocker[0] && now - lane->blocked_at > patience_ms);
        request_int(&request, lane->isolation.size > 0);
        if ((reply = redis_call(lane->stream.redis, &request, err)) == NULL) {
            return -1;
        }
        batch->stopped = reply->type != REDIS_REPLY_NIL;
        lane->took_over |= hw_str_is(reply_str(reply), "again");
        if (!batch->stopped || hw_str_is(reply_str(reply), "again")) {
            lane->blocker[0] = '\0';
        } else if (!hw_str_is(reply_str(reply), lane->blocker)) {
            snprintf(lane->blocker, sizeof(lane->blocker), "%s", reply->str);
            lane->blocked_at = now;
        }
        freeReplyObject(reply);
        if (lane->blocker[0] == '\0' || now > deadline) {
            return 0;
        }
    }
}

/* The table cannot be reached, through no fault of the events. */
static void stall(struct batch *batch, const struct error *why)
{
    struct lane *lane = batch->lane;

    batch->stopped = true;
    if (sqlstate_in(why, SQLSTATE_OUTBOX_CHANGED)) {
        lane->rest_until = monotonic_ms() + 10 * TURN_POLL_MS;
        return;
    }
    if (sqlstate_in(why, SQLSTATE_RULES_DIFFER " " SQLSTATE_PAUSED)) {
        lane->gate = GATE_UNKNOWN;
        return;
    }
    lane_rest(lane);
    if (sqlstate_in(why, DB_UNREACHABLE)) {
        lane->gate = GATE_UNKNOWN;
    } else if (sqlstate_in(why, "40 55P03")
               && lane->failures < QUIET_FAILURES) {
        return; /* drainers do meet at locks */
    } else {
        stream_stall(&lane->stream, why);
    }
    pool_report(batch->worker->drainer->pool,
                &(struct subject){ .queue = lane->name }, "the store is down",
                why);
}

static void count_event(const struct batch *batch, size_t i,
                        struct tally *tally)
{
    const struct event *event = &batch->events[i];
    struct subject subject = { .queue = batch->lane->name, .id = event->id };

    if (batch->page->entries[i].deleted) {
        tally->lost++;
        return;
    }
    tally->stored += event->novelty == EVENT_NEW;
    tally->duplicates += event->novelty != EVENT_NEW;
    if (event->novelty == EVENT_CONFLICT) {
        tally->conflicts++;
        log_line(LOG_WARNING, &subject,
                 "this id came again with another body; the first is kept");
    } else if (event->novelty == EVENT_NEW && event->key.data != NULL
               && batch->lane->rules.version.count > 0
               && event->version.data == NULL) {
        tally->unversioned++;
        log_line(LOG_WARNING, &subject,
                 "the version is unreadable (not a number or an RFC 3339 "
                 "time), so latest stays as it is");
    }
}

/*
 * Only what is committed is acknowledged. A crash before this repeats the
 * events, which is harmless; the other order could lose them.
 */
static int acknowledge(struct batch *batch, size_t count, int64_t took_ms,
                       struct error *err)
{
    struct drainer *drainer = batch->worker->drainer;
    const struct entry *entries = batch->page->entries;
    struct tally tally = { .batch_ms = took_ms, .alone = entries->tries.alone };
    struct buffer ids = { 0 };
    struct request request;
    redisReply *woken;

    for (size_t i = 0; i < count; i++) {
        count_event(batch, i, &tally);
        if (entries[i].position == 0) {
            buffer_append(&ids, entries[i].id.data, entries[i].id.len);
            buffer_append(&ids, " ", 1);
        }
    }
    if (tally.lost > 0) {
        log_line(LOG_ERROR, &(struct subject){ .queue = batch->lane->name },
                 LOST_ENTRIES, tally.lost);
    }
    /* The outbox needs Redis only to count, so it goes on without. */
    if (ids.len == 0 && outage_since(&drainer->redis_outage, err) != 0) {
        advance(batch, count);
        return 0;
    }
    request = stream_ack(&batch->lane->stream, buffer_str(&ids), &tally);
    for (size_t i = 0; i < count; i++) {
        if (entries[i].is_retry || entries[i].first_id.data != NULL) {
            request_str(&request, batch->events[i].id);
        }
    }
    buffer_free(&ids);
    advance(batch, count);
    woken = redis_call(batch->lane->stream.redis, &request, err);
    if (reply_int(woken) > 0) {
        bell_ring(&drainer->retry_work);
    }
    return reply_done(woken);
}

/* A refused job of the outbox moves to the stream, and is tried again there. */
static int move_to_stream(struct batch *batch, struct error *err)
{
    const struct entry *entry = batch->page->entries;
    struct lane *lane = batch->lane;
    struct request request;
    redisReply *last_ms;

    if (catalog_enlist(lane->stream.redis, lane->name, err) != 0) {
        return -1;
    }
    request = stream_request(&lane->stream, stream_add_lua);
    request_str(&request, batch->events->id);
    request_int(&request, insert_needs_place(&lane->rules, batch->events));
    request_words(&request, "entry");
    request_str(&request, entry->first_id);
    for (int field = 0; field < HW_FIELD_COUNT; field++) {
        request_str(&request, hw_field_names[field]);
        request_str(&request, entry->content.fields[field]);
    }
    last_ms = redis_call(lane->stream.redis, &request, err);
    lane->last_ms = reply_int(last_ms);

    /* Postgres is about to delete the only other copy. */
    return reply_done(last_ms) == 0
               ? redis_await_replicas(lane->stream.redis, lane->name, err)
               : -1;
}

/* Records the first entry's failure in Redis. */
static int refuse(struct batch *batch, const struct error *why,
                  struct failure failure, struct error *err)
{
    struct lane *lane = batch->lane;
    struct subject subject = { .queue = lane->name, .id = batch->events->id };
    struct error discreet = sqlstate_discreet(why);
    struct refusal refusal = {
        .entry = batch->page->entries,
        .event_id = batch->events->id,
        .has_place = insert_needs_place(&lane->rules, batch->events),
        .error = why,
        .failure = failure,
    };

    if (stream_fail(&lane->stream, &refusal, err) != 0) {
        return -1;
    }
    if (refusal.recorded) {
        failure_log(&failure, subject, &discreet);
    }
    lane->slowed = refusal.doubts >= DOUBTS_MAX;
    if (lane->slowed) {
        lane->rest_until = monotonic_ms() + 1000 / SLOWED_TRIES_PER_SECOND;
        batch->stopped = true;
    }
    return 0;
}

static struct insertion insertion_of(const struct batch *batch)
{
    return (struct insertion){ .queue = batch->lane->name,
                               .policy = batch->lane->policy,
                               .rules = &batch->lane->rules,
                               .arena = batch->arena,
                               .retry = batch->page->entries->is_retry };
}

/* The first event failed. Postgres hears first, so that none can pass it. */
static int set_aside(struct batch *batch, const struct error *why,
                     struct error *err)
{
    struct drainer *drainer = batch->worker->drainer;
    struct insertion in = insertion_of(batch);
    bool in_outbox = batch->events->position != 0;
    struct failure failure = failure_judge(
        IN_STORE, why->code, batch->page->entries->tries,
        batch->flaws[0] != NULL ? 1 : in.policy->attempts, in.policy->backoff);
    struct error trouble;
    int rc = 0;

    /* Or each try would leave a copy in the stream, while a replica lags. */
    if (in_outbox
        && redis_await_replicas(batch->lane->stream.redis, in.queue, err)
               != 0) {
        return -1;
    }
    if ((in.db = pool_take(drainer->pool, &trouble)) == NULL) {
        stall(batch, &trouble);
        return 0;
    }
    if (insert_set_aside(&in, batch->events, failure.dead && !in_outbox)) {
        bool begun = !in_outbox || db_done(db_wait(in.db, &trouble)) == 0;

        if (begun && in_outbox && (rc = move_to_stream(batch, err)) != 0) {
            db_rollback(in.db);
        } else if (!begun || db_done(db_commit(in.db, &trouble)) != 0) {
            stall(batch, &trouble);
        }
    }
    pool_give(drainer->pool, in.db);
    if (rc != 0 || batch->stopped
        || (!in_outbox && (rc = refuse(batch, why, failure, err)) != 0)) {
        return rc;
    }
    advance(batch, 1);
    bell_ring(&drainer->retry_work);
    if (in.queued_jobs) {
        bell_ring(&drainer->outbox_work);
    }
    return 0;
}

/* Tries the first few events in one transaction. */
static int try_some(struct batch *batch, struct error *err)
{
    struct drainer *drainer = batch->worker->drainer;
    struct lane *lane = batch->lane;
    size_t left = batch->page->count;
    size_t most = isolation_size(
        &lane->isolation, left > batch->repeats ? left - batch->repeats : left);
    struct insertion in = insertion_of(batch);
    bool alone = batch->page->entries->tries.alone;
    size_t count = 0;
    size_t bytes = 0;
    struct error why;
    int64_t took_ms;
    int64_t began;
    int rc;

    while (count < most && batch->flaws[count] == NULL) {
        bytes += batch->events[count++].body.len;
    }
    in.timeout_ms =
        alone ? lane->policy->timeout_ms : lane_timeout_ms(lane, bytes);
    /* It grows, so that an event whose time varies does not die of that. */
    in.slack_ms = lane_timeout_ms(lane, bytes)
                  << min_i64(batch->page->entries->tries.spent, 16);
    if ((in.db = pool_take(drainer->pool, &why)) == NULL) {
        stall(batch, &why);
        return 0;
    }
    began = monotonic_ms();
    rc = insert_events(&in, batch->events, count, &why);
    pool_give(drainer->pool, in.db);
    lane->suspect =
        rc != 0 && in.blamed && !alone && failure_interrupts(why.code);

    if (rc == 0) {
        lane->failures = 0;
        lane->slowed = false;
        took_ms = monotonic_ms() - began;
        lane->last_ms = alone ? lane->last_ms : took_ms;
        isolation_succeeded(&lane->isolation, count);
        drainer_announce(drainer);
        if (in.queued_jobs) {
            bell_ring(&drainer->outbox_work);
        }
        return acknowledge(batch, count, took_ms, err);
    }
    if (!in.blamed) {
        stall(batch, &why);
    } else if (isolation_failed(&lane->isolation, count,
                                in.suspect == NULL
                                    ? NO_SUSPECT
                                    : (size_t) (in.suspect - batch->events),
                                failure_interrupts(why.code))) {
        return set_aside(batch, &why, err);
    }
    return 0;
}

static int try_suspect(struct batch *batch, struct error *err)
{
    struct pool *pool = batch->worker->drainer->pool;
    struct lane *lane = batch->lane;
    int rc = 0;

    if (pool_begin_suspect(pool, &lane->asked_at)) {
        rc = try_some(batch, err);
        pool_end_suspect(pool);
    } else if (lane->took_over && worker_runs(batch->worker)) {
        worker_pause(batch->worker, SUSPECT_POLL_MS);
    } else {
        lane->rest_until = monotonic_ms() + SUSPECT_POLL_MS;
        batch->stopped = true;
    }
    return rc;
}

static int step(struct batch *batch, struct error *err)
{
    size_t deleted = 0;

    while (deleted < batch->page->count
           && batch->page->entries[deleted].deleted) {
        deleted++;
    }
    if (deleted > 0) {
        return acknowledge(batch, deleted, 0, err);
    }
    if (batch->flaws[0] != NULL) {
        return set_aside(batch, batch->flaws[0], err);
    }
    return batch->lane->suspect ? try_suspect(batch, err)
                                : try_some(batch, err);
}

int batch_store(struct worker *worker, struct lane *lane, struct page *page,
                struct arena *arena, struct error *err)
{
    struct batch batch = { worker, lane, page, .arena = arena };
    bool in_stream_order =
        !page->entries->is_retry && page->entries->position == 0;
    int64_t deadline;
    int rc = 0;

    if (in_stream_order && lane->rules.key.count == 0) {
        defer_repeats(&batch);
    }
    read_events(&batch);
    if (in_stream_order && lane->rules.key.count > 0) {
        rc = await_turn(&batch, err);
    }
    deadline = monotonic_ms() + BATCH_MS;
    while (rc == 0 && page->count > 0 && !batch.stopped) {
        rc = step(&batch, err);

        /* Or the search for a bad event could change hands for ever. */
        batch.stopped |= monotonic_ms() > deadline && !lane->took_over;
    }
    return rc;
}
