#include "drainer/store/batch.h"

#include "drainer/base/number.h"
#include "drainer/db/sqlstate.h"
#include "drainer/store/insert.h"
#include "drainer/store/isolate.h"
#include "drainer/store/rules.h"
#include "drainer/store/worksheet.h"

enum {
    TURN_POLL_MS = 2,
    TURN_PATIENCE_MS = 250,
    RESERVE_MARGIN_MS = 24 * 3600 * 1000, /* for outages between two tries */
    QUIET_FAILURES = 3,
};

struct batch {
    struct drainer *drainer;
    struct lane *lane;
    struct worksheet sheet;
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

/* Whether another drainer stored one of the ids after they were weeded. */
static bool lost_race(const struct insertion *in, const struct error *err)
{
    return sqlstate_in(err, SQLSTATE_DUPLICATE_KEY) && !in->exclusive
           && strcmp(db_error_field(in->db, PG_DIAG_CONSTRAINT_NAME),
                     "events_pkey")
                  == 0;
}

/* Stores some of the events, in one transaction. */
static int transact(struct lane *lane, struct insertion *in,
                    struct event *events, size_t count, struct error *err)
{
    do {
        in->exclusive = lane->exclusive_left > 0;
        in->suspect = NULL;
        db_begin(in->db, &in->queue->policy);
        insert_enter(in);
        if (insert_events(in, events, count, err) == 0
            && db_done(db_commit(in->db, err)) == 0) {
            lane_note_race(lane, false);
            return 0;
        }
        lane_note_race(lane, lost_race(in, err));
    } while (lost_race(in, err));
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

static size_t suspect_of(const struct batch *batch, const struct insertion *in)
{
    return in->suspect == NULL ? NO_SUSPECT
                               : (size_t) (in->suspect - batch->sheet.events);
}

/* Fails if the store does, having stored or refused the events before. */
static int store_events(struct batch *batch, struct insertion *in,
                        struct error *err)
{
    const struct policy *policy = &in->queue->policy;
    int64_t deadline = monotonic_ms() + policy->timeout_ms;
    struct isolation it = isolation_begin(batch->sheet.count);

    if (in->queue->key.count == 0) {
        size_t firsts = worksheet_defer_repeats(&batch->sheet);

        it.size = firsts > 0 ? firsts : it.size;
    }

    /* What time leaves undone stays pending, and is read again. */
    while (it.size > 0 && (it.start == 0 || monotonic_ms() < deadline)) {
        size_t start = it.start;
        struct event *first = &batch->sheet.events[start];

        if (transact(batch->lane, in, first, it.size, err) == 0) {
            worksheet_committed(&batch->sheet, start, it.size);
            if (rules_have_destinations(in->queue)) {
                drainer_announce(batch->drainer);
            }
            isolation_stored(&it);
        } else if (!sqlstate_is_refusal(err)) {
            return -1;
        } else if (isolation_refused(&it, suspect_of(batch, in))) {
            struct error why = *err;

            if (reserve(in, first, policy->backoff.max_ms + RESERVE_MARGIN_MS,
                        err)
                != 0) {
                return -1;
            }
            worksheet_refused(&batch->sheet, start, &why);
        }
    }
    batch->lane->holding |= it.size > 0;
    return 0;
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
    lane_rest(lane);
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

    worksheet_finished_ids(&batch->sheet, &ids);
    if (ids.len > 0) {
        rc = stream_ack(&batch->lane->stream, buffer_str(&ids),
                        &batch->sheet.tally, err);
    }
    if (rc == 0 && batch->sheet.tally.lost > 0) {
        log_line(LOG_ERROR, &subject, LOST_ENTRIES, batch->sheet.tally.lost);
    }
    buffer_free(&ids);
    return rc;
}

static int record_refusals(struct batch *batch, const struct insertion *in,
                           struct error *err)
{
    struct lane *lane = batch->lane;
    bool down;

    if (stream_fail(&lane->stream, &lane->queue->policy, batch->sheet.refusals,
                    batch->sheet.refusal_count, batch->sheet.tally.stored > 0,
                    &down, err)
        != 0) {
        return -1;
    }
    lane->tend_at = 0; /* to learn when the first retry is due */
    for (size_t i = 0; i < batch->sheet.refusal_count; i++) {
        const struct refusal *refusal = &batch->sheet.refusals[i];
        struct subject subject = subject_of(batch, refusal->event_id);
        struct error why = sqlstate_discreet(&refusal->error);

        if (refusal->fate == REFUSAL_DEAD) {
            log_error(&subject, "dead-lettered", &why);
            if (in->db != NULL) {
                reserve(in, batch->sheet.refused[i], 0, &why);
            }
        } else if (refusal->fate == REFUSAL_WAITING && (!down || i == 0)) {
            log_error(&subject,
                      down ? "the store is down" : "refused, will retry", &why);
        }
    }
    if (down) {
        lane_rest(lane);
    }
    return 0;
}

static int store_page(struct batch *batch, struct error *err)
{
    struct lane *lane = batch->lane;
    struct insertion in = { .name = lane->name,
                            .queue = lane->queue,
                            .arena = batch->sheet.arena,
                            .pausable = true };
    int64_t began = monotonic_ms();
    struct error why;
    int rc;

    in.db = pool_take(batch->drainer->pool, &why);
    if (in.db == NULL || store_events(batch, &in, &why) != 0) {
        stall(batch, &why);
    } else if (batch->sheet.tally.stored + batch->sheet.tally.duplicates > 0) {
        lane->failures = 0;
        lane->batch_ms = monotonic_ms() - began;
    }
    batch->sheet.tally.batch_ms = monotonic_ms() - began;

    /*
     * Only what is committed is acknowledged. A crash before this repeats
     * the batch, which is harmless; the other order could lose it.
     */
    rc = acknowledge(batch, err);
    if (rc == 0 && batch->sheet.refusal_count > 0) {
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
    struct batch batch = { worker->drainer, lane,
                           worksheet_read(lane, page, arena) };
    enum turn turn = TURN_NOW;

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
