#include "drainer/drain/drainer.h"

#include <inttypes.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <unistd.h>

int drainer_init(struct drainer *drainer, const struct config *config,
                 struct error *err)
{
    char host[65] = "";

    /* Containers share host names and process ids. */
    if (RAND_bytes((uint8_t *) &drainer->holder, sizeof(int64_t)) != 1) {
        return error_set(err, "the system gives no random numbers");
    }
    drainer->holder = (drainer->holder & INT64_MAX) | 1;
    gethostname(host, sizeof(host) - 1);
    snprintf(drainer->name, sizeof(drainer->name), "%s-%d-%06" PRIx64, host,
             (int) getpid(), drainer->holder >> 39);

    drainer->config = config;
    outage_init(&drainer->postgres_outage, "Postgres");
    outage_init(&drainer->redis_outage, "Redis");
    bell_init(&drainer->apply_work);
    bell_init(&drainer->endpoint_work);
    bell_init(&drainer->retry_work);
    bell_init(&drainer->outbox_work);
    bell_init(&drainer->stop);
    drainer->pool = pool_new(config, &drainer->postgres_outage, err);
    return drainer->pool != NULL ? 0 : -1;
}

void drainer_announce(struct drainer *drainer)
{
    bell_ring(&drainer->apply_work);
    bell_ring(&drainer->endpoint_work);
}

void drainer_stop(struct drainer *drainer)
{
    drainer->stopping = true;
    bell_ring(&drainer->stop);
    bell_ring(&drainer->retry_work);
    bell_ring(&drainer->outbox_work);
    drainer_announce(drainer);
}

void drainer_abort(struct drainer *drainer, const struct error *why)
{
    if (!atomic_exchange(&drainer->aborted, true)) {
        drainer->abort_reason = *why;
    }
    drainer_stop(drainer);
}

bool worker_runs(struct worker *worker)
{
    worker->seen_ms = monotonic_ms();
    return !worker->drainer->stopping;
}

void worker_pause(struct worker *worker, int64_t ms)
{
    /* Once stopping, a short wait is a poll, and must not become a spin. */
    uint64_t heard = 0;

    if (bell_wait(&worker->drainer->stop, &heard, ms) && ms > 0) {
        usleep(1000);
    }
}
