#include "drainer/deliver/apply.h"

#include <stdio.h>

#include "drainer/base/isolate.h"
#include "drainer/base/number.h"
#include "drainer/db/sqlstate.h"
#include "drainer/deliver/delivery.h"

/*
 * The first is below Postgres's deadlock_timeout, so a batch gives way before a
 * deadlock. The second is for when one event has just waited in vain, as many
 * more may need the same row.
 */
enum { SHARED_LOCK_WAIT_MS = 100, SUSPECT_LOCK_WAIT_MS = 2 };

struct batch {
    const struct destination *to;
    bool alone;
    bool suspect;
    bool interrupted;
    struct db *db;
    struct deliveries claimed; /* each key's in order */
    struct deliveries untried;
    struct arena arena;
};

static int claim(struct batch *batch, const struct application *application,
                 struct error *err)
{
    const struct policy *policy = batch->to->policy;
    const char *queue = batch->to->queue->name;
    int64_t wanted = application->wanted;
    struct delivery *deliveries;
    PGresult *rows;
    size_t count;

    /* On its own, since its locks must not be held while user code runs. */
    if (application->errand.gated || policy->rate > 0) {
        rows = db_query(batch->db, policy, err,
                        "SELECT hookwell.admit($1, 'apply', $2, $3)", "sif",
                        queue, wanted, policy->rate);
        if (rows == NULL) {
            return -1;
        }
        wanted = db_int(rows, 0, 0);
        PQclear(rows);
    }
    db_begin(batch->db, policy);
    db_send(batch->db,
            "SELECT * FROM hookwell.describe($1, 'apply',"
            " hookwell.claim($1, $2, $3, $4, $5))",
            "siiib", queue, wanted, application->with_retries ? wanted : 0,
            policy->concurrency, batch->alone);
    rows = db_wait(batch->db, err);

    batch->claimed.count = count = (size_t) PQntuples(rows);
    batch->claimed.items = arena_calloc(&batch->arena, count, sizeof(void *));
    batch->untried.items = arena_calloc(&batch->arena, count, sizeof(void *));
    deliveries = arena_calloc(&batch->arena, count, sizeof(*deliveries));
    for (size_t i = 0; i < count; i++) {
        delivery_read(&deliveries[i], rows, (int) i, &batch->arena);
        deliveries[i].tries.alone = batch->alone;
        batch->claimed.items[i] = &deliveries[i];
    }
    return db_done(rows);
}

static bool list_untried(struct batch *batch)
{
    batch->untried.count = 0;
    for (size_t i = 0; i < batch->claimed.count; i++) {
        if (batch->claimed.items[i]->outcome == OUTCOME_NONE) {
            batch->untried.items[batch->untried.count++] =
                batch->claimed.items[i];
        }
    }
    return batch->untried.count > 0;
}

/* Fails an untried delivery, which the later ones of its key then wait for. */
static void fail(struct batch *batch, size_t at, const struct error *why)
{
    struct delivery *failed = batch->untried.items[at];

    delivery_fail_sql(failed, batch->to, why, &batch->arena);
    batch->interrupted |= failed->failure.kind == FAILURE_INTERRUPTED;
    while (failed->key.data != NULL && ++at < batch->untried.count) {
        if (hw_str_equal(batch->untried.items[at]->key, failed->key)) {
            batch->untried.items[at]->outcome = OUTCOME_RELEASED;
        }
    }
}

/* functions/apply.sql explains the result. */
static PGresult *call(struct batch *batch, size_t count, struct error *err)
{
    int64_t timeout_ms = batch->to->policy->timeout_ms;
    struct array ids = { 0 };

    for (size_t i = 0; i < count; i++) {
        array_add(&ids, batch->untried.items[i]->id);
    }
    if (!batch->alone) {
        timeout_ms = min_i64(timeout_ms, SHARED_TIMEOUT_MS);
    }
    db_limit(batch->db, "statement_timeout", timeout_ms);
    db_send(batch->db, "SELECT * FROM hookwell.apply($1, $2, $3, $4, $5)",
            "ssaii", batch->to->queue->apply, batch->to->queue->name, &ids,
            min_i64(BATCH_MS, timeout_ms / 2),
            (int64_t) (batch->alone     ? 0
                       : batch->suspect ? SUSPECT_LOCK_WAIT_MS
                                        : SHARED_LOCK_WAIT_MS));
    return db_wait(batch->db, err);
}

