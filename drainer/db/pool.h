/* A drainer's Postgres connections, lent out a transaction at a time. */

#ifndef DB_POOL_H
#define DB_POOL_H

#include "drainer/base/outage.h"
#include "drainer/db/db.h"

enum { DB_IDENTITY_MAX = 96 };

/* Connects, and names the database. One that is not UTF8 is refused. */
int db_identify(struct db *db, const struct policy *policy,
                char identity[DB_IDENTITY_MAX], struct error *err);

struct pool;

/* Opens connections as they are needed, up to config->connections. */
struct pool *pool_new(const struct config *config, struct outage *outage,
                      struct error *err);
void pool_free(struct pool *pool);

/* Waits its turn. Every connection leads to the database of the first. */
struct db *pool_take(struct pool *pool, struct error *err);
void pool_give(struct pool *pool, struct db *db);

/*
 * Whoever may keep a connection for a whole `timeout` reserves it first. All
 * but two can be reserved, so that quick work always goes on. Those who wait
 * come before those who do not.
 */
bool pool_reserve(struct pool *pool, bool wait);
void pool_unreserve(struct pool *pool);

/*
 * A queue whose last shared try was interrupted will likely keep its connection
 * as long again, so such tries go one at a time, in order of asking. This does
 * not wait: ask again within 100 ms. *since is the caller's, and starts at 0.
 */
bool pool_begin_suspect(struct pool *pool, int64_t *since);
void pool_end_suspect(struct pool *pool);

/* db_query(), on any connection. */
PGresult *pool_query(struct pool *pool, const struct policy *policy,
                     struct error *err, const char *sql, const char *types,
                     ...);

/* Valid once a connection has been taken. */
const char *pool_identity(const struct pool *pool);

/* Logs a failure, or adds it to the outage if Postgres is out of reach. */
void pool_report(struct pool *pool, const struct subject *subject,
                 const char *what, const struct error *err);

#endif
