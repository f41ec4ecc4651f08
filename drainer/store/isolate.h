/*
 * Which events to try next, to find those that Postgres refuses and store the
 * rest in order, in few transactions. No I/O.
 */

#ifndef STORE_ISOLATE_H
#define STORE_ISOLATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NO_SUSPECT SIZE_MAX

/* The next try is of `size` events from `start`. */
struct isolation {
    size_t start;
    size_t size; /* 0 at the end */

    size_t count;
    size_t stride;  /* the size to try when nothing is suspected */
    size_t suspect; /* to be tried alone */
    size_t limit;   /* an offender is known to come before this one */
    size_t clean;   /* events stored since the last offender */
};

struct isolation isolation_begin(size_t count);
void isolation_stored(struct isolation *isolation);

/*
 * The try was refused, perhaps for the suspect. Returns true if it was of one
 * event, which is then passed over.
 */
bool isolation_refused(struct isolation *isolation, size_t suspect);

#endif
