/* Which of this drainer's destinations have work, and when. */

#ifndef DELIVER_AGENDA_H
#define DELIVER_AGENDA_H

#include "drainer/drain/drainer.h"

/* How often to look for work that another drainer stored and left. */
enum { AGENDA_IDLE_MS = 250 };

/* How often to look while others have all the work that is due. */
enum { AGENDA_BUSY_MS = 50 };

struct destination {
    const struct queue *queue;
    const char *name;
    const struct policy *policy;
    const struct endpoint *endpoint; /* NULL for apply */
};

enum kinds { KIND_APPLY = 1, KIND_ENDPOINT = 2, KIND_ANY = 3 };

struct errand {
    struct destination to;
    bool due;        /* work is due or in flight; it may have to wait */
    int64_t wait_ms; /* until more may start, at most AGENDA_IDLE_MS */
    bool gated;      /* must pass hookwell.admit(), even without a rate */
    bool down;
};

struct agenda {
    struct errand *errands;
    size_t count;
};

/* Leaves out what is paused, and queues whose rules are not this drainer's. */
int agenda_read(struct drainer *drainer, enum kinds kinds, struct arena *arena,
                struct agenda *agenda, struct error *err);

#endif
