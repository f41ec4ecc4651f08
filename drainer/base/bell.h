/* Wakes every thread that waits. A ring is not lost on one that is busy. */

#ifndef BASE_BELL_H
#define BASE_BELL_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct bell {
    pthread_mutex_t lock;
    pthread_cond_t rung;
    uint64_t rings;
};

void bell_init(struct bell *bell);
void bell_ring(struct bell *bell);

/*
 * Waits at most wait_ms for a ring that the caller has not heard, and says
 * whether there was one. *heard is the caller's own, and starts at 0.
 */
bool bell_wait(struct bell *bell, uint64_t *heard, int64_t wait_ms);

#endif
