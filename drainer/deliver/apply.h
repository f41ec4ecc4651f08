/* One transaction that hands due events to a queue's SQL function. */

#ifndef DELIVER_APPLY_H
#define DELIVER_APPLY_H

#include "drainer/deliver/agenda.h"

struct application {
    struct errand errand;
    int64_t began; /* monotonic */
    int64_t wanted;
    bool with_retries;
    bool alone;   /* take one that must run alone, with the whole timeout */
    bool suspect; /* the batch before was interrupted */

    bool interrupted; /* an event was set aside, to run alone */
    int64_t claimed;
    int64_t concluded; /* of those; the rest are left for the next */
};

/* A failure has been logged. */
int apply_batch(struct drainer *drainer, struct application *application);

#endif
