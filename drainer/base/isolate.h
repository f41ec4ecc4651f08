/*
 * Finds the item that makes a batch fail, by trying fewer at a time. The caller
 * always tries the first items that it has left, so order is kept, and the
 * search may go on in a later batch. No I/O.
 */

#ifndef BASE_ISOLATE_H
#define BASE_ISOLATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NO_SUSPECT SIZE_MAX

/* Starts zeroed. */
struct isolation {
    size_t size;     /* of the next try; 0 for no limit */
    size_t suspects; /* one of the first so many fails; 0 if none is known to */
    size_t clean;    /* successes since the last item that failed alone */
};

/* How many of the items that are left to try next. */
size_t isolation_size(const struct isolation *it, size_t left);

void isolation_succeeded(struct isolation *it, size_t tried);

/*
 * The suspect is the index of the likely cause. A slow failure, such as a
 * timeout, is worth many successes to avoid. Returns true if the try was of one
 * item, which the caller then passes over.
 */
bool isolation_failed(struct isolation *it, size_t tried, size_t suspect,
                      bool slow);

#endif
