/* /metrics and /healthz. A request never reaches Redis or Postgres. */

#ifndef METRICS_LISTENER_H
#define METRICS_LISTENER_H

#include "drainer/drain/drainer.h"

struct listener;

/* Answers on [HOST:]PORT, from a thread of its own. */
struct listener *listener_start(const struct drainer *drainer,
                                const char *address, struct error *err);
void listener_stop(struct listener *listener);

/* Takes over the text that /metrics is to serve. */
void listener_publish(struct listener *listener, struct buffer metrics);

#endif
