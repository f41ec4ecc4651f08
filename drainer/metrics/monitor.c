#include "drainer/metrics/monitor.h"

#include "drainer/base/number.h"
#include "drainer/inspect/diagnose.h"
#include "drainer/inspect/rates.h"
#include "drainer/inspect/survey.h"
#include "drainer/metrics/alerts.h"
#include "drainer/metrics/exposition.h"
#include "drainer/metrics/listener.h"
#include "drainer/stream/catalog.h"

enum {
    REST_MS_MIN = 1000,
    REST_MS_UNWATCHED = 2500,
    REST_MS_MAX = 10000,
    REST_PER_WORK = 50, /* so that watching costs a fiftieth of the time */
};

extern const char metrics_sample_lua[];

struct monitor {
    struct drainer *drainer;
    struct redis *redis;
    struct listener *listener;
    struct alerts alerts;
};

static json_t *take_survey(struct monitor *monitor, int64_t count_max)
{
    struct drainer *drainer = monitor->drainer;
    json_t *survey = survey_new();
    struct error err;
    struct db *db;

    survey_redis(survey, monitor->redis, drainer->config);
    if ((db = pool_take(drainer->pool, &err)) != NULL) {
        survey_postgres(survey, db, pool_identity(drainer->pool), count_max);
        pool_give(drainer->pool, db);
    } else {
        survey_failed(survey, "postgres", &err);
    }
    return survey;
}

static void leave_sample(struct redis *redis, const json_t *survey)
{
    json_t *sample = rates_sample(survey);
    struct request request = { 0 };
    struct arena arena = { 0 };
    struct error ignored; /* status then shows no rates */

    request_script(&request, metrics_sample_lua, 1);
    request_key(&request, redis, NULL, "samples");
    request_str(&request, hw_cstr(facts_dump(sample, &arena)));
    request_int(&request, fact_int(sample, "at_ms"));
    reply_done(redis_call(redis, &request, &ignored));
    arena_free(&arena);
    json_decref(sample);
}

/* Returns how long to rest. */
static int64_t look(struct monitor *monitor)
{
    bool alerting = monitor->drainer->config->alert_url != NULL;
    bool watched = alerting || monitor->listener != NULL;
    struct buffer metrics = { 0 };
    int64_t began;
    int64_t took;
    json_t *survey;

    if (alerting) {
        alerts_read(&monitor->alerts);
    }
    began = monotonic_ms();
    survey = take_survey(monitor, watched ? SURVEY_COUNT_MAX : 0);
    took = monotonic_ms() - began;
    if (monitor->listener != NULL) {
        exposition_write(&metrics, survey, wall_ms());
        listener_publish(monitor->listener, metrics);
    }
    if (survey_has(survey, "redis")) {
        leave_sample(monitor->redis, survey);
    }
    if (alerting) {
        diagnose(survey);
        alerts_send(&monitor->alerts, survey);
    }
    json_decref(survey);
    return min_i64(max_i64(REST_PER_WORK * took,
                           watched ? REST_MS_MIN : REST_MS_UNWATCHED),
                   REST_MS_MAX);
}

void monitor_run(struct worker *worker)
{
    struct drainer *drainer = worker->drainer;
    const char *address = drainer->config->listen;
    struct monitor monitor = { .drainer = drainer };
    struct error err;

    monitor.redis = catalog_client(drainer->config, &err);
    if (monitor.redis == NULL
        || (address != NULL
            && !(monitor.listener = listener_start(drainer, address, &err)))) {
        drainer_abort(drainer, &err);
    }
    monitor.alerts =
        (struct alerts){ .drainer = drainer, .redis = monitor.redis };

    /* A drainer that has just begun may still be making the schema. */
    worker_pause(worker, REST_MS_MIN / 2);
    while (worker_runs(worker)) {
        worker_pause(worker, look(&monitor));
    }
    alerts_free(&monitor.alerts);
    listener_stop(monitor.listener);
    redis_free(monitor.redis);
}
