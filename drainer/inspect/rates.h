/* How fast things move, from a survey and an earlier sample. No I/O. */

#ifndef INSPECT_RATES_H
#define INSPECT_RATES_H

#include "drainer/inspect/facts.h"

/* The few figures of a survey that a later one needs. */
json_t *rates_sample(const json_t *survey);

/*
 * Adds rates, and the times to catch up and until Redis is full, where they
 * can be known. With a NULL sample, uses the one that drainers left in Redis.
 */
void rates_add(json_t *survey, const json_t *sample);

#endif
