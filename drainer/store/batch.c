#include "drainer/store/batch.h"

#include "drainer/base/number.h"
#include "drainer/db/sqlstate.h"
#include "drainer/store/insert.h"
#include "drainer/store/isolate.h"
#include "drainer/store/rules.h"

enum {
    TURN_POLL_MS = 2,
    TURN_PATIENCE_MS = 250,
    RACES_MAX = 8,
    RESERVE_MARGIN_MS = 24 * 3600 * 1000, /* for outages between two tries */
    QUIET_FAILURES = 3,
};

struct batch {
    struct drainer *drainer;
    struct lane *lane;
    struct arena *arena;
    const struct page *page;
    bool *finished; /* for each entry of the page */

    struct event *events;
    size_t *origins; /* each event's entry */
    size_t count;
    struct refusal *refusals;
    const struct event **refused; /* each refusal's event, or NULL */
    size_t refusal_count;
    struct tally tally;
};

static struct subject subject_of(const struct batch *batch, struct hw_str id)
{
    return (struct subject){ .queue = batch->lane->name, .id = id };
}

/*
 * Waits until every earlier entry is stored. One that stays pending for too
 * long is taken over: storing it twice is harmless, passing it is not.
 */
static int await_turn(struct worker *worker, struct lane *lane,
                      const struct page *page, enum turn *turn,
                      struct error *err)
{
    int64_t patience_ms = max_i64(TURN_PATIENCE_MS, 3 * lane->batch_ms);
    char blocker[ENTRY_ID_MAX] = "";
    char before[ENTRY_ID_MAX] = "";
    int64_t since = monotonic_ms();

    for (;;) {
        if (stream_turn(&lane->stream, page,
                        monotonic_ms() - since > patience_ms, turn, blocker,
                        err)
            != 0) {
            return -1;
        }
        if (*turn != TURN_LATER) {
            return 0;
        }
        if (strcmp(blocker, before) != 0) {
            memcpy(before, blocker, sizeof(before));
            since = monotonic_ms();
        }
        worker_pause(worker, TURN_POLL_MS);
    }
}

static void refuse(struct batch *batch, size_t origin, struct hw_str event_id,
                   const struct event *event, const struct error *why)
{
    size_t n = batch->refusal_count++;

    batch->refusals =
        arena_grow(batch->arena, batch->refusals, n, sizeof(struct refusal));
    batch->refused =
        arena_grow(batch->arena, batch->refused, n, sizeof(struct event *));
    batch->refusals[n] = (struct refusal){
        .entry = &batch->page->entries[origin],
        .event_id = event_id,
        .error = *why,
    };
    batch->refused[n] = event;
}

static void read_events(struct batch *batch)
{
    for (size_t i = 0; i < batch->page->count; i++) {
        const struct entry *entry = &batch->page->entries[i];
        struct event *event = &batch->events[batch->count];
        struct error why;

        if (entry->deleted) {
            batch->finished[i] = true;
            batch->tally.lost++;
        } else if (event_read(event, &entry->content, entry->id,
                              batch->lane->queue, batch->arena, &why)
                   != 0) {
            refuse(batch, i, event->id, NULL, &why);
        } else {
            event->received_us = entry_time_us(entry->id);
            batch->origins[batch->count++] = i;
        }
    }
}

static void committed(struct batch *batch, size_t start, size_t count)
{
    for (size_t i = start; i < start + count; i++) {
        const struct event *event = &batch->events[i];
        struct subject subject = subject_of(batch, event->id);

        batch->finished[batch->origins[i]] = true;
        batch->tally.stored += event->novelty == EVENT_NEW;
        batch->tally.duplicates += event->novelty != EVENT_NEW;
        if (event->novelty == EVENT_CONFLICT) {
            batch->tally.conflicts++;
            log_line(LOG_WARNING, &subject,
                     "this id came again with another body; the first is kept");
        } else if (event->novelty == EVENT_NEW
                   && event_is_unversioned(event, batch->lane->queue)) {
            batch->tally.unversioned++;
            log_line(LOG_WARNING, &subject,
                     "the version is unreadable (not a number or an RFC 3339 "
                     "time), so latest stays as it is");
        }
    }
    if (rules_have_destinations(batch->lane->queue)) {
        drainer_announce(batch->drainer);
    }
}

