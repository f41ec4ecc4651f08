/* Surveys now and then: for the rates in status, for /metrics, and to alert. */

#ifndef METRICS_MONITOR_H
#define METRICS_MONITOR_H

#include "drainer/drain/drainer.h"

void monitor_run(struct worker *worker);

#endif
