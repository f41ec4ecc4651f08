/* Writes events to their table, in COPY's binary format. */

#ifndef STORE_COPY_H
#define STORE_COPY_H

#include "drainer/db/db.h"
#include "drainer/store/event.h"

/* The timeout holds for each statement from here on. */
int copy_begin(struct db *db, int64_t timeout_ms, struct error *err);

/* On failure, *suspect is the row that Postgres was at, or NULL. */
int copy_events(struct db *db, const char *queue, struct event *const *events,
                size_t count, const struct event **suspect, struct error *err);

#endif
