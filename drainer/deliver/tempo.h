/* When to ask Postgres for an endpoint's calls, and for how many. No I/O. */

#ifndef DELIVER_TEMPO_H
#define DELIVER_TEMPO_H

#include "drainer/config/config.h"

/* How one endpoint's calls stand. Times are monotonic. */
struct standing {
    int queued;
    int running;
    int finished;
    int64_t dealt_at; /* when the last transaction began */
    int64_t ready_at; /* when more deliveries are due, or INT64_MAX */
};

/* When to settle, renew and lease next, or INT64_MAX. */
int64_t tempo_next_deal(const struct standing *calls,
                        const struct policy *policy);

/* How many to lease beyond the concurrency, after so many quick successes. */
int64_t tempo_spare(int64_t quick, const struct policy *policy);

/* Whether a call that took this long counts as quick. */
bool tempo_is_quick(int64_t took_ms);

/* The last moment at which a call that arrives now may start. */
int64_t tempo_start_by(int64_t dealt_at, int64_t now,
                       const struct policy *policy);

#endif
