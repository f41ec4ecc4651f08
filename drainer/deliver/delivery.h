/* A claimed delivery and its result, whichever kind of destination it has. */

#ifndef DELIVER_DELIVERY_H
#define DELIVER_DELIVERY_H

#include "drainer/deliver/agenda.h"

enum outcome {
    OUTCOME_NONE, /* not tried yet */
    OUTCOME_DONE,
    OUTCOME_FAILED,    /* spends an attempt, unless the destination is down */
    OUTCOME_POSTPONED, /* failed, and spends none */
    OUTCOME_ALONE,     /* failed, perhaps for sharing a transaction */
    OUTCOME_CANCELLED,
    OUTCOME_MISSING, /* its event is not in the table */
    OUTCOME_RELEASED /* not tried; free for anyone again */
};

struct delivery {
    struct hw_str id;
    struct hw_str key;
    int attempts;
    bool chained; /* its end may start another job */
    bool alone;   /* it shares no transaction */

    enum outcome outcome;
    int64_t delay_ms;
    const char *note;           /* a JSON object for the history, or NULL */
    const struct error *reason; /* of a failure; fit for the log */

    enum { FATE_UNKNOWN, FATE_WAITS, FATE_DOWN, FATE_DEAD } fate;
};

struct deliveries {
    struct delivery **items;
    size_t count;
};

/* The columns of a hookwell.claimed, which start the row. */
enum { DELIVERY_COLUMNS = 6 };

/* Copies one out of a result. Its outcome is set if it is not to be tried. */
void delivery_read(struct delivery *delivery, const PGresult *result, int row,
                   struct arena *arena);

/* Sets a failure's outcome, delay and note from what Postgres said. */
void delivery_fail(struct delivery *delivery, const struct destination *to,
                   enum outcome outcome, const struct error *why,
                   struct arena *arena);

/*
 * Postgres refuses the job that follows this delivery. That fails the
 * delivery; or if it had failed already, its catch is given up.
 */
void delivery_blame(struct delivery *delivery, const struct destination *to,
                    const struct error *why, struct arena *arena);

/*
 * Records the outcomes, and inserts the jobs that follow from them, in the
 * caller's transaction. `holder` is 0 for deliveries claimed by row lock.
 */
int deliveries_settle(struct db *db, const struct destination *to,
                      int64_t holder, struct deliveries all,
                      struct arena *arena, struct error *err);

/* Once that has committed: logs the failures, and announces new jobs. */
void deliveries_report(struct drainer *drainer, const struct destination *to,
                       struct deliveries all);

#endif
