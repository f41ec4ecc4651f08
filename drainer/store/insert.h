/* Adds events to Postgres, with all that must commit along with them. */

#ifndef STORE_INSERT_H
#define STORE_INSERT_H

#include "drainer/db/db.h"
#include "drainer/store/event.h"

/* One transaction's worth. The caller begins it and commits it. */
struct insertion {
    struct db *db;
    const char *name; /* the queue's, which the default settings lack */
    const struct queue *queue;
    struct arena *arena;
    bool exclusive; /* keep other drainers out, as a keyed queue always does */
    bool pausable;  /* obeys a pause; not so for the next step of a job */

    /* After a refusal: the event that may be its cause, or NULL. */
    const struct event *suspect;
};

/* Queues the check of the rules. It comes before any other lock is taken. */
void insert_enter(const struct insertion *insertion);

/* Inserts those that are new, and sets each one's novelty. */
int insert_events(struct insertion *insertion, struct event *events,
                  size_t count, struct error *err);

/* Inserts the jobs that follow these, whose deliveries may have ended. */
int insert_next_steps(struct insertion *insertion, struct array *ids,
                      struct error *err);

#endif
