#include "drainer/jobs/schedules.h"

#include <stdlib.h>

#include "drainer/base/number.h"
#include "drainer/db/sqlstate.h"
#include "drainer/jobs/cron.h"
#include "drainer/schema/rules.h"

enum {
    VISIT_MS_MAX = 60000, /* Postgres's clock may be set meanwhile */
    POLL_MS = 500,        /* the settings may be reloaded */
};

/*
 * Queues the latest tick by Postgres's clock, which all drainers share. Returns
 * when the next is due by the monotonic clock, or -1.
 */
static int64_t tick(struct pool *pool, const struct config *config,
                    const struct schedule *schedule, struct error *err)
{
    const struct policy *policy = &config->default_queue.policy;
    PGresult *result = pool_query(
        pool, policy, err, "SELECT hookwell.epoch_ms(clock_timestamp())", "");
    int64_t read_at = monotonic_ms();
    struct cron cron;
    int64_t now_ms;
    char *rules;

    if (result == NULL) {
        return -1;
    }
    now_ms = db_int(result, 0, 0);
    PQclear(result);
    cron_parse(schedule->cron, &cron, err);
    rules = json_dumps(rules_of_schedule(config->rules, schedule), 0);
    result =
        pool_query(pool, policy, err,
                   "SELECT hookwell.tick($1, $2, $3, to_timestamp($4 / 1e3))",
                   "sssi", schedule->queue, schedule->name, rules,
                   cron_last(&cron, schedule->timezone, now_ms));
    free(rules);
    if (db_done(result) != 0) {
        return -1;
    }
    return read_at
           + min_i64(cron_next(&cron, schedule->timezone, now_ms) - now_ms,
                     VISIT_MS_MAX);
}

/* Returns when to look at the schedule again, by the monotonic clock. */
static int64_t serve(struct drainer *drainer, const struct config *config,
                     const struct schedule *schedule)
{
    struct subject subject = { .queue = schedule->queue };
    struct error err;
    int64_t next_at = tick(drainer->pool, config, schedule, &err);

    if (next_at >= 0) {
        bell_ring(&drainer->outbox_work);
        return next_at;
    }
    if (sqlstate_in(&err, SQLSTATE_RULES_DIFFER)) {
        log_line(LOG_WARNING, &subject,
                 "schedule %s is left alone, as the recorded rules differ from "
                 "this drainer's: " RULES_DIFFER_FIX,
                 schedule->name);
    } else if (!sqlstate_in(&err, SQLSTATE_PAUSED)) {
        pool_report(drainer->pool, &subject, "cannot queue a schedule's tick",
                    &err);
        return monotonic_ms() + POLL_MS;
    }
    return monotonic_ms() + 10 * (int64_t) POLL_MS;
}

void schedules_run(struct worker *worker)
{
    struct drainer *drainer = worker->drainer;
    const struct config *config = NULL;
    int64_t *next_at = NULL;

    while (worker_runs(worker)) {
        int64_t wait_ms = POLL_MS;

        if (next_at == NULL || config != drainer->config) {
            config = drainer->config;
            free(next_at);
            next_at = xcalloc(config->schedule_count + 1, sizeof(*next_at));
        }
        for (size_t i = 0; i < config->schedule_count; i++) {
            if (next_at[i] <= monotonic_ms()) {
                next_at[i] = serve(drainer, config, &config->schedules[i]);
            }
            wait_ms = min_i64(wait_ms, next_at[i] - monotonic_ms());
        }
        drainer->ticked = true;
        worker_pause(worker, wait_ms);
    }
    free(next_at);
}
