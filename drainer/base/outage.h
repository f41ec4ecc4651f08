/* A server being out of reach: logged when it starts, changes and ends. */

#ifndef BASE_OUTAGE_H
#define BASE_OUTAGE_H

#include <pthread.h>
#include <stdint.h>

#include "drainer/base/error.h"

struct outage {
    const char *server;
    pthread_mutex_t lock;
    int64_t since_ms; /* since 1970; 0 while all is well */
    struct error error;
};

void outage_init(struct outage *outage, const char *server);
void outage_begin(struct outage *outage, const struct error *err);
void outage_end(struct outage *outage);

/* When it began, with its latest error; or 0. */
int64_t outage_since(struct outage *outage, struct error *err);

#endif
