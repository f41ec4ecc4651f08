#include "drainer/base/clock.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>
#include <time.h>

#include "drainer/base/number.h"

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t) now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t monotonic_ms(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t wall_ms(void)
{
    return read_clock(CLOCK_REALTIME);
}

const char *timestamp_text(int64_t ms, char out[TIMESTAMP_SIZE])
{
    int fraction = (int) ((ms % 1000 + 1000) % 1000);
    time_t seconds = (time_t) ((ms - fraction) / 1000);
    struct tm utc = { 0 };
    size_t len;

    gmtime_r(&seconds, &utc);
    len = strftime(out, TIMESTAMP_SIZE, "%Y-%m-%dT%H:%M:%S", &utc);
    snprintf(out + len, TIMESTAMP_SIZE - len, ".%03dZ", fraction);
    return out;
}

bool wait_for_socket(int fd, short events, int64_t deadline_ms)
{
    struct pollfd watched = { .fd = fd, .events = events };

    for (;;) {
        int64_t left = max_i64(deadline_ms - monotonic_ms(), 0);
        int ready;

        ready = poll(&watched, 1, (int) min_i64(left, INT_MAX));
        if (ready > 0 || (ready < 0 && errno != EINTR)) {
            return true;
        }
        if (ready == 0 && left <= INT_MAX) {
            return false;
        }
    }
}

int64_t backoff_most_ms(struct backoff backoff, int failures)
{
    int64_t high = backoff.min_ms;

    for (int i = 1; i < failures && high > 0 && high < backoff.max_ms; i++) {
        high *= 2;
    }
    return min_i64(high, backoff.max_ms);
}

int64_t backoff_ms(struct backoff backoff, int failures)
{
    int64_t high = backoff_most_ms(backoff, failures);
    int64_t low = max_i64(high - high / 4, backoff.min_ms);
    uint64_t random;

    if (low >= high || getentropy(&random, sizeof(random)) != 0) {
        return high;
    }
    return low + (int64_t) (random % (uint64_t) (high - low + 1));
}
