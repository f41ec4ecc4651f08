/*
 * Five-field cron expressions, and their ticks in a time zone.
 *
 * When the clocks change, a job at a fixed time runs once: as they jump, if
 * its time is skipped, and the first time if it is repeated. A job whose
 * minute or hour starts with * keeps its pace and follows the new clock.
 */

#ifndef JOBS_CRON_H
#define JOBS_CRON_H

#include <stdbool.h>
#include <stdint.h>

#include "drainer/base/error.h"

enum cron_field {
    CRON_MINUTE,
    CRON_HOUR,
    CRON_DAY,
    CRON_MONTH,
    CRON_WEEKDAY,
    CRON_FIELDS
};

struct cron {
    uint64_t values[CRON_FIELDS]; /* a bit for each */
    bool either_day;              /* day and weekday are both restricted */
    bool fixed_time;
};

/* Also refuses an expression that never comes true. */
int cron_parse(const char *text, struct cron *cron, struct error *err);

/* Whether the system knows the zone, such as Europe/Paris. */
int cron_check_zone(const char *zone, struct error *err);

/*
 * The first tick after an instant, and the last at or before it, as wall_ms()
 * counts. Any thread may call these. They change $TZ, which is safe beside
 * getenv() only because main() has added it, and nothing else uses local time.
 */
int64_t cron_next(const struct cron *cron, const char *zone, int64_t after_ms);
int64_t cron_last(const struct cron *cron, const char *zone, int64_t at_ms);

#endif
