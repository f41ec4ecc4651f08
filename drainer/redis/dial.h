/* Opening a socket, within a deadline. */

#ifndef REDIS_DIAL_H
#define REDIS_DIAL_H

#include "common/redis_url.h"
#include "drainer/base/error.h"

/* Tries each address of the host. Returns a non-blocking socket, or -1. */
int dial(const struct hw_redis_address *address, int64_t deadline_ms,
         struct error *err);

#endif
