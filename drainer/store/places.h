/*
 * Keeps the places of refused entries true. Whoever makes an entry a dead
 * letter, retries, acknowledges or deletes it changes only Redis, and this
 * brings Postgres into line.
 */

#ifndef STORE_PLACES_H
#define STORE_PLACES_H

#include "drainer/drain/drainer.h"
#include "drainer/redis/redis.h"

/* Goes through them all once. */
int places_sync(struct drainer *drainer, struct redis *redis,
                struct error *err);

void places_run(struct worker *worker);

#endif
