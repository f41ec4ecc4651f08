#include "drainer/deliver/calls.h"

void calls_init(struct calls *calls)
{
    TAILQ_INIT(&calls->list);
    calls->count = 0;
}

struct call *calls_first(const struct calls *calls)
{
    return TAILQ_FIRST(&calls->list);
}

void calls_add(struct calls *calls, struct call *call)
{
    TAILQ_INSERT_TAIL(&calls->list, call, link);
    calls->count++;
}

void calls_move(struct calls *to, struct calls *from, struct call *call)
{
    TAILQ_REMOVE(&from->list, call, link);
    from->count--;
    calls_add(to, call);
}

void calls_move_all(struct calls *to, struct calls *from)
{
    TAILQ_CONCAT(&to->list, &from->list, link);
    to->count += from->count;
    from->count = 0;
}

void calls_free(struct calls *calls)
{
    struct call *next = calls_first(calls);

    while (next != NULL) {
        struct call *call = next;

        next = TAILQ_NEXT(call, link);
        call_free(call);
    }
    calls_init(calls);
}
