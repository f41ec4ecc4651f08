/* What a consumer does to one queue's stream. The scripts say how. */

#ifndef STREAM_STREAM_H
#define STREAM_STREAM_H

#include "drainer/config/config.h"
#include "drainer/stream/page.h"

struct stream {
    struct redis *redis;
    const char *consumer;
    const char *queue;
    uint64_t epoch; /* of the connection that the entry ids in hand came by */
    int64_t recoveries; /* outages of the store that had ended, when tended */
};

/* What became of some entries. */
struct tally {
    int64_t stored;
    int64_t duplicates;
    int64_t conflicts;   /* duplicates with another body */
    int64_t unversioned; /* stored, with no readable version */
    int64_t lost;        /* deleted before they were stored */
    int64_t batch_ms;
};

/* `ids` are in order, each followed by a space. */
int stream_ack(const struct stream *stream, struct hw_str ids,
               const struct tally *tally, struct error *err);

struct refusal {
    const struct entry *entry;
    struct hw_str event_id;
    struct error error; /* without a code, no retry can help */
    enum { REFUSAL_WAITING, REFUSAL_DEAD, REFUSAL_TAKEN } fate;
};

/*
 * Counts a failure against each entry and sets its fate. `others_stored`
 * shows that the store works. *down says whether it now counts as down.
 */
int stream_fail(const struct stream *stream, const struct policy *policy,
                struct refusal *refusals, size_t count, bool others_stored,
                bool *down, struct error *err);

enum turn { TURN_NOW, TURN_LATER, TURN_READ_AGAIN };

/* Whether a keyed page may be stored. TURN_LATER sets the blocker's id. */
int stream_turn(const struct stream *stream, const struct page *page, bool take,
                enum turn *turn, char blocker[ENTRY_ID_MAX], struct error *err);

/* These two are courtesies, so their failures are ignored. */
void stream_stall(const struct stream *stream, const struct error *why);
void stream_leave(const struct stream *stream);

/* Whether anything is unread, in flight or due. *why says why it is stuck. */
int stream_peek(const struct stream *stream, bool *busy, struct error *why,
                struct error *err);

#endif
