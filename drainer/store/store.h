/* The Store stage: a worker that moves entries from every queue into rows. */

#ifndef STORE_STORE_H
#define STORE_STORE_H

#include "drainer/drain/drainer.h"

/* Each worker is a consumer of its own, as if it were another drainer. */
void store_run(struct worker *worker);

#endif
