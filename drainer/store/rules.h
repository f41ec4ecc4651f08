/*
 * A queue's rules are the settings that all its drainers must share. They
 * are recorded in Postgres, and a drainer with others leaves the queue alone.
 */

#ifndef STORE_RULES_H
#define STORE_RULES_H

#include "drainer/db/pool.h"

#define APPLY "apply" /* the name of that destination */
#define LEFT_ALONE                                                             \
    "left alone: this drainer's rules differ from the recorded ones; give it " \
    "the current file, and restart it or send SIGHUP"

/* JSON that is the same text for the same rules; "{}" for none. */
const char *rules_text(const struct queue *queue, struct arena *arena);

/* Whether the recorded text is that of this queue's rules. */
bool rules_agree(const struct queue *queue, struct hw_str recorded);

static inline bool rules_have_destinations(const struct queue *queue)
{
    return queue->apply != NULL || queue->endpoint_count > 0;
}

/* Fails unless the function exists, takes an event, and may be called. */
int rules_check_function(struct db *db, const struct queue *queue,
                         struct error *err);

/* Records the rules of all the queues that the file names, atomically. */
int rules_record(struct db *db, const struct config *config, struct error *err);

enum gate { GATE_UNKNOWN, GATE_OPEN, GATE_PAUSED, GATE_RULES_DIFFER };

/* Whether a drainer with these settings may store each queue; or NULL. */
enum gate *rules_gates(struct pool *pool, const struct config *config,
                       struct strings names, struct arena *arena,
                       struct error *err);

#endif
