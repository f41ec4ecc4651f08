/* An array parameter being built. Starts zeroed. */

#ifndef DB_ARRAY_H
#define DB_ARRAY_H

#include <stdint.h>

#include "drainer/base/memory.h"

struct array {
    struct buffer text;
    size_t count;
};

/* Absent is NULL. The value must be text: UTF-8 without a NUL. */
void array_add(struct array *array, struct hw_str value);
void array_add_int(struct array *array, int64_t value);

/* Hands over the array's literal, and leaves it empty. */
struct buffer array_finish(struct array *array);

#endif
