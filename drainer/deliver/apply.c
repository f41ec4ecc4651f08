#include "drainer/deliver/apply.h"

#include <stdio.h>

#include "drainer/base/number.h"
#include "drainer/db/sqlstate.h"
#include "drainer/deliver/triage.h"

enum { BATCH_FAILURES_MAX = 32, SLOW_RUNS_MAX = 5 };

static int claim(struct db *db, struct triage *batch,
                 const struct errand *errand, int64_t wanted, struct error *err)
{
    const struct policy *policy = batch->to->policy;
    const char *queue = batch->to->queue->name;
    struct delivery *deliveries;
    PGresult *rows;

    /* On its own, since its locks must not be held while user code runs. */
    if (errand->gated || policy->rate > 0) {
        rows = db_query(db, policy, err,
                        "SELECT hookwell.admit($1, 'apply', $2, $3)", "sif",
                        queue, wanted, policy->rate);
        if (rows == NULL) {
            return -1;
        }
        wanted = db_int(rows, 0, 0);
        PQclear(rows);
    }
    db_begin(db, policy);
    db_send(db, "SELECT * FROM hookwell.claim($1, $2, $3, $4)", "siib", queue,
            wanted, policy->concurrency, batch->patient);
    rows = db_wait(db, err);

    batch->end = batch->claimed.count = (size_t) PQntuples(rows);
    batch->claimed.items = arena_calloc(batch->arena, batch->claimed.count,
                                        sizeof(struct delivery *));
    deliveries =
        arena_calloc(batch->arena, batch->claimed.count, sizeof(*deliveries));
    for (int i = 0; i < PQntuples(rows); i++) {
        delivery_read(&deliveries[i], rows, i, batch->arena);
        batch->claimed.items[i] = &deliveries[i];
    }
    return db_done(rows);
}

/* schema/apply.sql explains the result. */
static PGresult *call(struct db *db, const struct triage *batch,
                      struct deliveries some, struct error *err)
{
    struct array ids = { 0 };

    for (size_t i = 0; i < some.count; i++) {
        array_add(&ids, some.items[i]->id);
    }
    db_send(db,
            "SELECT set_config('statement_timeout', $1, true),"
            " set_config('lock_timeout', '0', true)",
            "i", triage_timeout_ms(batch));
    db_send(db, "SELECT * FROM hookwell.apply($1, $2, $3, $4)", "ssai",
            batch->to->queue->apply, batch->to->queue->name, &ids,
            min_i64(APPLY_BATCH_MS, triage_timeout_ms(batch) / 4));
    return db_wait(db, err);
}

/* Calls the function until one run of events succeeds. */
static int run_batch(struct db *db, struct triage *batch, struct error *err)
{
    int64_t deadline = monotonic_ms() + 2 * APPLY_SHARED_TIMEOUT_MS;
    struct deliveries some = triage_runnable(batch);

    for (int failures = 0; some.count > 0 && failures < BATCH_FAILURES_MAX
                           && monotonic_ms() < deadline;
         failures++) {
        enum { RAN, CODE, MESSAGE };
        PGresult *result = call(db, batch, some, err);
        struct error why;
        int64_t ran;

        if (result == NULL) {
            return -1;
        }
        ran = PQgetisnull(result, 0, RAN) ? -1 : db_int(result, 0, RAN);
        if (db_text(result, 0, CODE) == NULL) {
            triage_succeeded(batch, some, (size_t) ran);
            return db_done(result);
        }

        error_set(&why, "%s", db_text(result, 0, MESSAGE));
        snprintf(why.code, sizeof(why.code), "%s", db_text(result, 0, CODE));
        why.from_user = true;
        PQclear(result);
        triage_failed(batch, some, ran, &why);
        some = triage_runnable(batch);
    }
    return 0;
}

static int commit(struct drainer *drainer, struct db *db,
                  const struct triage *batch, struct error *err)
{
    struct deliveries ended = triage_concluded(batch);

    db_send(db, "SELECT set_config('statement_timeout', $1, true)", "i",
            batch->to->policy->timeout_ms);
    if (deliveries_settle(db, batch->to, 0, ended, batch->arena, err) != 0
        || db_done(db_commit(db, err)) != 0) {
        return -1;
    }
    deliveries_report(drainer, batch->to, ended);
    return 0;
}

/*
 * A lone event took its whole transaction down. It makes way for the others,
 * and is charged if the job that follows it is what Postgres refused.
 */
