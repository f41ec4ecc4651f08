/* What a consumer does to one queue's stream. The scripts say how. */

#ifndef STREAM_STREAM_H
#define STREAM_STREAM_H

#include "drainer/stream/page.h"

struct stream {
    struct redis *redis;
    const char *consumer;
    const char *queue;
    uint64_t epoch; /* of the connection that the entry ids in hand came by */
};

/* Starts a request for a script, which fails unless the epoch still holds. */
struct request stream_request(const struct stream *stream, const char *script);

/* What became of some entries. */
struct tally {
    int64_t stored;
    int64_t duplicates;
    int64_t conflicts;   /* duplicates with another body */
    int64_t unversioned; /* stored, with no readable version */
    int64_t lost;        /* deleted before they were stored */
    int64_t batch_ms;
    bool alone; /* it was one event that had been set aside */
};

/* Starts ack.lua's request. `ids` are in order, each followed by a space. */
struct request stream_ack(const struct stream *stream, struct hw_str ids,
                          const struct tally *tally);

/* An entry that Postgres did not store. */
struct refusal {
    const struct entry *entry;
    struct hw_str event_id;
    bool has_place;
    const struct error *error;
    struct failure failure;

    bool recorded;  /* not so if it is another drainer's, or was discarded */
    int64_t doubts; /* free doubtful failures since the last success */
};

/* Sets the last two members. */
int stream_fail(const struct stream *stream, struct refusal *refusal,
                struct error *err);

/* Makes these refused entries due, or all for a count of 0. Counts, or -1. */
int64_t stream_hurry(const struct stream *stream, const struct entry *entries,
                     size_t count, struct error *err);

/* These two are courtesies, so their failures are ignored. */
void stream_stall(const struct stream *stream, const struct error *why);
void stream_leave(const struct stream *stream);

/* Whether anything is unread, in flight or due; and if the store is down. */
int stream_peek(const struct stream *stream, bool *busy, bool *down,
                struct error *err);

#endif
