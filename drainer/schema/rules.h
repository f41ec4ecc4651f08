/* Recording a file's rules in Postgres, and reading those that are there. */

#ifndef SCHEMA_RULES_H
#define SCHEMA_RULES_H

#include "drainer/config/rules.h"
#include "drainer/db/db.h"

#define RULES_DIFFER_FIX                                                       \
    "give it the current file and send SIGHUP; or, to go back to this file, "  \
    "run hookwell rules apply -c FILE"

/* Fails unless the function exists, takes an event, and may be called. */
int rules_check_function(struct db *db, const struct queue *queue,
                         struct error *err);

/* For json_decref(); or NULL. */
json_t *rules_read(struct db *db, const struct policy *policy,
                   struct error *err);

/*
 * Records the file's rules if they were never recorded before, or if forced.
 * Logs what changed, or else how the file differs.
 */
int rules_record(struct db *db, const struct config *config, bool forced,
                 struct error *err);

#endif
