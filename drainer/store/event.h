/* From a stream entry to the row that it becomes. No I/O. */

#ifndef STORE_EVENT_H
#define STORE_EVENT_H

#include "common/entry.h"
#include "drainer/config/rules.h"

enum novelty { EVENT_NEW, EVENT_DUPLICATE, EVENT_CONFLICT };

/* All but the body is text that Postgres takes. Any but the id may be NULL. */
struct event {
    struct hw_str id;
    struct hw_str type;
    struct hw_str key;
    struct hw_str headers;
    struct hw_str body;
    struct hw_str payload;
    struct hw_str version; /* a number; only with a key */
    int rank;
    int64_t received_us;
    int64_t position; /* in the outbox, or 0 */

    bool is_job;
    struct hw_str job_batch;
    int64_t due_ms;       /* 0 for at once */
    struct hw_str sequel; /* the `job` field, if it names other jobs */
    bool cancels;
    bool unordered; /* a catch: the dead job may be holding its key */

    /* Set by each attempt to insert it. */
    enum novelty novelty;
    int64_t seq;
    bool stale;
};

/*
 * Borrows from the entry. `origin` helps to name an entry without an id.
 * Fails for one that can never be a row, whose id is set all the same.
 */
int event_read(struct event *event, const struct hw_entry *entry,
               struct hw_str origin, const struct store_rules *rules,
               struct arena *arena, struct error *err);

#endif