/* Whether another drainer stored one of the ids after they were weeded. */
static bool lost_race(const struct insertion *in, const struct error *err)
{
    return sqlstate_in(err, "23505") && !in->exclusive
           && strcmp(db_error_field(in->db, PG_DIAG_CONSTRAINT_NAME),
                     "events_pkey")
                  == 0;
}

/* Whether the table has a column that no event could ever fill. */
static bool table_is_broken(const struct insertion *in, const struct error *err)
{
    struct error ignored;
    PGresult *result;
    bool broken;

    if (!sqlstate_in(err, "23502")) {
        return false;
    }
    result = db_query(in->db, &in->queue->policy, &ignored,
                      "SELECT hookwell.cannot_fill($1)", "s",
                      db_error_field(in->db, PG_DIAG_COLUMN_NAME));
    broken = result == NULL || db_int(result, 0, 0);
    PQclear(result);
    return broken;
}

/*
 * A race wastes a COPY, and taking turns wastes a connection. So drainers take
 * turns for longer, the more often they race.
 */
static void note_race(struct lane *lane, bool lost)
{
    if (lost) {
        lane->races += lane->races < RACES_MAX;
        lane->exclusive_left = 1 << (lane->races - 1);
    } else if (lane->exclusive_left > 0) {
        lane->exclusive_left--;
    } else {
        lane->races -= lane->races > 0;
    }
}

/* Stores some of the events, in one transaction. */
static int transact(struct batch *batch, struct insertion *in,
                    struct event *events, size_t count, struct error *err)
{
    do {
        in->exclusive = batch->lane->exclusive_left > 0;
        in->refused = false;
        in->suspect = NULL;
        db_begin(in->db, &in->queue->policy);
        insert_enter(in);
        if (insert_events(in, events, count, err) == 0
            && db_done(db_commit(in->db, err)) == 0) {
            note_race(batch->lane, false);
            return 0;
        }
        note_race(batch->lane, lost_race(in, err));
    } while (lost_race(in, err));

    in->refused =
        (in->refused || sqlstate_is_refusal(err)) && !table_is_broken(in, err);
    return -1;
}

/* Holds a refused event's place in its key's lines, for so long. */
static int reserve(const struct insertion *in, const struct event *event,
                   int64_t wait_ms, struct error *err)
{
    if (event == NULL || event->key.data == NULL || event->cancels
        || !rules_have_destinations(in->queue)) {
        return 0;
    }
    db_begin(in->db, &in->queue->policy);
    insert_enter(in);
    db_send(in->db, "SELECT hookwell.reserve($1, $2, $3, $4, $5)", "sttti",
            in->name, event->id, event->type, event->key, wait_ms);
    return db_done(db_commit(in->db, err));
}

/* Fails if the store does, having stored or refused the events before. */
static int store_events(struct batch *batch, struct insertion *in,
                        struct error *err)
{
    const struct policy *policy = &in->queue->policy;
    int64_t deadline = monotonic_ms() + policy->timeout_ms;
    struct isolation it = isolation_begin(batch->count);

    /* What time leaves undone stays pending, and is read again. */
    while (it.size > 0 && (it.start == 0 || monotonic_ms() < deadline)) {
        size_t start = it.start;
        struct event *first = &batch->events[start];

        if (transact(batch, in, first, it.size, err) == 0) {
            committed(batch, start, it.size);
            isolation_stored(&it);
        } else if (!in->refused) {
            return -1;
        } else if (isolation_refused(
                       &it, in->suspect == NULL
                                ? NO_SUSPECT
                                : (size_t) (in->suspect - batch->events))) {
            struct error why = *err;

            if (reserve(in, first, policy->backoff.max_ms + RESERVE_MARGIN_MS,
                        err)
                != 0) {
                return -1;
            }
            refuse(batch, batch->origins[start], first->id, first, &why);
        }
    }
    batch->lane->holding |= it.size > 0;
    return 0;
}

static void rest(struct lane *lane)
{
    const struct backoff pace = { 50, 2000 };

    lane->rest_until = monotonic_ms() + backoff_ms(pace, ++lane->failures);
}

