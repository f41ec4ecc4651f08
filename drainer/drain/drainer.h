/* A running drainer: what its threads share, and how they wait and stop. */

#ifndef DRAIN_DRAINER_H
#define DRAIN_DRAINER_H

#include <stdatomic.h>

#include "drainer/base/bell.h"
#include "drainer/db/pool.h"

struct drainer {
    /* SIGHUP replaces it. The old ones stay valid until the end. */
    const struct config *_Atomic config;
    char name[96];  /* HOST-PID-RANDOM */
    int64_t holder; /* the same, for leases */
    struct pool *pool;
    struct outage postgres_outage;
    struct outage redis_outage;
    struct bell apply_work;
    struct bell endpoint_work;
    struct bell retry_work;
    struct bell outbox_work;
    struct bell stop;
    atomic_bool stopping;
    atomic_bool ticked;         /* whether the schedules have been looked at */
    atomic_int retries_in_hand; /* of the store, which Redis shows as not due */

    struct worker *workers;
    size_t worker_count;
    atomic_bool aborted;
    struct error abort_reason;
};

/* One thread. */
struct worker {
    struct drainer *drainer;
    const char *job;
    int index; /* among those with this job */
    void (*run)(struct worker *worker);
    bool early; /* starts before Postgres and Redis are ready */
    pthread_t thread;
    _Atomic int64_t seen_ms; /* when it last came round; 0 before it starts */
};

int drainer_init(struct drainer *drainer, const struct config *config,
                 struct error *err);

/* Tells the threads that deliver to look for work. */
void drainer_announce(struct drainer *drainer);

/* Tells the threads to finish what is in hand. */
void drainer_stop(struct drainer *drainer);

/* The same, and the drainer will exit with this error. */
void drainer_abort(struct drainer *drainer, const struct error *why);

/* Whether to go round again. Also shows that the thread is not wedged. */
bool worker_runs(struct worker *worker);

/* Sleeps, unless the drainer is told to stop meanwhile. */
void worker_pause(struct worker *worker, int64_t ms);

#endif
