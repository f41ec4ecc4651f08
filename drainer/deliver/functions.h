/*
 * Shares the threads that run apply among the queues' functions, so that one
 * that is slow or blocked always leaves a thread for the others.
 */

#ifndef DELIVER_FUNCTIONS_H
#define DELIVER_FUNCTIONS_H

#include "drainer/drain/drainer.h"

/* How many threads there are. One function may have all but one. */
int64_t functions_threads(int64_t connections);

void functions_run(struct worker *worker);

#endif
