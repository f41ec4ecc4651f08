/* A command's way to Redis and Postgres. Either may be out of reach. */

#ifndef INSPECT_SERVERS_H
#define INSPECT_SERVERS_H

#include "drainer/db/pool.h"
#include "drainer/redis/redis.h"

struct servers {
    struct config *config;
    struct policy policy; /* for transactions */
    struct redis *redis;
    struct db *db;
    char identity[DB_IDENTITY_MAX]; /* of the database, once connected */
    struct arena arena;             /* for the command */
};

/* Takes over the settings, and connects to nothing. Fails if they are NULL. */
int servers_open(struct servers *servers, struct config *config);
void servers_close(struct servers *servers);

struct redis *servers_redis(struct servers *servers, struct error *err);
struct db *servers_db(struct servers *servers, struct error *err);

/* Fails if Redis drains into another database. One that is down passes. */
int servers_check_pair(struct servers *servers, struct error *err);

/* Starts a transaction that waits for its locks, unlike a drainer's. */
struct db *servers_begin(struct servers *servers, struct error *err);

/* db_query(). Arrays are consumed only if it could connect. */
PGresult *servers_query(struct servers *servers, struct error *err,
                        const char *sql, const char *types, ...);

/* Rewords the error that comes of a database without the schema. */
void explain_missing_schema(struct error *err);

/* QUEUE, or QUEUE/DESTINATION. */
struct target {
    const char *queue;
    const char *destination; /* may be NULL */
};

int target_parse(struct target *target, const char *text, struct arena *arena,
                 struct error *err);

/* Fails, naming the likeliest, if neither server knows the queue. */
int target_check_queue(struct servers *servers, const struct target *target,
                       struct error *err);

/* The same, unless the recorded rules have the destination. */
int target_check_destination(struct servers *servers,
                             const struct target *target, struct error *err);

/* Whichever of those two fits the target. */
int target_check(struct servers *servers, const struct target *target,
                 struct error *err);

#endif
