/* Ids, keys and types: short text, made of any bytes. */

#ifndef HW_ID_H
#define HW_ID_H

#include "common/selector.h"

enum { HW_ID_MAX = 255 };

/*
 * The id or key that the values of a list make: one value as it is, several
 * escaped and joined by ':', and then made safe. Absent if any is missing or
 * empty. Returns false if memory runs out.
 */
bool hw_id_make(const struct hw_pool *pool, struct hw_selectors list,
                const struct hw_str *values, struct hw_str *id);

/* The same, escaping a lone value too: "a:1" is not element 1 of "a". */
bool hw_id_make_escaped(const struct hw_pool *pool, struct hw_selectors list,
                        const struct hw_str *values, struct hw_str *id);

/* The same, with the index of an element as a last part. */
bool hw_id_make_indexed(const struct hw_pool *pool, struct hw_selectors list,
                        const struct hw_str *values, size_t index,
                        struct hw_str *id);

/*
 * Any bytes as an id, key or type: themselves if they are text (see
 * hw_is_text) of at most HW_ID_MAX bytes, else their SHA-256 in hex. Absent
 * if memory runs out.
 */
struct hw_str hw_id_safe(const struct hw_pool *pool, struct hw_str bytes);

/* Always the SHA-256. */
struct hw_str hw_id_hash(const struct hw_pool *pool, struct hw_str bytes);

#endif
