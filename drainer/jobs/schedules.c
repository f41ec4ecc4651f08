#include "drainer/jobs/schedules.h"

#include <inttypes.h>
#include <stdlib.h>

#include "drainer/base/number.h"
#include "drainer/db/sqlstate.h"
#include "drainer/jobs/cron.h"
#include "drainer/store/insert.h"
#include "drainer/store/rules.h"

enum {
    MISSED_AFTER_MS = 60000,
    VISIT_MS_MAX = 60000, /* Postgres's clock may be set meanwhile */
    POLL_MS = 500,        /* the settings may be reloaded */
};

/* Times are by Postgres's clock, which all drainers share. */
struct visit {
    const struct schedule *schedule;
    struct cron cron;
    int64_t now_ms;
    int64_t tick_ms;  /* the latest */
    int64_t ahead_ms; /* of the monotonic clock, at least */
};

static int insert_tick(struct insertion *in, const struct visit *visit,
                       struct error *err)
{
    const struct schedule *schedule = visit->schedule;
    int64_t tick_ms = visit->tick_ms;
    struct hw_entry entry = { 0 };
    struct hw_str *fields = entry.fields;
    char time[TIMESTAMP_SIZE];
    struct event event;

    /* Ticks are whole minutes, so the fraction is left out. */
    fields[HW_FIELD_ID] = hw_cstr(arena_printf(
        in->arena, "%s:%.19sZ", schedule->name, timestamp_text(tick_ms, time)));
    fields[HW_FIELD_TYPE] = hw_cstr(schedule->type);
    fields[HW_FIELD_HEADERS] =
        hw_cstr("{\"content-type\":\"" HW_JSON_TYPE "\"}");
    fields[HW_FIELD_JOB] =
        hw_cstr(arena_printf(in->arena, "{\"at\":%" PRId64 "}", tick_ms));
    fields[HW_FIELD_BODY] = hw_cstr(schedule->payload);
    event_read(&event, &entry, fields[HW_FIELD_ID], in->queue, in->arena, err);
    event.received_us = visit->now_ms * 1000;
    return insert_events(in, &event, 1, err);
}

static int read_clock(struct db *db, struct visit *visit, struct error *err)
{
    PGresult *now;

    db_send(db, "SELECT hookwell.epoch_ms(clock_timestamp())", "");
    now = db_wait(db, err);
    if (now != NULL) {
        visit->now_ms = db_int(now, 0, 0);
        visit->ahead_ms = visit->now_ms - monotonic_ms();
        visit->tick_ms =
            cron_last(&visit->cron, visit->schedule->timezone, visit->now_ms);
    }
    return db_done(now);
}

static int tick(struct insertion *in, struct visit *visit, struct error *err)
{
    PGresult *ours;
    bool owed;

    db_begin(in->db, &in->queue->policy);
    insert_enter(in);
    if (read_clock(in->db, visit, err) != 0) {
        return -1;
    }
    db_send(in->db, "SELECT hookwell.tick($1, $2, to_timestamp($3 / 1e3))",
            "ssi", in->name, visit->schedule->name, visit->tick_ms);
    ours = db_wait(in->db, err);
    if (ours == NULL) {
        return -1;
    }
    owed = db_int(ours, 0, 0)
           && (visit->schedule->missed == MISSED_ONCE
               || visit->now_ms - visit->tick_ms < MISSED_AFTER_MS);
    PQclear(ours);
    if (owed && insert_tick(in, visit, err) != 0) {
        return -1;
    }
    return db_done(db_commit(in->db, err));
}

/* Returns when to look at the schedule again, by the monotonic clock. */
static int64_t serve(struct drainer *drainer, const struct config *config,
                     const struct schedule *schedule)
{
    struct subject subject = { .queue = schedule->queue };
    struct visit visit = { .schedule = schedule };
    struct arena arena = { 0 };
    struct insertion in = { .name = schedule->queue,
                            .queue = config_queue(config, schedule->queue),
                            .arena = &arena,
                            .pausable = true };
    struct error err;
    int rc = -1;

    cron_parse(schedule->cron, &visit.cron, &err);
    in.db = pool_take(drainer->pool, &err);
    if (in.db != NULL) {
        rc = tick(&in, &visit, &err);
        pool_give(drainer->pool, in.db);
    }
    arena_free(&arena);
    if (rc == 0) {
        drainer_announce(drainer);
        return min_i64(cron_next(&visit.cron, schedule->timezone, visit.now_ms),
                       visit.now_ms + VISIT_MS_MAX)
               - visit.ahead_ms;
    }
    if (sqlstate_in(&err, SQLSTATE_RULES_DIFFER)) {
        log_line(LOG_WARNING, &subject, "schedule %s is " LEFT_ALONE,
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
