/* The doctor's questions to Redis and Postgres. They change nothing. */

#ifndef INSPECT_CHECKUP_H
#define INSPECT_CHECKUP_H

#include "drainer/inspect/findings.h"
#include "drainer/inspect/servers.h"

/* Postgres comes first: Redis is asked whether it belongs with it. */
void checkup_postgres(struct servers *servers, struct findings *out);
void checkup_redis(struct servers *servers, struct findings *out);

#endif