static void set_aside(struct drainer *drainer, struct triage *batch,
                      const struct error *why)
{
    struct delivery *delivery = batch->claimed.items[0];
    struct error err;
    struct db *db;

    if (sqlstate_is_refusal(why)) {
        delivery_blame(delivery, batch->to, why, batch->arena);
    } else {
        delivery_fail(delivery, batch->to, OUTCOME_POSTPONED, why,
                      batch->arena);
    }
    db = pool_take(drainer->pool, &err);
    if (db == NULL) {
        return;
    }
    db_begin(db, batch->to->policy);
    if (commit(drainer, db, batch, &err) != 0 && sqlstate_is_refusal(&err)) {
        /* That failure was its last, and its catch is refused too. */
        delivery_blame(delivery, batch->to, &err, batch->arena);
        db_begin(db, batch->to->policy);
        commit(drainer, db, batch, &err);
    }
    pool_give(drainer->pool, db);
}

static void apply_once(struct worker *worker, const struct errand *errand,
                       struct pace *pace, struct arena *arena)
{
    const struct backoff pause = { 20, 1000 };
    struct subject subject = { errand->to.queue->name, errand->to.name, { 0 } };
    struct drainer *drainer = worker->drainer;
    struct triage batch = { .to = &errand->to, .arena = arena };
    int64_t began = monotonic_ms();
    struct error err;
    struct db *db;
    int rc = -1;

    /* One worker keeps clear of events that hang, unless all are that slow. */
    batch.patient = worker->index != 1 || pace->slow_runs >= SLOW_RUNS_MAX;
    pace->batch_size = min_i64(pace->batch_size, batch.to->policy->batch_size);
    db = pool_take(drainer->pool, &err);
    if (db != NULL) {
        rc = claim(db, &batch, errand, pace->batch_size, &err)
             || run_batch(db, &batch, &err)
             || commit(drainer, db, &batch, &err);
        pool_give(drainer->pool, db);
    }
    if (rc == 0) {
        triage_adapt(&batch, monotonic_ms() - began, pace);
        pace->failures = 0;
        pace->rest_until =
            batch.claimed.count == 0 ? monotonic_ms() + AGENDA_BUSY_MS : 0;
        return;
    }
    pool_report(drainer->pool, &subject, "a batch failed", &err);
    if (batch.claimed.count == 1 && pace->failures > 0) {
        set_aside(drainer, &batch, &err);
    }
    pace->batch_size = 1;
    pace->rest_until = monotonic_ms() + backoff_ms(pause, ++pace->failures);
}

struct paces {
    struct pace *items;
    size_t count;
    struct arena arena;
};

static struct pace *pace_of(struct paces *paces, const struct queue *queue)
{
    for (size_t i = 0; i < paces->count; i++) {
        if (strcmp(paces->items[i].queue->name, queue->name) == 0) {
            return &paces->items[i];
        }
    }
    paces->items = arena_grow(&paces->arena, paces->items, paces->count,
                              sizeof(struct pace));
    paces->items[paces->count] =
        (struct pace){ .queue = queue, .batch_size = APPLY_FIRST_BATCH_SIZE };
    return &paces->items[paces->count++];
}

/* Gives each function one batch. Returns how long to wait for more. */
static int64_t run_round(struct worker *worker, struct paces *paces, bool woken)
{
    int64_t wait_ms = AGENDA_IDLE_MS;
    struct arena arena = { 0 };
    struct agenda agenda;
    struct error err;

    if (agenda_read(worker->drainer, KIND_APPLY, &arena, &agenda, &err) != 0) {
        pool_report(worker->drainer->pool, NULL, "cannot look for work", &err);
    }
    for (size_t i = 0; i < agenda.count && worker_runs(worker); i++) {
        const struct errand *errand = &agenda.errands[i];
        struct pace *pace = pace_of(paces, errand->to.queue);

        if (errand->wait_ms == 0
            && (pace->rest_until <= monotonic_ms()
                || (woken && pace->failures == 0))) {
            apply_once(worker, errand, pace, &arena);
        }
        wait_ms = min_i64(wait_ms, max_i64(errand->wait_ms,
                                           pace->rest_until - monotonic_ms()));
    }
    arena_free(&arena);
    return wait_ms;
}

void apply_run(struct worker *worker)
{
    struct paces paces = { 0 };
    uint64_t heard = 0;
    bool woken = false;

    while (worker_runs(worker)) {
        woken = bell_wait(&worker->drainer->apply_work, &heard,
                          run_round(worker, &paces, woken));
    }
    arena_free(&paces.arena);
}
