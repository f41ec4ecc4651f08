/* A worker that hands due events to the user's SQL functions. */

#ifndef DELIVER_APPLY_H
#define DELIVER_APPLY_H

#include "drainer/drain/drainer.h"

void apply_run(struct worker *worker);

#endif
