/* One page of entries, from being read to being acknowledged. */

#ifndef STORE_BATCH_H
#define STORE_BATCH_H

#include "drainer/drain/drainer.h"
#include "drainer/store/lane.h"

/*
 * Stores a page's entries in order, and sets aside each that Postgres refuses.
 * It stops after a moment, or if the table cannot be reached; the page is then
 * left with those still to do, and the lane says when. Fails only for Redis.
 */
int batch_store(struct worker *worker, struct lane *lane, struct page *page,
                struct arena *arena, struct error *err);

#endif
