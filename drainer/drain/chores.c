#include "drainer/drain/chores.h"

#include "drainer/base/failure.h"
#include "drainer/base/isolate.h"
#include "drainer/base/number.h"
#include "drainer/base/text.h"
#include "drainer/db/sqlstate.h"

enum { REAP_MS = 1000, PRUNE_MS_MIN = 1000, PRUNE_MS_MAX = 60000 };

extern const char db_reap_sql[];

void reaper_run(struct worker *worker)
{
    struct drainer *drainer = worker->drainer;
    struct error err;

    for (worker_pause(worker, REAP_MS); worker_runs(worker);
         worker_pause(worker, REAP_MS)) {
        PGresult *ended =
            pool_query(drainer->pool, &drainer->config->default_queue.policy,
                       &err, db_reap_sql, "");

        if (ended == NULL) {
            pool_report(drainer->pool, NULL, "cannot look for silent drainers",
                        &err);
        } else if (PQntuples(ended) > 0) {
            log_line(LOG_WARNING, NULL,
                     "ended the transaction of a drainer that was silent for "
                     "longer than claim_after");
        }
        PQclear(ended);
    }
}

/* One pass over a queue's old events. */
struct pass {
    struct worker *worker;
    const char *queue;
    struct isolation isolation;
    struct error kept; /* the first event that could not be deleted, and why */
};

/* Tries to delete some, from the first. Returns how many are dealt with, or -1.
 */
static int prune_some(struct pass *pass, const PGresult *rows, int first,
                      struct error *err)
{
    struct drainer *drainer = pass->worker->drainer;
    size_t count =
        isolation_size(&pass->isolation, (size_t) (PQntuples(rows) - first));
    struct db *db = pool_take(drainer->pool, err);
    struct array ids = { 0 };
    int rc;

    if (db == NULL) {
        return -1;
    }
    for (size_t i = 0; i < count; i++) {
        array_add(&ids, db_str(rows, first + (int) i, 1));
    }
    db_begin(db, &drainer->config->default_queue.policy);
    if (count > 1) {
        db_limit(db, "statement_timeout", SHARED_TIMEOUT_MS);
    }
    db_send(db, "SELECT hookwell.prune($1, $2)", "sa", pass->queue, &ids);
    rc = db_done(db_commit(db, err));
    pool_give(drainer->pool, db);

    if (rc == 0) {
        isolation_succeeded(&pass->isolation, count);
        return (int) count;
    }
    if (sqlstate_in(err, DB_UNREACHABLE)) {
        return -1;
    }
    if (!isolation_failed(&pass->isolation, count, NO_SUSPECT,
                          failure_interrupts(err->code))) {
        return 0;
    }
    if (pass->kept.message[0] == '\0' && !sqlstate_in(err, "40")) {
        error_set(&pass->kept, "%s: %s", db_text(rows, first, 1), err->message);
    }
    return 1;
}

/* Goes in small steps, resting as long between. */
static int prune_page(struct pass *pass, const PGresult *rows,
                      struct error *err)
{
    int next = PQgetisnull(rows, 0, 1);

    while (next < PQntuples(rows) && worker_runs(pass->worker)) {
        int64_t began = monotonic_ms();
        int passed = prune_some(pass, rows, next, err);

        if (passed < 0) {
            return -1;
        }
        next += passed;
        worker_pause(pass->worker, monotonic_ms() - began);
    }
    return 0;
}

static int prune_queue(struct worker *worker, const char *queue,
                       struct error *err)
{
    struct pool *pool = worker->drainer->pool;
    const struct policy *policy =
        &worker->drainer->config->default_queue.policy;
    struct pass pass = { .worker = worker, .queue = queue };
    struct buffer kept = { 0 };
    int64_t after = 0;
    int rc = 0;

    while (rc == 0 && after >= 0 && worker_runs(worker)) {
        int64_t began = monotonic_ms();
        PGresult *rows = pool_query(
            pool, policy, err, "SELECT * FROM hookwell.next_expired($1, $2)",
            "si", queue, after);

        worker_pause(worker, monotonic_ms() - began);
        after = PQntuples(rows) > 0 ? db_int(rows, 0, 0) : -1;
        rc = rows == NULL ? -1 : after < 0 ? 0 : prune_page(&pass, rows, err);
        PQclear(rows);
    }
    if (rc == 0 && after < 0) {
        text_escape(&kept, hw_cstr(pass.kept.message));
        rc = db_done(pool_query(pool, policy, err,
                                "UPDATE hookwell.queues SET not_pruned = $2"
                                " WHERE name = $1"
                                " AND not_pruned IS DISTINCT FROM $2",
                                "ss", queue, kept.len > 0 ? kept.data : NULL));
        buffer_free(&kept);
    }
    return rc;
}

/* Returns how long to rest. */
static int64_t prune_all(struct worker *worker)
{
    struct drainer *drainer = worker->drainer;
    int64_t began = monotonic_ms();
    struct error err;
    PGresult *queues =
        pool_query(drainer->pool, &drainer->config->default_queue.policy, &err,
                   "SELECT name, (hookwell.rules_of(name) -> 'keep_ms')::bigint"
                   " FROM hookwell.queues WHERE not_pruned IS NOT NULL"
                   " OR hookwell.rules_of(name) ? 'keep_ms'",
                   "");
    int rc = queues != NULL ? 0 : -1;
    int64_t rest_ms = PQntuples(queues) > 0 ? PRUNE_MS_MAX : PRUNE_MS_MIN;

    for (int i = 0; i < PQntuples(queues); i++) {
        rest_ms = min_i64(rest_ms, db_int(queues, i, 1) / 10);
        rc |= prune_queue(worker, db_text(queues, i, 0), &err);
    }
    PQclear(queues);
    if (rc != 0) {
        pool_report(drainer->pool, NULL, "cannot delete old events", &err);
    }
    /* Unfinished events are passed over each time, however many. */
    return max_i64(rest_ms, 4 * (monotonic_ms() - began));
}

void pruner_run(struct worker *worker)
{
    int64_t next_at = 0;

    for (; worker_runs(worker); worker_pause(worker, PRUNE_MS_MIN)) {
        if (monotonic_ms() >= next_at) {
            next_at = prune_all(worker) + monotonic_ms();
        }
    }
}
