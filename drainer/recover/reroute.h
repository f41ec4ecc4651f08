/* Giving stored events deliveries, or a fresh start. Both add to *done. */

#ifndef RECOVER_REROUTE_H
#define RECOVER_REROUTE_H

#include "drainer/recover/record.h"

/*
 * Works out the events' keys and versions under the recorded rules, and routes
 * them to the target's destination, or to all if it names none.
 */
int reroute(struct servers *servers, struct target target,
            struct records events, int64_t *done, struct error *err);

/* Commits sql(queue, destination, ids), which returns how many it changed. */
int change_deliveries(struct servers *servers, const char *sql,
                      const char *queue, struct records run, int64_t *done,
                      struct error *err);

#endif
