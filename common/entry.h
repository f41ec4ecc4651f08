/* A stream entry: what the module writes and the drainer reads. */

#ifndef HW_ENTRY_H
#define HW_ENTRY_H

#include "common/str.h"

enum { HW_QUEUE_NAME_MAX = 64 };

enum hw_field {
    HW_FIELD_ID,
    HW_FIELD_TYPE,
    HW_FIELD_HEADERS, /* a JSON object with lower-case names */
    HW_FIELD_JOB,     /* a JSON object; its presence makes the entry a job */
    HW_FIELD_BODY,    /* the only one that is required */
    HW_FIELD_COUNT
};

/* Fields with NULL data are absent. */
struct hw_entry {
    struct hw_str fields[HW_FIELD_COUNT];
};

extern const struct hw_str hw_field_names[HW_FIELD_COUNT];

/* Whether name matches [A-Za-z0-9_.-]{1,64}. */
bool hw_queue_name_valid(struct hw_str name);

#endif
