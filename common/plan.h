/* What rules.c works out once, so that intake.c need not for each request. */

#ifndef HW_PLAN_H
#define HW_PLAN_H

#include "common/intake.h"

/* A location's settings, completed by one variant of its scheme. */
struct hw_plan {
    /* The id's, the type's, the kept values', and the array's if any. */
    struct hw_selectors selectors;
    size_t id_count;
    size_t type_count;
    size_t kept_count;

    struct hw_str *kept_names; /* as JSON strings; the first is content-type */
    bool splits;
    bool id_in_element; /* whether any part of the id comes from one */
    struct hw_reply reply;
};

/* Whether, after a split, the selector looks at the element. */
static inline bool hw_reads_element(const struct hw_selector *selector)
{
    return selector->source == HW_SELECT_JSON
           || selector->source == HW_SELECT_HASH;
}

#endif
