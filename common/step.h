/*
 * Work that can pause, so that a large body never holds up an nginx worker.
 * A resumable function takes a budget, roughly in bytes read, lowers it, and
 * returns HW_AGAIN when it is spent. Call it again with a new one. All its
 * memory is the pool's, so paused work may simply be abandoned.
 */

#ifndef HW_STEP_H
#define HW_STEP_H

#include <stddef.h>

/* A budget that takes a millisecond or so on the worst input. */
enum { HW_SLICE = 128 * 1024 };

enum hw_step { HW_DONE, HW_AGAIN, HW_NO_MEMORY };

/* Takes up to `wanted` out of the budget, and returns how much it got. */
static inline size_t hw_spend(size_t *budget, size_t wanted)
{
    size_t got = wanted < *budget ? wanted : *budget;

    *budget -= got;
    return got;
}

#endif
