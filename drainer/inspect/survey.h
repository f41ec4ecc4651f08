/*
 * How everything stands, as one JSON object: "redis", "postgres", and lists
 * of "drainers", "queues" and "destinations". docs/commands.md describes it.
 */

#ifndef INSPECT_SURVEY_H
#define INSPECT_SURVEY_H

#include "drainer/inspect/facts.h"

enum {
    SURVEY_COUNT_MAX = 10000, /* of each kind of delivery to a destination */
    SURVEY_TIMEOUT_MS = 3000,
    HEARTBEAT_MS = 1000,
    HEARTBEAT_MISSED_MS = 5000,
    HEARTBEAT_KEPT_MS = 300000,
};

/* For transactions that only look, and must not hang. */
extern const struct policy survey_policy;

json_t *survey_new(void);

/* Each of these records its own failure in the survey. Redis comes first. */
void survey_redis(json_t *survey, struct redis *redis,
                  const struct config *config);
void survey_postgres(json_t *survey, struct db *db, const char *identity,
                     int64_t count_max);

/* For a server that could not be asked: "redis" or "postgres". */
void survey_failed(json_t *survey, const char *server, const struct error *err);

static inline bool survey_has(const json_t *survey, const char *server)
{
    return fact_text(json_object_get(survey, server), "error") == NULL;
}

#endif
