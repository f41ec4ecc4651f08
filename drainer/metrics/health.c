#include "drainer/metrics/health.h"

#include "drainer/base/number.h"

enum {
    CONNECT_MS = 7000,   /* connecting, and the grace after a timeout */
    WAITS_IN_A_ROUND = 3 /* Redis, Postgres, and a second try */
};

static int64_t longest_timeout_ms(const struct config *config)
{
    int64_t longest = config->default_queue.policy.timeout_ms;

    for (size_t i = 0; i < config->queue_count; i++) {
        const struct queue *queue = &config->queues[i];

        longest = max_i64(longest, queue->policy.timeout_ms);
        for (size_t n = 0; n < queue->endpoint_count; n++) {
            longest = max_i64(longest, queue->endpoints[n].policy.timeout_ms);
        }
    }
    return longest;
}

const char *health_wedged(const struct drainer *drainer, int64_t now_ms)
{
    const struct config *config = drainer->config;

    /* Every other thread may be ahead of it for a connection. */
    int64_t turns = (int64_t) drainer->worker_count / config->connections;
    int64_t allowed_ms =
        (longest_timeout_ms(config) + CONNECT_MS) * (WAITS_IN_A_ROUND + turns);

    for (size_t i = 0; i < drainer->worker_count; i++) {
        int64_t seen_ms = drainer->workers[i].seen_ms;

        if (seen_ms != 0 && now_ms - seen_ms > allowed_ms) {
            return drainer->workers[i].job;
        }
    }
    return NULL;
}
