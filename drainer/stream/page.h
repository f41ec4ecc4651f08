/* A run of stream entries, as a reply holds them. */

#ifndef STREAM_PAGE_H
#define STREAM_PAGE_H

#include "common/entry.h"
#include "drainer/base/failure.h"
#include "drainer/redis/redis.h"

enum { ENTRY_ID_MAX = 48 }; /* two 64-bit numbers, a dash and a NUL */

struct entry {
    struct hw_str id;
    struct hw_str first_id; /* if it has been a dead letter */
    bool deleted;           /* while it was pending: only its id is left */
    struct hw_entry content;
    const redisReply *reply; /* all its fields */
    bool is_retry;
    struct tries tries;
    int64_t position; /* in the outbox, for a job that is not in Redis */
};

/* Borrows from the reply. */
struct page {
    struct entry *entries;
    size_t count;
    size_t sent;  /* more than count, if the reply went over its limit */
    size_t bytes; /* of all that were sent */
};

/* Reads a list of entries, as XRANGE gives. */
struct page page_read(const redisReply *list, struct arena *arena);

#define DEAD_SUFFIX ":dead"

/* A stream as far as it went when it was measured. */
struct extent {
    const char *queue;
    const char *suffix; /* "" or DEAD_SUFFIX */
    int64_t length;
    char last[ENTRY_ID_MAX]; /* or "+" */
};

typedef int page_visitor(void *owner, const struct page *page,
                         struct arena *arena, struct error *err);

/* Reads it without taking from it, in bounded memory, until a visit fails. */
int pages_walk(struct redis *redis, const struct extent *extent,
               page_visitor *visit, void *owner, struct error *err);

/* When an entry was added. Within a millisecond, later ones come later. */
int64_t entry_time_us(struct hw_str id);

/* The same, but from before it was ever a dead letter. */
int64_t entry_received_us(const struct entry *entry);

#endif
