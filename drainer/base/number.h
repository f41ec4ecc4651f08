/* Comparing numbers, and writing them for people. */

#ifndef BASE_NUMBER_H
#define BASE_NUMBER_H

#include <stdint.h>

#include "drainer/base/memory.h"

static inline int64_t min_i64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

void format_count(struct buffer *out, int64_t count); /* 1,234,567 */
void format_bytes(struct buffer *out, int64_t bytes); /* 1.5 MB */
void format_duration(struct buffer *out, int64_t ms); /* 3m 20s */

#endif
