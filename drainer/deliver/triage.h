/*
 * A batch for apply: which of its deliveries to try next, who is charged for a
 * failure, and how large the next batch should be. No I/O.
 */

#ifndef DELIVER_TRIAGE_H
#define DELIVER_TRIAGE_H

#include "drainer/deliver/delivery.h"

enum {
    /* Short transactions hold few keys back, and share work among drainers. */
    APPLY_BATCH_MS = 250,
    /* An event that takes longer beside others is tried again alone. */
    APPLY_SHARED_TIMEOUT_MS = 1000,
    APPLY_FIRST_BATCH_SIZE = 8,
};

/* What a worker has learnt about one function. */
struct pace {
    const struct queue *queue;
    int64_t batch_size;
    int64_t rest_until;
    int failures;  /* of whole transactions, in a row */
    int slow_runs; /* timeouts since the last quick success */
};

struct triage {
    const struct destination *to;
    struct arena *arena;
    struct deliveries claimed; /* in one array, each key's in order */
    size_t end;                /* those from here on wait for another batch */
    size_t done;
    bool patient; /* whether a lone event may take the whole timeout */
    bool cut_short;
    bool timed_out;
};

/* The deliveries that may run now, given the failures so far. */
struct deliveries triage_runnable(const struct triage *batch);

int64_t triage_timeout_ms(const struct triage *batch);

/* The function took the first `ran` of these. */
void triage_succeeded(struct triage *batch, struct deliveries some, size_t ran);

/* Trying these failed, after `ran` calls or, if that is -1, at no known one. */
void triage_failed(struct triage *batch, struct deliveries some, int64_t ran,
                   const struct error *why);

/* The deliveries whose outcomes are to be recorded. */
struct deliveries triage_concluded(const struct triage *batch);

/* Sizes the next batch from one that has committed. */
void triage_adapt(const struct triage *batch, int64_t took_ms,
                  struct pace *pace);

#endif
