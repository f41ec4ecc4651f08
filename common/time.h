/* Times and durations, as people write them. */

#ifndef HW_TIME_H
#define HW_TIME_H

#include <stdint.h>

#include "common/str.h"

/*
 * An RFC 3339 time, such as 2027-09-30T08:00:00.5+02:00, in microseconds
 * since 1970. Digits beyond the microsecond are dropped.
 */
bool hw_time_parse(struct hw_str text, int64_t *us);

/*
 * A duration of up to 10,000 years, such as 500ms, 10m, 1h30m, 1.5h or 90d,
 * in milliseconds. The units are ms, s, m, h, d and w; only 0 needs none.
 */
bool hw_duration_parse(struct hw_str text, int64_t *ms);

#endif
