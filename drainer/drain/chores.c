#include "drainer/drain/chores.h"

#include "drainer/base/number.h"
#include "drainer/store/rules.h"

enum { REAP_MS = 1000, PRUNE_MS_MIN = 500, PRUNE_MS_MAX = 60000 };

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

/* Goes through a queue's old events in small steps, resting as long between. */
static int prune(struct worker *worker, const char *name,
                 const struct policy *policy, struct error *err)
{
    int64_t after = 0;

    while (worker_runs(worker)) {
        int64_t began = monotonic_ms();
        PGresult *next = pool_query(
            worker->drainer->pool, policy, err,
            "SELECT hookwell.prune($1, now() - $2 * interval '1 ms', $3)",
            "sii", name, policy->keep_ms, after);

        if (next == NULL || PQgetisnull(next, 0, 0)) {
            return db_done(next);
        }
        after = db_int(next, 0, 0);
        PQclear(next);
        worker_pause(worker, monotonic_ms() - began);
    }
    return 0;
}

/* The shortest `keep` of any queue, or 0. */
static int64_t shortest_keep_ms(const struct config *config)
{
    int64_t shortest = config->default_queue.policy.keep_ms;

    for (size_t i = 0; i < config->queue_count; i++) {
        int64_t keep_ms = config->queues[i].policy.keep_ms;

        if (keep_ms > 0 && (shortest == 0 || keep_ms < shortest)) {
            shortest = keep_ms;
        }
    }
    return shortest;
}

static int prune_all(struct worker *worker, const struct config *config,
                     struct error *err)
{
    PGresult *queues =
        pool_query(worker->drainer->pool, &config->default_queue.policy, err,
                   "SELECT name, rules FROM hookwell.queues", "");
    int rc = queues != NULL ? 0 : -1;

    for (int i = 0; i < PQntuples(queues); i++) {
        const char *name = db_text(queues, i, 0);
        const struct queue *queue = config_queue(config, name);

        if (queue->policy.keep_ms > 0
            && rules_agree(queue, db_str(queues, i, 1))) {
            rc |= prune(worker, name, &queue->policy, err);
        }
    }
    PQclear(queues);
    return rc;
}

void pruner_run(struct worker *worker)
{
    int64_t next_at = 0;
    struct error err;

    for (; worker_runs(worker); worker_pause(worker, PRUNE_MS_MIN)) {
        const struct config *config = worker->drainer->config;
        int64_t keep_ms = shortest_keep_ms(config);
        int64_t began = monotonic_ms();

        if (keep_ms == 0 || began < next_at) {
            continue;
        }
        if (prune_all(worker, config, &err) != 0) {
            pool_report(worker->drainer->pool, NULL, "cannot delete old events",
                        &err);
        }
        /* Unfinished events are passed over each time, however many. */
        next_at = began
                  + max_i64(min_i64(keep_ms / 10, PRUNE_MS_MAX),
                            5 * (monotonic_ms() - began));
    }
}
