/* What one store worker knows of one queue. It talks to neither server. */

#ifndef STORE_LANE_H
#define STORE_LANE_H

#include <inttypes.h>

#include "drainer/base/isolate.h"
#include "drainer/config/rules.h"
#include "drainer/stream/stream.h"

#define LOST_ENTRIES                                                           \
    "loss: %" PRId64 " pending entries were deleted from Redis by something "  \
    "else, and are lost unless they had been stored"

/* Of a batch. A larger entry goes alone. */
enum { BATCH_BYTES_MAX = 4 * 1024 * 1024 };

/* Times are monotonic. */
struct lane {
    const struct policy *policy;
    struct stream stream;
    struct store_rules rules; /* valid while the gate is open */
    struct arena arena;       /* holds them */
    struct isolation isolation;
    int64_t born; /* when its group was made, by Redis's clock; 0 if unknown */
    size_t entry_bytes; /* a recent average */
    int64_t last_ms;    /* how long the last success took, in any drainer */
    int64_t tend_at;
    int64_t rest_until;
    int64_t asked_at;   /* for pool_begin_suspect() */
    int64_t blocked_at; /* since when the blocker has been the same */
    enum { GATE_UNKNOWN, GATE_OPEN, GATE_PAUSED } gate;
    int failures;   /* batches in a row that could not reach the table */
    bool listed;    /* in Redis's set of queues, or in the file */
    bool empty;     /* when last tended */
    bool unread;    /* more entries are known to wait */
    bool holding;   /* entries are pending for this consumer, and not in hand */
    bool took_over; /* another's entries, and has finished none of them yet */
    bool suspect;   /* its last try was interrupted */
    bool slowed;    /* by a long run of doubtful failures */
    char name[HW_QUEUE_NAME_MAX + 1];
    char cursor[ENTRY_ID_MAX];      /* XAUTOCLAIM's */
    char blocker[2 * ENTRY_ID_MAX]; /* what a keyed batch last waited for */
};

/* The lanes that a worker follows, sorted by name. */
struct lanes {
    struct lane **items;
    size_t count;
};

/* Adds lanes for new names, and drops those that are unlisted and empty. */
void lanes_follow(struct lanes *lanes, struct strings names,
                  const struct config *config, const struct stream *like);
void lanes_free(struct lanes *lanes);

bool lane_is_ready(const struct lane *lane, int64_t now);

/* Notes how large entries are. One small one is not trusted at once. */
void lane_expect(struct lane *lane, size_t entry_bytes);

/* How many entries to ask for. */
int64_t lane_batch_size(const struct lane *lane);

/*
 * How long so many bytes of events may take to insert. Beyond that, one of them
 * is taken to hang, unless the table has lately been as slow.
 */
int64_t lane_timeout_ms(const struct lane *lane, size_t bytes);

/* After a failure: leaves the queue alone, for longer each time. */
void lane_rest(struct lane *lane);

/* Takes what Postgres has recorded, and may log a pause or its end. */
void lane_set_rules(struct lane *lane, struct hw_str rules, bool paused,
                    bool announce);

#endif
