/* Whether anything is left to do, for --until-empty. */

#ifndef DRAIN_EMPTY_H
#define DRAIN_EMPTY_H

#include "drainer/drain/drainer.h"
#include "drainer/redis/redis.h"

/* From worst to best. */
enum load {
    LOAD_BUSY,
    LOAD_STUCK, /* what is left waits for something that is down; see *err */
    LOAD_EMPTY
};

/* Paused work does not count, nor do destinations that it leaves to others. */
enum load drainer_load(struct drainer *drainer, struct redis *redis,
                       struct error *err);

#endif
