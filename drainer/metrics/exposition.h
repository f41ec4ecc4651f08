/* A survey, in Prometheus's text format. No I/O, and no event data. */

#ifndef METRICS_EXPOSITION_H
#define METRICS_EXPOSITION_H

#include "drainer/inspect/facts.h"

void exposition_write(struct buffer *out, const json_t *survey,
                      int64_t taken_ms);

#endif
