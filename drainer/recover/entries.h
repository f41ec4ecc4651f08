/* Walking a stream without taking from it, in bounded memory. */

#ifndef RECOVER_ENTRIES_H
#define RECOVER_ENTRIES_H

#include "drainer/recover/record.h"
#include "drainer/stream/page.h"

#define DEAD_SUFFIX ":dead"

/* A stream as far as it went when it was measured. */
struct extent {
    const char *queue;
    const char *suffix; /* "" or DEAD_SUFFIX */
    int64_t length;
    char last[ENTRY_ID_MAX];
};

/* Fills in the length and the last id. */
int entries_measure(struct redis *redis, struct extent *extent,
                    struct error *err);

int entries_walk(struct redis *redis, const struct extent *extent,
                 record_visitor *visit, void *owner, struct error *err);

#endif
