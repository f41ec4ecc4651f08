/* Upkeep in Postgres: ending silent drainers' transactions, and `keep`. */

#ifndef DRAIN_CHORES_H
#define DRAIN_CHORES_H

#include "drainer/drain/drainer.h"

void reaper_run(struct worker *worker);
void pruner_run(struct worker *worker);

#endif
