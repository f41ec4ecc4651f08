/* A claimed delivery and its result, whichever kind of destination it has. */

#ifndef DELIVER_DELIVERY_H
#define DELIVER_DELIVERY_H

#include "drainer/base/failure.h"
#include "drainer/deliver/agenda.h"

enum outcome {
    OUTCOME_NONE, /* not tried yet */
    OUTCOME_DONE,
    OUTCOME_FAILED,
    OUTCOME_CANCELLED,
    OUTCOME_RELEASED /* not to be tried; free for anyone again */
};

struct delivery {
    struct hw_str id;
    struct hw_str key;
    struct tries tries;
    bool chained; /* its end may start another job */

    enum outcome outcome;
    const char *note; /* a JSON object for the history, or NULL */
    struct failure failure;
    const struct error *reason; /* of the failure; fit for the log */
    bool recorded;              /* the failure is, once that commits */
};

struct deliveries {
    struct delivery **items;
    size_t count;
};

/* The columns of hookwell.describe(), which start the row. */
enum { DELIVERY_COLUMNS = 6 };

/* Copies one out of a result. Its outcome is set if it is not to be tried. */
void delivery_read(struct delivery *delivery, const PGresult *result, int row,
                   struct arena *arena);

/* Borrows the reason. The caller sets the note. */
void delivery_fail(struct delivery *delivery, const struct destination *to,
                   const char *cause, const struct error *reason);

/* The same, with a note, from what Postgres said. */
void delivery_fail_sql(struct delivery *delivery, const struct destination *to,
                       const struct error *why, struct arena *arena);

/*
 * Records the outcomes, given in the order that they came, in the caller's
 * transaction. `holder` is 0 for deliveries claimed by row lock.
 */
int deliveries_settle(struct db *db, const struct destination *to,
                      int64_t holder, struct deliveries all, struct error *err);

/* Once that has committed: logs the failures, and announces new jobs. */
void deliveries_report(struct drainer *drainer, const struct destination *to,
                       struct deliveries all);

/* A whole transaction failed. Logs that; `status` shows it, if it may last. */
void deliveries_stall(struct drainer *drainer, const struct destination *to,
                      const char *what, const struct error *why);

#endif
