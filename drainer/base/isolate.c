#include "drainer/base/isolate.h"

enum { SIZE_UNLIMITED = 10000, SLOW_PARTS = 32 };

size_t isolation_size(const struct isolation *it, size_t left)
{
    return it->size > 0 && it->size < left ? it->size : left;
}

void isolation_succeeded(struct isolation *it, size_t tried)
{
    it->clean += tried;
    it->suspects -= tried < it->suspects ? tried : it->suspects;
    if (it->suspects > 0) {
        it->size = isolation_size(it, (it->suspects + 1) / 2);
    } else {
        it->size = it->size < SIZE_UNLIMITED ? 4 * it->size : 0;
    }
}

bool isolation_failed(struct isolation *it, size_t tried, size_t suspect,
                      bool slow)
{
    if (tried == 1) {
        /* Failures may be dense: sending all the rest each time is slow. */
        *it = (struct isolation){ .size = 2 * it->clean + 1 };
        return true;
    }
    /* A suspect may be wrong, so once one has been followed, halve instead. */
    if (suspect < tried && it->suspects == 0) {
        it->suspects = suspect + 1;
        it->size = suspect > 0 ? suspect : 1;
    } else {
        it->suspects = tried;
        it->size = slow ? (tried + SLOW_PARTS - 1) / SLOW_PARTS : tried / 2;
    }
    return false;
}
