/* Time, and waiting on a socket until a deadline. */

#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

/* For deadlines and durations: never steps. */
int64_t monotonic_ms(void);

/* Since 1970. */
int64_t wall_ms(void);

enum { TIMESTAMP_SIZE = 40 };

/* Writes a wall_ms() as RFC 3339, in UTC. Returns out. */
const char *timestamp_text(int64_t ms, char out[TIMESTAMP_SIZE]);

/* Whether fd got one of poll()'s events, or an error, before the deadline. */
bool wait_for_socket(int fd, short events, int64_t deadline_ms);

/* Waits that double from min_ms to max_ms. */
struct backoff {
    int64_t min_ms;
    int64_t max_ms;
};

/* The longest wait after the nth failure (from 1). */
int64_t backoff_most_ms(struct backoff backoff, int failures);

/* The wait after the nth failure (from 1), jittered within the bounds. */
int64_t backoff_ms(struct backoff backoff, int failures);

#endif
