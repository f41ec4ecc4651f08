#include "drainer/base/outage.h"

#include <stdio.h>

#include "drainer/base/clock.h"
#include "drainer/base/log.h"

void outage_init(struct outage *outage, const char *server)
{
    *outage = (struct outage){ .server = server };
    pthread_mutex_init(&outage->lock, NULL);
}

void outage_begin(struct outage *outage, const struct error *err)
{
    char what[64];

    pthread_mutex_lock(&outage->lock);
    if (outage->since_ms == 0
        || strcmp(outage->error.message, err->message) != 0) {
        snprintf(what, sizeof(what), "waiting for %s", outage->server);
        log_error(NULL, what, err);
    }
    if (outage->since_ms == 0) {
        outage->since_ms = wall_ms();
    }
    outage->error = *err;
    pthread_mutex_unlock(&outage->lock);
}

void outage_end(struct outage *outage)
{
    pthread_mutex_lock(&outage->lock);
    if (outage->since_ms != 0) {
        log_line(LOG_INFO, NULL, "%s is back", outage->server);
        outage->since_ms = 0;
    }
    pthread_mutex_unlock(&outage->lock);
}

int64_t outage_since(struct outage *outage, struct error *err)
{
    int64_t since_ms;

    pthread_mutex_lock(&outage->lock);
    since_ms = outage->since_ms;
    *err = outage->error;
    pthread_mutex_unlock(&outage->lock);
    return since_ms;
}
