#include "drainer/store/isolate.h"

static void plan(struct isolation *it)
{
    size_t left = it->count - it->start;

    if (it->suspect != NO_SUSPECT && it->suspect >= it->start) {
        it->size = it->suspect > it->start ? it->suspect - it->start : 1;
    } else if (it->limit > it->start) {
        it->size = (it->limit - it->start + 1) / 2;
    } else {
        it->size = it->stride < left ? it->stride : left;
    }
}

struct isolation isolation_begin(size_t count)
{
    return (struct isolation){
        .size = count, .count = count, .stride = count, .suspect = NO_SUSPECT
    };
}

void isolation_stored(struct isolation *it)
{
    it->start += it->size;
    it->clean += it->size;
    if (it->stride < it->count) {
        it->stride *= 4;
    }
    plan(it);
}

bool isolation_refused(struct isolation *it, size_t suspect)
{
    bool alone = it->size == 1;

    if (alone) {
        /* Offenders may be dense: sending all the rest each time is slow. */
        it->stride = 2 * it->clean + 1;
        it->clean = it->limit = 0;
        it->start++;
    } else {
        /* Rows are not copied in this order, so a hint may skip offenders. */
        it->suspect = it->limit > it->start ? NO_SUSPECT : suspect;
        it->limit = it->start + it->size;
    }
    plan(it);
    return alone;
}
