/* A worker that leases due deliveries for the caller, and settles them. */

#ifndef DELIVER_ENDPOINTS_H
#define DELIVER_ENDPOINTS_H

#include "drainer/drain/drainer.h"

void endpoints_run(struct worker *worker);

#endif
