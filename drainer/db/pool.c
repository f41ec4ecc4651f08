#include "drainer/db/pool.h"

#include <stdio.h>
#include <stdlib.h>

#include "drainer/db/sqlstate.h"

extern const char db_identity_sql[];

struct pool {
    const struct policy *policy;
    struct outage *outage;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    char identity[DB_IDENTITY_MAX];
    uint64_t tickets; /* first come, first served: a busy thread starves none */
    uint64_t served;
    size_t reservable;
    size_t reserving; /* threads that wait to */
    bool suspect_running;
    int64_t first_since; /* of the suspect that has waited longest */
    int64_t first_until; /* when that one has given up, unless it asks again */
    size_t idle_count;
    struct db *idle[];
};

int db_identify(struct db *db, const struct policy *policy,
                char identity[DB_IDENTITY_MAX], struct error *err)
{
    PGresult *result;
    int rc = 0;

    if (db_connect(db, err) != 0
        || (result = db_query(db, policy, err, db_identity_sql, "")) == NULL) {
        return -1;
    }
    snprintf(identity, DB_IDENTITY_MAX, "%s", db_text(result, 0, 0));
    if (!hw_str_is(db_str(result, 0, 1), "UTF8")) {
        error_set(err, "the database's encoding is %s, and events need UTF8",
                  db_text(result, 0, 1));
        rc = error_hint(err, "use a database made with CREATE DATABASE name "
                             "ENCODING 'UTF8' TEMPLATE template0");
    }
    PQclear(result);
    return rc;
}

struct pool *pool_new(const struct config *config, struct outage *outage,
                      struct error *err)
{
    size_t size = (size_t) config->connections;
    struct pool *pool = xcalloc(1, sizeof(*pool) + size * sizeof(struct db *));

    pool->policy = &config->default_queue.policy;
    pool->outage = outage;
    pool->reservable = size > 2 ? size - 2 : 1;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->changed, NULL);
    while (pool->idle_count < size) {
        struct db *db = db_new(config->database, err);

        if (db == NULL) {
            pool_free(pool);
            return NULL;
        }
        pool->idle[pool->idle_count++] = db;
    }
    return pool;
}

void pool_free(struct pool *pool)
{
    while (pool != NULL && pool->idle_count > 0) {
        db_free(pool->idle[--pool->idle_count]);
    }
    free(pool);
}

static int reconnect(struct pool *pool, struct db *db, struct error *err)
{
    char identity[DB_IDENTITY_MAX];
    int rc = 0;

    if (db_identify(db, pool->policy, identity, err) != 0) {
        return -1;
    }
    pthread_mutex_lock(&pool->lock);
    if (pool->identity[0] == '\0') {
        memcpy(pool->identity, identity, sizeof(identity));
    } else if (strcmp(pool->identity, identity) != 0) {
        error_set(err, "the URL now leads to another database, %s", identity);
        strcpy(err->code, DB_UNREACHABLE);
        rc = error_hint(err, "if it has moved, run hookwell migrate --adopt "
                             "and restart the drainers");
    }
    pthread_mutex_unlock(&pool->lock);
    return rc;
}

struct db *pool_take(struct pool *pool, struct error *err)
{
    struct db *db;
    uint64_t ticket;

    pthread_mutex_lock(&pool->lock);
    ticket = pool->tickets++;
    while (ticket != pool->served || pool->idle_count == 0) {
        pthread_cond_wait(&pool->changed, &pool->lock);
    }
    pool->served++;
    db = pool->idle[--pool->idle_count];
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);

    if (!db_is_connected(db) && reconnect(pool, db, err) != 0) {
        db_disconnect(db);
        pool_give(pool, db);
        return NULL;
    }
    return db;
}

void pool_give(struct pool *pool, struct db *db)
{
    if (db_is_connected(db)) {
        outage_end(pool->outage);
    }
    pthread_mutex_lock(&pool->lock);
    pool->idle[pool->idle_count++] = db;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

bool pool_reserve(struct pool *pool, bool wait)
{
    bool reserved;

    pthread_mutex_lock(&pool->lock);
    pool->reserving++;
    while (wait && pool->reservable == 0) {
        pthread_cond_wait(&pool->changed, &pool->lock);
    }
    reserved = wait || pool->reservable >= pool->reserving;
    pool->reserving--;
    pool->reservable -= reserved;
    pthread_mutex_unlock(&pool->lock);
    return reserved;
}

void pool_unreserve(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->reservable++;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

bool pool_begin_suspect(struct pool *pool, int64_t *since)
{
    int64_t now = monotonic_ms();
    bool begins = false;

    *since = *since != 0 ? *since : now;
    pthread_mutex_lock(&pool->lock);
    if (now > pool->first_until || *since <= pool->first_since) {
        begins = !pool->suspect_running;
        pool->suspect_running = true;
        pool->first_since = *since;
        pool->first_until = begins ? 0 : now + 100;
    }
    pthread_mutex_unlock(&pool->lock);
    *since = begins ? 0 : *since;
    return begins;
}

void pool_end_suspect(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->suspect_running = false;
    pthread_mutex_unlock(&pool->lock);
}

PGresult *pool_query(struct pool *pool, const struct policy *policy,
                     struct error *err, const char *sql, const char *types, ...)
{
    struct db *db = pool_take(pool, err);
    PGresult *result = NULL;
    va_list args;

    va_start(args, types);
    if (db != NULL) {
        result = db_query_list(db, policy, err, sql, types, &args);
        pool_give(pool, db);
    } else {
        db_discard(types, &args);
    }
    va_end(args);
    return result;
}

const char *pool_identity(const struct pool *pool)
{
    return pool->identity;
}

void pool_report(struct pool *pool, const struct subject *subject,
                 const char *what, const struct error *err)
{
    struct error discreet = sqlstate_discreet(err);

    if (sqlstate_in(err, DB_UNREACHABLE)) {
        outage_begin(pool->outage, err);
    } else {
        log_error(subject, what, &discreet);
    }
}
