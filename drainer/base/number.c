#include "drainer/base/number.h"

#include <stdio.h>

void format_count(struct buffer *out, int64_t count)
{
    char digits[24];
    int len = snprintf(digits, sizeof(digits), "%lld", (long long) count);

    for (int i = 0; i < len; i++) {
        if (i > (count < 0) && (len - i) % 3 == 0) {
            buffer_append(out, ",", 1);
        }
        buffer_append(out, &digits[i], 1);
    }
}

/* In steps of 1,024, as Redis and Postgres show them. */
void format_bytes(struct buffer *out, int64_t bytes)
{
    static const char *const units[] = { "B", "kB", "MB", "GB", "TB" };
    double size = (double) bytes;
    size_t unit = 0;

    while (size >= 1023.5 && unit + 1 < HW_COUNT(units)) {
        size /= 1024;
        unit++;
    }
    buffer_printf(out, "%.*f %s", unit > 0 && size < 9.95, size, units[unit]);
}

void format_duration(struct buffer *out, int64_t ms)
{
    static const struct {
        const char *name;
        uint64_t ms;
    } units[] = { { "d", 86400000 },
                  { "h", 3600000 },
                  { "m", 60000 },
                  { "s", 1000 },
                  { "ms", 1 } };
    unsigned long long left = ms < 0 ? -(uint64_t) ms : (uint64_t) ms;
    size_t unit = 0;

    while (unit + 1 < HW_COUNT(units) && left < units[unit].ms) {
        unit++;
    }
    buffer_printf(out, "%s%llu%s", ms < 0 ? "-" : "", left / units[unit].ms,
                  units[unit].name);
    left %= units[unit].ms;
    if (units[unit].ms > 1000 && left >= units[unit + 1].ms) {
        buffer_printf(out, " %llu%s", left / units[unit + 1].ms,
                      units[unit + 1].name);
    }
}
