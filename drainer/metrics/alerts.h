/*
 * Messages to alert_url. What has been announced is kept in a ledger that all
 * drainers share, and the one that changes the ledger sends the message.
 */

#ifndef METRICS_ALERTS_H
#define METRICS_ALERTS_H

#include "drainer/drain/drainer.h"
#include "drainer/inspect/facts.h"

/* Each ledger is for the times when those before it are out of reach. */
enum ledger { LEDGER_REDIS, LEDGER_POSTGRES, LEDGER_OWN, LEDGERS };

/* Starts with only the drainer and Redis set. */
struct alerts {
    struct drainer *drainer;
    struct redis *redis;
    char *ledgers[LEDGERS]; /* as last read; NULL if it could not be */
    int64_t redis_lost_at;  /* monotonic, as is the next */
    int64_t rest_until;
    int failures;
};

/* Comes before the survey, so that no older survey undoes a newer one. */
void alerts_read(struct alerts *alerts);

/* Takes a survey with its findings. */
void alerts_send(struct alerts *alerts, const json_t *survey);

void alerts_free(struct alerts *alerts);

#endif
