/* A counted list of calls, oldest first. A call is in one at a time. */

#ifndef DELIVER_CALLS_H
#define DELIVER_CALLS_H

#include "drainer/deliver/call.h"

struct calls {
    TAILQ_HEAD(, call) list;
    int count;
};

void calls_init(struct calls *calls);

/* Or NULL. */
struct call *calls_first(const struct calls *calls);

void calls_add(struct calls *calls, struct call *call);
void calls_move(struct calls *to, struct calls *from, struct call *call);
void calls_move_all(struct calls *to, struct calls *from);

void calls_free(struct calls *calls);

#endif
