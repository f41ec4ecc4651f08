#include "drainer/metrics/heartbeat.h"

#include "common/version.h"
#include "drainer/base/number.h"
#include "drainer/db/sqlstate.h"
#include "drainer/inspect/survey.h"
#include "drainer/metrics/health.h"
#include "drainer/schema/schema.h"
#include "drainer/stream/catalog.h"

extern const char metrics_heartbeat_lua[];

/* With its file's rules, so that a reader can tell if they are current. */
static json_t *describe(struct drainer *drainer, int64_t started_ms)
{
    const struct config *config = drainer->config;
    json_t *said =
        json_pack("{sssisO*}", "version", HW_VERSION, "schema", SCHEMA_VERSION,
                  "rules", config->path != NULL ? config->rules : NULL);
    struct error err;
    int64_t since_ms = outage_since(&drainer->postgres_outage, &err);

    fact_set_int(said, "uptime_ms", monotonic_ms() - started_ms);
    fact_set_text(said, "wedged",
                  hw_cstr(health_wedged(drainer, monotonic_ms())));
    if (since_ms != 0) {
        err = sqlstate_discreet(&err);
        fact_set_int(said, "outage_ms", max_i64(wall_ms() - since_ms, 0));
        fact_set_time(said, "outage_since", since_ms);
        fact_set_text(said, "outage_error", hw_cstr(err.message));
    }
    return said;
}

static int beat(struct drainer *drainer, struct redis *redis,
                int64_t started_ms, struct error *err)
{
    struct request request = { 0 };
    struct arena arena = { 0 };
    json_t *said = describe(drainer, started_ms);

    request_script(&request, metrics_heartbeat_lua, 1);
    request_key(&request, redis, NULL, "drainers");
    request_str(&request, hw_cstr(drainer->name));
    request_str(&request, hw_cstr(facts_dump(said, &arena)));
    request_int(&request, HEARTBEAT_KEPT_MS);
    json_decref(said);
    arena_free(&arena);
    return reply_done(redis_call(redis, &request, err));
}

static void take_leave(const struct drainer *drainer, struct redis *redis)
{
    struct request request = { 0 };
    struct error ignored; /* it is forgotten in the end */

    request_words(&request, "HDEL");
    request_key(&request, redis, NULL, "drainers");
    request_str(&request, hw_cstr(drainer->name));
    reply_done(redis_call(redis, &request, &ignored));
}

void heartbeat_run(struct worker *worker)
{
    struct drainer *drainer = worker->drainer;
    int64_t started_ms = monotonic_ms();
    struct error err;
    struct redis *redis = catalog_client(drainer->config, &err);
    bool heard = false;

    if (redis == NULL) {
        drainer_abort(drainer, &err);
        return;
    }
    for (; worker_runs(worker); worker_pause(worker, HEARTBEAT_MS)) {
        heard = beat(drainer, redis, started_ms, &err) == 0;

        /* Any other failure is an outage, which the store reports. */
        if (!heard && strcmp(err.code, "ERR") == 0) {
            log_error(NULL, "cannot record the heartbeat", &err);
        }
    }
    if (heard) {
        take_leave(drainer, redis);
    }
    redis_free(redis);
}
