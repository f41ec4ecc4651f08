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

/* See hookwell.agenda(). The waits are at most AGENDA_IDLE_MS. */
struct errand {
    struct destination to;
    bool due;
    int64_t wait_ms;
    int64_t alone_ms;
    bool gated;
    bool down;
};

struct agenda {
    struct errand *errands;
    size_t count;
};

/* The functions, or else the endpoints, that the file describes as recorded. */
int agenda_read(struct drainer *drainer, bool of_apply, struct arena *arena,
                struct agenda *agenda, struct error *err);

#endif
