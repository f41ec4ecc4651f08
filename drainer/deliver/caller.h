/*
 * The thread that makes the calls of all endpoints. It never waits for
 * Postgres, so an outage there makes no call time out.
 */

#ifndef DELIVER_CALLER_H
#define DELIVER_CALLER_H

#include "drainer/deliver/calls.h"

/* One endpoint's calls. The caller's lock guards it. */
struct outlet {
    SLIST_ENTRY(outlet) link;
    struct calls queued;
    struct calls running;
    struct calls finished;
    int slots; /* how many may run */
};

struct caller {
    pthread_mutex_t lock;
    SLIST_HEAD(, outlet) outlets;
    bool stopping;

    struct bell *finished;
    pthread_t thread;
    CURLM *multi;
    CURL **spare_handles;
    size_t spare_count;
};

/* Rings the bell whenever calls have finished. */
int caller_start(struct caller *caller, struct bell *finished,
                 struct error *err);

/* Abandons the calls that still run: they finish as released. */
void caller_stop(struct caller *caller);

/* The outlet must outlive the caller. */
void caller_add(struct caller *caller, struct outlet *outlet);

/* Says that there are calls to start. */
void caller_wake(struct caller *caller);

/* Finishes the queued calls without making them. Needs the lock. */
void outlet_release(struct outlet *outlet);

#endif
