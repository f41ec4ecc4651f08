#include "drainer/jobs/schedules.h"

#include <inttypes.h>
#include <stdlib.h>

#include "drainer/base/number.h"
#include "drainer/db/sqlstate.h"
#include "drainer/jobs/cron.h"
#include "drainer/store/insert.h"

enum {
    MISSED_AFTER_MS = 60000,
    POLL_MS = 500, /* the clock may be set, or the settings reloaded */
};

extern const char jobs_tick_sql[];

static int insert_tick(struct insertion *in, const struct schedule *schedule,
                       int64_t tick_ms, struct error *err)
{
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
    event.received_us = wall_ms() * 1000;
    return insert_events(in, &event, 1, err);
}

static int tick(struct insertion *in, const struct schedule *schedule,
                int64_t tick_ms, struct error *err)
{
    PGresult *moved;
    bool owed;

    db_begin(in->db, &in->queue->policy);
    insert_enter(in);
    db_send(in->db, jobs_tick_sql, "si", schedule->name, tick_ms);
    moved = db_wait(in->db, err);
    if (moved == NULL) {
        return -1;
    }
    owed = PQntuples(moved) > 0 && db_int(moved, 0, 0)
           && (schedule->missed == MISSED_ONCE
               || wall_ms() - tick_ms < MISSED_AFTER_MS);
    PQclear(moved);
    if (owed && insert_tick(in, schedule, tick_ms, err) != 0) {
        return -1;
    }
    return db_done(db_commit(in->db, err));
}

/* Returns when to look at the schedule again. */
static int64_t serve(struct drainer *drainer, const struct config *config,
                     const struct schedule *schedule)
{
    struct arena arena = { 0 };
    struct insertion in = { .name = schedule->queue,
                            .queue = config_queue(config, schedule->queue),
                            .arena = &arena,
                            .pausable = true };
    int64_t now = wall_ms();
    struct cron cron;
    struct error err;
    int rc = -1;

    cron_parse(schedule->cron, &cron, &err);
    in.db = pool_take(drainer->pool, &err);
    if (in.db != NULL) {
        rc = tick(&in, schedule, cron_last(&cron, schedule->timezone, now),
                  &err);
        pool_give(drainer->pool, in.db);
    }
    arena_free(&arena);
    if (rc == 0) {
        drainer_announce(drainer);
        return cron_next(&cron, schedule->timezone, now);
    }
    if (sqlstate_in(&err, SQLSTATE_RULES_DIFFER " " SQLSTATE_PAUSED)) {
        return now + 10 * POLL_MS;
    }
    pool_report(drainer->pool, &(struct subject){ .queue = schedule->queue },
                "cannot queue a schedule's tick", &err);
    return now + POLL_MS;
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
            if (next_at[i] <= wall_ms()) {
                next_at[i] = serve(drainer, config, &config->schedules[i]);
            }
            wait_ms = min_i64(wait_ms, next_at[i] - wall_ms());
        }
        drainer->ticked = true;
        worker_pause(worker, wait_ms);
    }
    free(next_at);
}
