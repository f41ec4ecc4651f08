#include "drainer/store/recent.h"

#include <stdatomic.h>
#include <stdint.h>

/* Many times the events that all workers have in hand. */
static _Atomic uint64_t slots[1 << 16];

static uint64_t fnv1a(uint64_t hash, struct hw_str bytes)
{
    for (size_t i = 0; i < bytes.len; i++) {
        hash = (hash ^ (uint8_t) bytes.data[i]) * 0x100000001b3;
    }
    return hash;
}

bool recent_note(const char *queue, struct hw_str id)
{
    uint64_t hash = fnv1a(fnv1a(0xcbf29ce484222325, hw_cstr(queue)), id);

    return atomic_exchange_explicit(
               &slots[(hash ^ hash >> 32) % HW_COUNT(slots)], hash,
               memory_order_relaxed)
           == hash;
}
