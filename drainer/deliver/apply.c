#include "drainer/deliver/apply.h"

#include <stdio.h>

#include "drainer/base/number.h"
#include "drainer/db/sqlstate.h"
#include "drainer/deliver/delivery.h"

enum {
    /* Short transactions hold few keys back, and share work among drainers. */
    BATCH_MS = 250,
    /* An event that takes longer beside others is tried again alone. */
    SHARED_TIMEOUT_MS = 1000,
    BATCH_FAILURES_MAX = 32,
    FIRST_BATCH_SIZE = 8,
    SLOW_RUNS_MAX = 5,
};

/* What a worker has learnt about one function. */
struct pace {
    const struct queue *queue;
    int64_t batch_size;
    int64_t rest_until;
    int failures;  /* of whole transactions, in a row */
    int slow_runs; /* timeouts since the last quick success */
};

struct batch {
    struct db *db;
    const struct destination *to;
    struct arena *arena;
    struct deliveries claimed; /* each key's in order */
    size_t done;
    bool patient; /* whether a lone event may take the whole timeout */
    bool cut_short;
    bool timed_out;
};

static int claim(struct batch *batch, const struct errand *errand,
                 int64_t wanted, struct error *err)
{
    const struct policy *policy = batch->to->policy;
    const char *queue = batch->to->queue->name;
    struct delivery *deliveries;
    PGresult *rows;

    /* On its own, since its locks must not be held while user code runs. */
    if (errand->gated || policy->rate > 0) {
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
    db_send(batch->db, "SELECT * FROM hookwell.claim($1, $2, $3, $4)", "siib",
            queue, wanted, policy->concurrency, batch->patient);
    rows = db_wait(batch->db, err);

    batch->claimed.count = (size_t) PQntuples(rows);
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

static bool same_key(const struct delivery *a, const struct delivery *b)
{
    return a->key.data != NULL && hw_str_equal(a->key, b->key);
}

/* The claimed deliveries before `end` that may run, given the failures. */
static struct deliveries runnable(const struct batch *batch, size_t end)
{
    struct deliveries ready = {
        arena_calloc(batch->arena, end, sizeof(struct delivery *)), 0
    };
    struct deliveries failed = {
        arena_calloc(batch->arena, end, sizeof(struct delivery *)), 0
    };

    for (size_t i = 0; i < end; i++) {
        struct delivery *delivery = batch->claimed.items[i];
        bool behind = false;

        for (size_t j = 0; j < failed.count && !behind; j++) {
            behind = same_key(failed.items[j], delivery);
        }
        if (delivery->reason != NULL) {
            failed.items[failed.count++] = delivery;
        } else if (delivery->outcome == OUTCOME_NONE && !behind) {
            ready.items[ready.count++] = delivery;
        }
    }
    return ready;
}

static int64_t timeout_ms(const struct batch *batch)
{
    int64_t whole = batch->to->policy->timeout_ms;

    return batch->patient && batch->claimed.count == 1
               ? whole
               : min_i64(whole, SHARED_TIMEOUT_MS);
}

/* See apply.sql. */
static PGresult *call(const struct batch *batch, struct deliveries some,
                      struct error *err)
{
    struct array ids = { 0 };

    for (size_t i = 0; i < some.count; i++) {
        array_add(&ids, some.items[i]->id);
    }
    db_send(batch->db,
            "SELECT set_config('statement_timeout', $1, true),"
            " set_config('lock_timeout', '0', true)",
            "i", timeout_ms(batch));
    db_send(batch->db, "SELECT * FROM hookwell.apply($1, $2, $3, $4)", "ssai",
            batch->to->queue->apply, batch->to->queue->name, &ids,
            min_i64(BATCH_MS, timeout_ms(batch) / 4));
    return db_wait(batch->db, err);
}

/* An event is charged only for what would have happened to it alone. */
static enum outcome judge(const struct batch *batch,
                          const struct delivery *delivery, bool first,
                          const struct error *why)
{
    if (sqlstate_in(why, SQLSTATE_TIMEOUT)) {
        return first && timeout_ms(batch) == batch->to->policy->timeout_ms
                   ? OUTCOME_FAILED
                   : OUTCOME_ALONE;
    }
    if (sqlstate_in(why, SQLSTATE_DEADLOCK)) {
        return delivery->alone ? OUTCOME_FAILED : OUTCOME_ALONE;
    }
    return sqlstate_is_transient(why) ? OUTCOME_POSTPONED : OUTCOME_FAILED;
}

static size_t index_of(const struct batch *batch, const struct delivery *one)
{
    return (size_t) (one - batch->claimed.items[0]);
}

/*
 * Calls the function until one run of events succeeds. A failure undoes the
 * run, so the events before it go again, and the rest wait for another batch.
 */
static int run_batch(struct batch *batch, struct error *err)
{
    int64_t deadline = monotonic_ms() + 2 * SHARED_TIMEOUT_MS;
    struct deliveries some = runnable(batch, batch->claimed.count);
    size_t end = batch->claimed.count;

    for (int failures = 0; some.count > 0 && failures < BATCH_FAILURES_MAX
                           && monotonic_ms() < deadline;
         failures++) {
        PGresult *result = call(batch, some, err);
        struct error why;
        size_t ran;

        if (result == NULL) {
            return -1;
        }
        ran = (size_t) db_int(result, 0, 0);
        if (db_text(result, 0, 1) == NULL) {
            for (batch->done = 0; batch->done < ran; batch->done++) {
                some.items[batch->done]->outcome = OUTCOME_DONE;
            }
            batch->cut_short = ran < some.count;
            return db_done(result);
        }

        error_set(&why, "%s", db_text(result, 0, 2));
        snprintf(why.code, sizeof(why.code), "%s", db_text(result, 0, 1));
        why.from_user = true;
        batch->timed_out |= sqlstate_in(&why, SQLSTATE_TIMEOUT);
        /* A timeout may strike just after the last call. */
        ran = ran < some.count ? ran : some.count - 1;
        if (PQgetisnull(result, 0, 0) && some.count > 1) {
            end = index_of(batch, some.items[some.count / 2]);
        } else {
            delivery_fail(some.items[ran], batch->to,
                          judge(batch, some.items[ran], ran == 0, &why), &why,
                          batch->arena);
            end = ran > 0 ? index_of(batch, some.items[ran]) : end;
        }
        PQclear(result);
        some = runnable(batch, end);
    }
    return 0;
}

/* A failure counts only if its key's earlier events have all finished. */
static struct deliveries concluded(const struct batch *batch)
{
    struct delivery **all = batch->claimed.items;
    struct deliveries ended = { arena_calloc(batch->arena, batch->claimed.count,
                                             sizeof(struct delivery *)),
                                0 };

    for (size_t i = 0; i < batch->claimed.count; i++) {
        bool counts = all[i]->outcome != OUTCOME_NONE;

        for (size_t j = 0; all[i]->reason != NULL && j < i && counts; j++) {
            counts = !same_key(all[j], all[i])
                     || all[j]->outcome == OUTCOME_DONE
                     || all[j]->outcome == OUTCOME_CANCELLED;
        }
        if (counts) {
            ended.items[ended.count++] = all[i];
        }
    }
    return ended;
}

static int commit(struct drainer *drainer, const struct batch *batch,
                  struct error *err)
{
    struct deliveries ended = concluded(batch);

    db_send(batch->db, "SELECT set_config('statement_timeout', $1, true)", "i",
            batch->to->policy->timeout_ms);
    if (deliveries_settle(batch->db, batch->to, 0, ended, batch->arena, err)
            != 0
        || db_done(db_commit(batch->db, err)) != 0) {
        return -1;
    }
    deliveries_report(drainer, batch->to, ended);
    return 0;
}

/*
 * A lone event took its whole transaction down. It makes way for the others,
 * and is charged if the job that follows it is what Postgres refused.
 */
static void set_aside(struct drainer *drainer, struct batch *batch,
                      const struct error *why)
{
    struct delivery *delivery = batch->claimed.items[0];
    struct error ignored;

    if (sqlstate_is_refusal(why)) {
        delivery_blame(delivery, batch->to, why, batch->arena);
    } else {
        delivery_fail(delivery, batch->to, OUTCOME_POSTPONED, why,
                      batch->arena);
    }
    batch->db = pool_take(drainer->pool, &ignored);
    if (batch->db != NULL) {
        db_begin(batch->db, batch->to->policy);
        commit(drainer, batch, &ignored);
        pool_give(drainer->pool, batch->db);
    }
}

static void adapt(struct pace *pace, const struct batch *batch, int64_t took_ms)
{
    int64_t done = (int64_t) batch->done;

    if (batch->timed_out) {
        pace->batch_size = 1;
        pace->slow_runs++;
    } else if (batch->cut_short) {
        pace->batch_size = done;
    } else if (batch->done < batch->claimed.count) {
        pace->batch_size =
            min_i64(pace->batch_size, max_i64(2 * done, FIRST_BATCH_SIZE));
    } else if (done == pace->batch_size && took_ms < BATCH_MS / 2) {
        pace->batch_size = 2 * done;
    }
    if (done > 0 && (batch->timed_out || took_ms < SHARED_TIMEOUT_MS)) {
        pace->slow_runs = 0;
    }
    pace->failures = 0;
    pace->rest_until =
        batch->claimed.count == 0 ? monotonic_ms() + AGENDA_BUSY_MS : 0;
}

static void apply_once(struct worker *worker, const struct errand *errand,
                       struct pace *pace, struct arena *arena)
{
    const struct backoff pause = { 20, 1000 };
    struct subject subject = { errand->to.queue->name, errand->to.name, { 0 } };
    struct drainer *drainer = worker->drainer;
    struct batch batch = { .to = &errand->to, .arena = arena };
    int64_t began = monotonic_ms();
    struct error err;
    int rc = -1;

    /* One worker keeps clear of events that hang, unless all are that slow. */
    batch.patient = worker->index != 1 || pace->slow_runs >= SLOW_RUNS_MAX;
    pace->batch_size = min_i64(pace->batch_size, batch.to->policy->batch_size);
    batch.db = pool_take(drainer->pool, &err);
    if (batch.db != NULL) {
        rc = claim(&batch, errand, pace->batch_size, &err)
             || run_batch(&batch, &err) || commit(drainer, &batch, &err);
        pool_give(drainer->pool, batch.db);
    }
    if (rc == 0) {
        adapt(pace, &batch, monotonic_ms() - began);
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
        (struct pace){ .queue = queue, .batch_size = FIRST_BATCH_SIZE };
    return &paces->items[paces->count++];
}

/* Gives each function one batch. Returns how long to wait for more. */
static int64_t run_round(struct worker *worker, struct paces *paces, bool woken)
{
    int64_t wait_ms = AGENDA_IDLE_MS;
    struct arena arena = { 0 };
    struct agenda agenda;
    struct error err;

    if (agenda_read(worker->drainer, &arena, &agenda, &err) != 0) {
        pool_report(worker->drainer->pool, NULL, "cannot look for work", &err);
    }
    for (size_t i = 0; i < agenda.count && worker_runs(worker); i++) {
        const struct errand *errand = &agenda.errands[i];
        struct pace *pace;

        if (errand->to.endpoint != NULL) {
            continue;
        }
        pace = pace_of(paces, errand->to.queue);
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
