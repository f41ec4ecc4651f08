/* A drainer says in Redis that it runs. That never waits for Postgres. */

#ifndef METRICS_HEARTBEAT_H
#define METRICS_HEARTBEAT_H

#include "drainer/drain/drainer.h"

void heartbeat_run(struct worker *worker);

#endif
