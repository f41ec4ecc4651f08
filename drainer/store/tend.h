/* A queue's upkeep in Redis: its group, takeovers and trimming. */

#ifndef STORE_TEND_H
#define STORE_TEND_H

#include "drainer/store/lane.h"

/* Runs stream/tend.lua for the lanes where it is due, and notes its answer. */
int lanes_tend(const struct lanes *lanes, struct error *err);

#endif
