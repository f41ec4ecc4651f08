/* What goes into the jsonb column. */

#ifndef HW_PAYLOAD_H
#define HW_PAYLOAD_H

#include "common/selector.h"

/* Beyond this, some JSON outgrows the 256 MB that a jsonb value may take. */
enum { HW_PAYLOAD_MAX = 32 * 1024 * 1024 };

/*
 * To parse jsonb, Postgres takes about 700 bytes for each array or object and
 * 100 for any other value. These keep that under a gigabyte.
 */
enum { HW_PAYLOAD_CONTAINERS_MAX = 500000, HW_PAYLOAD_VALUES_MAX = 4000000 };

/*
 * Evaluates a list, which may be empty, and makes the payload, in one scan.
 * *values gets an array with a value for each selector.
 *
 * *payload is text that jsonb takes, borrowed from the body when possible:
 * the JSON, whatever the content type; the JSON in a form's lone `payload`
 * field; a form's fields, a repeated one as an array; or else absent. Pass
 * NULL for the values alone. Returns false if memory runs out.
 */
bool hw_payload(const struct hw_pool *pool, const struct hw_message *message,
                struct hw_selectors list, struct hw_str **values,
                struct hw_str *payload);

#endif
