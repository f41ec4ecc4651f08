/* Scripts about one queue's keys, which share prelude.lua. */

#ifndef STREAM_SCRIPT_H
#define STREAM_SCRIPT_H

#include "drainer/redis/redis.h"

#define STREAM_GROUP "postgres"

/* Starts a request for an embedded script. Its arguments follow. */
void stream_script(struct request *request, const struct redis *redis,
                   const char *queue, const char *source);

#endif
