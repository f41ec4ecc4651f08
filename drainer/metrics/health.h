/* Whether restarting a drainer would help. No I/O. */

#ifndef METRICS_HEALTH_H
#define METRICS_HEALTH_H

#include "drainer/drain/drainer.h"

/* The job of a thread that is later than any timeout explains, or NULL. */
const char *health_wedged(const struct drainer *drainer, int64_t now_ms);

#endif
