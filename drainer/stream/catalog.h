/* What Redis knows beyond any one queue. */

#ifndef STREAM_CATALOG_H
#define STREAM_CATALOG_H

#include "drainer/config/config.h"
#include "drainer/redis/redis.h"

#define CATALOG_WRONG_DATABASE "WRONGDB"

/* A client for the configured Redis. */
struct redis *catalog_client(const struct config *config, struct error *err);

/* The queues that Redis or the file names, sorted, each once. */
int catalog_queues(struct redis *redis, const struct config *config,
                   struct arena *arena, struct strings *names,
                   struct error *err);

/* Has the drainers follow a queue. */
int catalog_enlist(struct redis *redis, const char *queue, struct error *err);

/*
 * Ties Redis to the database with this identity. Unless it is to be adopted,
 * one that drains into another fails, with the code CATALOG_WRONG_DATABASE.
 */
int catalog_bind(struct redis *redis, const char *identity, bool adopt,
                 struct error *err);

/* The database that Redis is tied to; NULL if none, or if it cannot say. */
const char *catalog_database(struct redis *redis, struct arena *arena);

#endif
