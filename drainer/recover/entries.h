/* A stream's entries as records. */

#ifndef RECOVER_ENTRIES_H
#define RECOVER_ENTRIES_H

#include "drainer/recover/record.h"
#include "drainer/stream/page.h"

/* Fills in the length and the last id. */
int entries_measure(struct redis *redis, struct extent *extent,
                    struct error *err);

int entries_walk(struct redis *redis, const struct extent *extent,
                 record_visitor *visit, void *owner, struct error *err);

#endif