/* The store failed, through no fault of the events: they spend nothing. */
static void stall(struct batch *batch, const struct error *why)
{
    struct subject subject = subject_of(batch, hw_str(NULL, 0));
    struct lane *lane = batch->lane;

    lane->holding = true;
    if (sqlstate_in(why, SQLSTATE_RULES_DIFFER " " SQLSTATE_PAUSED)) {
        lane->gate = GATE_UNKNOWN;
        stream_leave(&lane->stream);
        return;
    }
    rest(lane);
    if (sqlstate_in(why, DB_UNREACHABLE)) {
        lane->gate = GATE_UNKNOWN;
    } else if (sqlstate_in(why, "40 55P03")
               && lane->failures < QUIET_FAILURES) {
        return; /* drainers do meet at locks */
    } else {
        stream_stall(&lane->stream, why);
    }
    pool_report(batch->drainer->pool, &subject, "the store is down", why);
}

static int acknowledge(struct batch *batch, struct error *err)
{
    struct subject subject = subject_of(batch, hw_str(NULL, 0));
    struct buffer ids = { 0 };
    int rc = 0;

    for (size_t i = 0; i < batch->page->count; i++) {
        if (batch->finished[i]) {
            buffer_append(&ids, batch->page->entries[i].id.data,
                          batch->page->entries[i].id.len);
            buffer_append(&ids, " ", 1);
        }
    }
    if (ids.len > 0) {
        rc = stream_ack(&batch->lane->stream, buffer_str(&ids), &batch->tally,
                        err);
    }
    if (rc == 0 && batch->tally.lost > 0) {
        log_line(LOG_ERROR, &subject, LOST_ENTRIES, batch->tally.lost);
    }
    buffer_free(&ids);
    return rc;
}

static int record_refusals(struct batch *batch, const struct insertion *in,
                           struct error *err)
{
    struct lane *lane = batch->lane;
    bool down;

    if (stream_fail(&lane->stream, &lane->queue->policy, batch->refusals,
                    batch->refusal_count, batch->tally.stored > 0, &down, err)
        != 0) {
        return -1;
    }
    lane->tend_at = 0; /* to learn when the first retry is due */
    for (size_t i = 0; i < batch->refusal_count; i++) {
        const struct refusal *refusal = &batch->refusals[i];
        struct subject subject = subject_of(batch, refusal->event_id);
        struct error why = sqlstate_discreet(&refusal->error);

        if (refusal->fate == REFUSAL_DEAD) {
            log_error(&subject, "dead-lettered", &why);
            if (in->db != NULL) {
                reserve(in, batch->refused[i], 0, &why);
            }
        } else if (refusal->fate == REFUSAL_WAITING && (!down || i == 0)) {
            log_error(&subject,
                      down ? "the store is down" : "refused, will retry", &why);
        }
    }
    if (down) {
        rest(lane);
    }
    return 0;
}

static int store_page(struct batch *batch, struct error *err)
{
    struct lane *lane = batch->lane;
    struct insertion in = { .name = lane->name,
                            .queue = lane->queue,
                            .arena = batch->arena,
                            .pausable = true };
    int64_t began = monotonic_ms();
    struct error why;
    int rc;

    in.db = pool_take(batch->drainer->pool, &why);
    if (in.db == NULL || store_events(batch, &in, &why) != 0) {
        stall(batch, &why);
    } else if (batch->tally.stored + batch->tally.duplicates > 0) {
        lane->failures = 0;
        lane->batch_ms = monotonic_ms() - began;
    }
    batch->tally.batch_ms = monotonic_ms() - began;

    /*
     * Only what is committed is acknowledged. A crash before this repeats
     * the batch, which is harmless; the other order could lose it.
     */
    rc = acknowledge(batch, err);
    if (rc == 0 && batch->refusal_count > 0) {
        rc = record_refusals(batch, &in, err);
    }
    if (in.db != NULL) {
        pool_give(batch->drainer->pool, in.db);
    }
    return rc;
}

int batch_store(struct worker *worker, struct lane *lane,
                const struct page *page, struct arena *arena, struct error *err)
{
    struct batch batch = {
        .drainer = worker->drainer,
        .lane = lane,
        .arena = arena,
        .page = page,
        .finished = arena_calloc(arena, page->count, sizeof(bool)),
        .events = arena_calloc(arena, page->count, sizeof(struct event)),
        .origins = arena_calloc(arena, page->count, sizeof(size_t)),
    };
    enum turn turn = TURN_NOW;

    read_events(&batch);
    if (lane->queue->key.count > 0
        && await_turn(worker, lane, page, &turn, err) != 0) {
        return -1;
    }
    if (turn == TURN_READ_AGAIN) {
        lane->holding = true;
        return 0;
    }
    return store_page(&batch, err);
}
