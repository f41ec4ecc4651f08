/* A worker that turns the ticks of schedules into jobs. */

#ifndef JOBS_SCHEDULES_H
#define JOBS_SCHEDULES_H

#include "drainer/drain/drainer.h"

void schedules_run(struct worker *worker);

#endif
