/* Adds events to Postgres, with all that must commit along with them. */

#ifndef STORE_INSERT_H
#define STORE_INSERT_H

#include "drainer/db/db.h"
#include "drainer/store/event.h"

/* One transaction's worth. */
struct insertion {
    struct db *db;
    const char *queue;
    const struct policy *policy;
    const struct store_rules *rules;
    struct arena *arena;
    int64_t timeout_ms; /* for writing the rows */
    int64_t slack_ms;   /* for a retry, beyond twice what its dry run took */
    bool retry;
    bool exclusive; /* keep other drainers out, as a keyed queue always does */

    bool queued_jobs; /* it may have put a catch in the outbox */

    /* After a failure: whether an event may have caused it, and which. */
    bool blamed;
    const struct event *suspect; /* may be NULL, or wrong */
};

/* Commits those that are new, and sets each one's novelty. */
int insert_events(struct insertion *insertion, struct event *events,
                  size_t count, struct error *err);

/* Whether later events must wait for this one, while Postgres refuses it. */
bool insert_needs_place(const struct store_rules *rules,
                        const struct event *event);

/*
 * Queues a transaction for a refused event, for the caller to commit; or
 * returns false if it needs none. That keeps its place, takes it out of the
 * outbox, and queues the catch of a job that dies.
 */
bool insert_set_aside(struct insertion *insertion, const struct event *event,
                      bool dies);

#endif
