#include "drainer/drain/prepare.h"

#include "drainer/db/sqlstate.h"
#include "drainer/schema/rules.h"
#include "drainer/schema/schema.h"
#include "drainer/stream/catalog.h"

enum progress { READY, POSTGRES_IS_OUT, REDIS_IS_OUT, MISTAKEN };

static enum progress blame_postgres(const struct error *err)
{
    return sqlstate_in(err, TRANSIENT_SQLSTATES " " SQLSTATE_TIMEOUT)
               ? POSTGRES_IS_OUT
               : MISTAKEN;
}

static enum progress try_once(struct drainer *drainer, struct redis *redis,
                              struct error *err)
{
    const struct config *config = drainer->config;
    struct db *db = pool_take(drainer->pool, err);
    enum progress progress = READY;

    if (db == NULL) {
        return blame_postgres(err);
    }
    /* First, so that the wrong database is left untouched. */
    if (catalog_bind(redis, pool_identity(drainer->pool), false, err) != 0) {
        progress = strcmp(err->code, CATALOG_WRONG_DATABASE) == 0
                       ? MISTAKEN
                       : REDIS_IS_OUT;
    } else if (schema_migrate(db, &config->default_queue.policy, err) != 0
               || rules_record(db, config, false, err) != 0) {
        progress = blame_postgres(err);
    }
    pool_give(drainer->pool, db);
    return progress;
}

int drainer_prepare(struct drainer *drainer, bool patient, struct error *err)
{
    const struct backoff pace = { 50, 1000 };
    struct redis *redis = catalog_client(drainer->config, err);
    enum progress progress = MISTAKEN;
    uint64_t heard = 0;
    int failures = 0;

    while (redis != NULL && !drainer->stopping) {
        progress = try_once(drainer, redis, err);
        if (progress == READY || progress == MISTAKEN || !patient) {
            break;
        }
        outage_begin(progress == REDIS_IS_OUT ? &drainer->redis_outage
                                              : &drainer->postgres_outage,
                     err);
        bell_wait(&drainer->stop, &heard, backoff_ms(pace, ++failures));
    }
    redis_free(redis);
    return progress == READY ? 0 : -1;
}
