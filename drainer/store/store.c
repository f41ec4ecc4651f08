#include "drainer/store/store.h"

#include <stdio.h>

#include "drainer/base/number.h"
#include "drainer/stream/catalog.h"

/* Asks Postgres about the lanes that are not known to be open. */
static int read_rules(struct store *store, struct error *err)
{
    struct drainer *drainer = store->worker->drainer;
    struct lanes asked = { arena_calloc(&store->arena, store->lanes.count,
                                        sizeof(struct lane *)),
                           0 };
    struct array names = { 0 };
    PGresult *rows;

    for (size_t i = 0; i < store->lanes.count; i++) {
        if (store->lanes.items[i]->gate != GATE_OPEN) {
            asked.items[asked.count++] = store->lanes.items[i];
            array_add(&names, hw_cstr(store->lanes.items[i]->name));
        }
    }
    if (asked.count == 0) {
        return 0;
    }
    rows =
        pool_query(drainer->pool, &drainer->config->default_queue.policy, err,
                   "SELECT hookwell.store_rules(name), paused"
                   " FROM unnest($1::text[]) WITH ORDINALITY a (name, n)"
                   " LEFT JOIN hookwell.queues USING (name) ORDER BY n",
                   "a", &names);
    for (int i = 0; i < PQntuples(rows); i++) {
        lane_set_rules(asked.items[i], db_str(rows, i, 0), db_int(rows, i, 1),
                       store->consumes && store->worker->index == 0);
    }
    return db_done(rows);
}

void store_follow(struct store *store, struct strings names)
{
    struct drainer *drainer = store->worker->drainer;
    struct stream like = { .redis = store->redis, .consumer = store->consumer };
    struct error err;

    lanes_follow(&store->lanes, names, drainer->config, &like);
    if (read_rules(store, &err) != 0) {
        pool_report(drainer->pool, NULL, "cannot read the queues' rules", &err);
    }
}

int store_refresh(struct store *store, int64_t every_ms, struct error *err)
{
    struct drainer *drainer = store->worker->drainer;
    struct strings names;

    if (monotonic_ms() < store->refresh_at) {
        return 0;
    }
    store->refresh_at =
        monotonic_ms() + max_i64(every_ms, (int64_t) store->lanes.count);
    if (catalog_bind(store->redis, pool_identity(drainer->pool), false, err)
            != 0
        || catalog_queues(store->redis, drainer->config, &store->arena, &names,
                          err)
               != 0) {
        return -1;
    }
    store_follow(store, names);
    return 0;
}

/* A reply may have been lost with entries in it. Tending finds them. */
static void forget_redis(struct store *store)
{
    store->refresh_at = 0;
    for (size_t i = 0; i < store->lanes.count; i++) {
        store->lanes.items[i]->tend_at = 0;
    }
}

void store_run(struct worker *worker,
               int (*round)(struct store *store, struct error *err),
               bool consumes)
{
    const struct backoff pace = { 20, 1000 };
    struct drainer *drainer = worker->drainer;
    struct store store = { .worker = worker, .consumes = consumes };
    struct error err;
    int failures = 0;

    snprintf(store.consumer, sizeof(store.consumer), "%s-%d", drainer->name,
             worker->index);
    store.redis = catalog_client(drainer->config, &err);
    if (store.redis == NULL) {
        drainer_abort(drainer, &err);
        return;
    }
    while (worker_runs(worker)) {
        if (round(&store, &err) == 0) {
            failures = 0;
            if (consumes) {
                outage_end(&drainer->redis_outage);
            }
        } else if (strcmp(err.code, CATALOG_WRONG_DATABASE) == 0) {
            drainer_abort(drainer, &err);
        } else {
            /* Once is a failover, or a connection that had gone stale. */
            if (++failures > 1 && consumes) {
                outage_begin(&drainer->redis_outage, &err);
            }
            forget_redis(&store);
            worker_pause(worker, backoff_ms(pace, failures));
        }
        arena_free(&store.arena);
    }

    for (size_t i = 0; consumes && failures == 0 && i < store.lanes.count;
         i++) {
        store.lanes.items[i]->stream.epoch = redis_epoch(store.redis);
        stream_leave(&store.lanes.items[i]->stream);
    }
    lanes_free(&store.lanes);
    redis_free(store.redis);
}
