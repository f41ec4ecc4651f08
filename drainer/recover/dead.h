/* A queue's dead letters and dead deliveries, alike. */

#ifndef RECOVER_DEAD_H
#define RECOVER_DEAD_H

#include "drainer/recover/entries.h"

/*
 * What was dead when it was opened. What dies later is left out, so that a
 * retry ends, and a drop takes no more than was agreed to.
 */
struct graveyard {
    struct servers *servers;
    struct filter *filter;
    struct extent letters;
    const char *until; /* by Postgres's clock */
    int64_t size;
    bool has_redis;
    bool has_postgres;
    struct error gap; /* why it lacks one of them */
};

/* Fails if neither server answers, or they are not a pair. */
int dead_open(struct graveyard *yard, struct servers *servers,
              struct filter *filter, struct error *err);

static inline bool dead_is_whole(const struct graveyard *yard)
{
    return yard->has_redis && yard->has_postgres;
}

/* Visits what the filter takes. `what`, if not NULL, labels a progress bar. */
int dead_walk(struct graveyard *yard, const char *what, record_visitor *visit,
              void *owner, struct error *err);

/* Visits the same records again, with their headers and bodies. */
int dead_with_contents(struct graveyard *yard, struct records page,
                       record_visitor *visit, void *owner, struct error *err);

/* Each adds to *done as it commits, so that the count outlives a failure. */
int dead_retry(struct graveyard *yard, struct records page, int64_t *done,
               struct error *err);
int dead_drop(struct graveyard *yard, struct records page, int64_t *done,
              struct error *err);

/* Whether a retry has somewhere to send it. */
bool dead_can_retry(const struct record *record);

#endif
