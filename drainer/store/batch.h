/* One page of entries, from being read to being acknowledged. */

#ifndef STORE_BATCH_H
#define STORE_BATCH_H

#include "drainer/drain/drainer.h"
#include "drainer/store/lane.h"

/*
 * Stores a page that is pending for the lane's consumer. What is not stored
 * stays pending, and the lane says when to try again. Fails only for Redis.
 */
int batch_store(struct worker *worker, struct lane *lane,
                const struct page *page, struct arena *arena,
                struct error *err);

#endif
