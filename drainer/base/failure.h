/*
 * What a failure costs an event. This decides for the store and for every
 * destination; the SQL and the Lua only record it.
 */

#ifndef BASE_FAILURE_H
#define BASE_FAILURE_H

#include "drainer/base/clock.h"
#include "drainer/base/log.h"

enum {
    /* So many free doubtful failures in a row slow tries to this rate. */
    DOUBTS_MAX = 500,
    SLOWED_TRIES_PER_SECOND = 25,

    /* Work that takes longer beside other events is tried again alone. */
    SHARED_TIMEOUT_MS = 500,
    /* A batch starts no more work after this, so that others get a turn. */
    BATCH_MS = 250,
    /* How often to ask for the right to try a queue that may hang again. */
    SUSPECT_POLL_MS = 10,
};

enum site { IN_STORE = 1, IN_APPLY = 2, IN_CALL = 4 };

enum failure_kind {
    FAILURE_INTERRUPTED, /* none yet: it is to be tried alone, at once */
    FAILURE_UNREACHABLE,
    FAILURE_POSTPONED,
    FAILURE_DOUBTFUL,
    FAILURE_REJECTED,
};

/* A cause is a SQLSTATE, an HTTP status, or one of these. */
#define CAUSE_UNSENT "unsent"
#define CAUSE_RETRY_AFTER "retry-after"
#define CAUSE_RESET "reset"
#define CAUSE_TIMEOUT "timeout"

/* What is known of an event when it is tried. */
struct tries {
    int64_t spent;         /* attempts */
    bool others_succeeded; /* there, since this one last failed */
    bool alone;            /* with the whole timeout to itself */
};

struct failure {
    enum failure_kind kind;
    int64_t attempt; /* the number of the one that it spends, or 0 */
    bool dead;
    bool alone; /* the next try must be */
    int64_t delay_ms;
};

/*
 * Whether it is a timeout, a wait for a lock, a deadlock or a lost connection.
 * A shared transaction may be what caused that, or what it would harm.
 */
bool failure_interrupts(const char *cause);

struct failure failure_judge(enum site site, const char *cause,
                             struct tries tries, int64_t attempts_max,
                             struct backoff backoff);

/* An outage fails every event alike, so free failures leave the id out. */
void failure_log(const struct failure *failure, struct subject subject,
                 const struct error *why);

/* In lower case; empty for an interruption. */
const char *failure_name(enum failure_kind kind);

#endif