/*
 * A failure undoes the whole run. It is charged only to an event that ran
 * first, as it would have alone; otherwise those before it go again.
 */
static void run_failed(struct batch *batch, struct isolation *isolation,
                       size_t count, size_t at, const struct error *why)
{
    if (isolation_failed(isolation, at == 0 ? 1 : count, at, false)) {
        fail(batch, 0, why);
        *isolation = (struct isolation){ 0 };
    } else if (at < count && failure_interrupts(why->code)) {
        fail(batch, at, why); /* free, and spares waiting for it twice */
    }
}

/* Calls the function until one run of events succeeds, or the time is up. */
static int run(struct batch *batch, struct error *err)
{
    int64_t deadline = monotonic_ms() + BATCH_MS;
    struct isolation isolation = { 0 };

    while (list_untried(batch)) {
        enum { RAN, CODE, MESSAGE };
        size_t count = isolation_size(&isolation, batch->untried.count);
        PGresult *result = call(batch, count, err);
        struct error why;
        size_t ran;

        if (result == NULL) {
            return -1;
        }
        ran = PQgetisnull(result, 0, RAN) ? NO_SUSPECT
                                          : (size_t) db_int(result, 0, RAN);
        if (db_text(result, 0, CODE) == NULL) {
            while (ran > 0) {
                batch->untried.items[--ran]->outcome = OUTCOME_DONE;
            }
            return db_done(result);
        }
        error_set(&why, "%s", db_text(result, 0, MESSAGE));
        snprintf(why.code, sizeof(why.code), "%s", db_text(result, 0, CODE));
        why.from_user = true;
        PQclear(result);
        run_failed(batch, &isolation, count, ran, &why);
        if (monotonic_ms() > deadline) {
            break;
        }
    }
    return 0;
}

static int commit(struct drainer *drainer, struct batch *batch,
                  struct error *err)
{
    db_configure(batch->db, batch->to->policy);
    db_limit(batch->db, "lock_timeout", 0);
    if (deliveries_settle(batch->db, batch->to, 0, batch->claimed, err) != 0
        || db_done(db_commit(batch->db, err)) != 0) {
        return -1;
    }
    deliveries_report(drainer, batch->to, batch->claimed);
    return 0;
}

/* A lone event took its whole transaction down, so another must record that. */
static void fail_afterwards(struct drainer *drainer, struct batch *batch,
                            const struct error *why)
{
    struct error
        ignored; /* then Postgres is down, and the event not at fault */

    delivery_fail_sql(batch->claimed.items[0], batch->to, why, &batch->arena);
    if ((batch->db = pool_take(drainer->pool, &ignored)) != NULL) {
        db_begin(batch->db, batch->to->policy);
        commit(drainer, batch, &ignored);
        pool_give(drainer->pool, batch->db);
    }
}

int apply_batch(struct drainer *drainer, struct application *application)
{
    struct batch batch = { &application->errand.to, .alone = application->alone,
                           .suspect = application->suspect };
    struct error err;
    int rc = -1;

    if ((batch.db = pool_take(drainer->pool, &err)) != NULL) {
        rc = claim(&batch, application, &err) || run(&batch, &err)
             || commit(drainer, &batch, &err);
        pool_give(drainer->pool, batch.db);
    }
    application->interrupted = batch.interrupted;
    application->claimed = (int64_t) batch.claimed.count;
    for (size_t i = 0; rc == 0 && i < batch.claimed.count; i++) {
        enum outcome outcome = batch.claimed.items[i]->outcome;

        application->concluded +=
            outcome != OUTCOME_NONE && outcome != OUTCOME_RELEASED;
    }
    if (rc != 0) {
        deliveries_stall(drainer, batch.to, "a batch failed", &err);
        /* A timeout here is of our own statements: apply.sql catches the
         * call's.
         */
        if (batch.claimed.count == 1 && !sqlstate_in(&err, SQLSTATE_TIMEOUT)) {
            fail_afterwards(drainer, &batch, &err);
        }
    }
    arena_free(&batch.arena);
    return rc == 0 ? 0 : -1;
}
