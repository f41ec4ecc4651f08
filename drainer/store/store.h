/*
 * The Store stage, which turns entries into rows. Its threads differ only in
 * where they find entries; batch.c stores them all.
 */

#ifndef STORE_STORE_H
#define STORE_STORE_H

#include "drainer/drain/drainer.h"
#include "drainer/store/lane.h"

void reader_run(struct worker *worker);
void retries_run(struct worker *worker);
void outbox_run(struct worker *worker);

/* One thread's state. */
struct store {
    struct worker *worker;
    struct redis *redis;
    bool consumes; /* it is a consumer of the streams */
    char consumer[sizeof(((struct drainer *) NULL)->name) + 8];
    struct lanes lanes;
    struct arena arena; /* for one round */
    int64_t refresh_at;
    int64_t poll_ms;
    bool worked;    /* in this round */
    uint64_t heard; /* of its bell */
};

/* Runs rounds until the drainer stops. A round fails only for Redis. */
void store_run(struct worker *worker,
               int (*round)(struct store *store, struct error *err),
               bool consumes);

/* Gives these queues lanes, and reads the rules of those that are not open. */
void store_follow(struct store *store, struct strings names);

/* The same for the queues that Redis or the file names, at most so often. */
int store_refresh(struct store *store, int64_t every_ms, struct error *err);

#endif
