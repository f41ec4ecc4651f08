/* What is worth an alert, given what has been announced already. No I/O. */

#ifndef METRICS_NEWS_H
#define METRICS_NEWS_H

#include "drainer/inspect/facts.h"

struct situation {
    const json_t *findings; /* see diagnose() */
    bool is_complete;       /* whether what they lack is known to be over */
    const json_t *drainers; /* a survey's */
    int64_t now_ms;
    int64_t alert_after_ms;
};

/*
 * Appends a line of Slack's markup for each change, and brings `announced`,
 * an object that starts empty, up to date.
 */
void news_write(struct buffer *out, json_t *announced,
                const struct situation *now);

#endif
