#include "drainer/base/bell.h"

#include <time.h>

#include "drainer/base/clock.h"

void bell_init(struct bell *bell)
{
    pthread_condattr_t attributes;

    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&bell->rung, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&bell->lock, NULL);
    bell->rings = 0;
}

void bell_ring(struct bell *bell)
{
    pthread_mutex_lock(&bell->lock);
    bell->rings++;
    pthread_mutex_unlock(&bell->lock);
    pthread_cond_broadcast(&bell->rung);
}

bool bell_wait(struct bell *bell, uint64_t *heard, int64_t wait_ms)
{
    int64_t until_ms = monotonic_ms() + wait_ms;
    struct timespec until = { until_ms / 1000, until_ms % 1000 * 1000000 };
    bool rang;

    pthread_mutex_lock(&bell->lock);
    while (bell->rings == *heard && wait_ms > 0
           && pthread_cond_timedwait(&bell->rung, &bell->lock, &until) == 0) {
    }
    rang = bell->rings != *heard;
    *heard = bell->rings;
    pthread_mutex_unlock(&bell->lock);
    return rang;
}
