#include "drainer/jobs/cron.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "common/text.h"

enum { MINUTE = 60, HOUR = 3600, DAY = 86400, ZONE_NAME_MAX = 100 };

static const char *const months[] = { "january", "february", "march",
                                      "april",   "may",      "june",
                                      "july",    "august",   "september",
                                      "october", "november", "december" };
static const char *const weekdays[] = { "sunday",    "monday",   "tuesday",
                                        "wednesday", "thursday", "friday",
                                        "saturday",  "sunday" };

static const struct field {
    const char *name;
    int min;
    int max;
    const char *const *names; /* of min to max */
} fields[CRON_FIELDS] = {
    { "minute", 0, 59, NULL },     { "hour", 0, 23, NULL },
    { "day", 1, 31, NULL },        { "month", 1, 12, months },
    { "weekday", 0, 7, weekdays },
};

static const struct {
    const char *name;
    const char *text;
} shorthands[] = {
    { "@hourly", "0 * * * *" },   { "@daily", "0 0 * * *" },
    { "@midnight", "0 0 * * *" }, { "@weekly", "0 0 * * 0" },
    { "@monthly", "0 0 1 * *" },  { "@yearly", "0 0 1 1 *" },
    { "@annually", "0 0 1 1 *" },
};

static pthread_mutex_t zone_lock = PTHREAD_MUTEX_INITIALIZER;

static bool has(const struct cron *cron, enum cron_field field, int value)
{
    return (cron->values[field] >> value & 1) != 0;
}

/* A number or a name, from min to max. Returns -1 for anything else. */
static int parse_value(struct hw_str text, const struct field *field, int min)
{
    int64_t value;

    for (int i = min; field->names != NULL && i <= field->max; i++) {
        const char *name = field->names[i - field->min];

        if (hw_str_is_nocase(text, name)
            || (text.len == 3 && strncasecmp(text.data, name, 3) == 0)) {
            return i;
        }
    }
    return hw_integer_parse(text, &value) && value >= min && value <= field->max
               ? (int) value
               : -1;
}

/* One of *, A and A-B, with or without /STEP. Returns its bits, or 0. */
static uint64_t parse_item(struct hw_str text, const struct field *field)
{
    struct hw_str range = { 0 };
    struct hw_str start = { 0 };
    int first = field->min;
    int last = field->max;
    int64_t step = 1;
    uint64_t bits = 0;

    hw_str_split(&text, '/', &range);
    if (text.data != NULL
        && (!hw_integer_parse(text, &step) || step < 1 || step > field->max)) {
        return 0;
    }
    if (!hw_str_is(range, "*")) {
        hw_str_split(&range, '-', &start);
        first = parse_value(start, field, field->min);
        if (first < 0) {
            return 0;
        }
        if (range.data != NULL) {
            last = parse_value(range, field, first);
        } else if (text.data == NULL) {
            last = first;
        }
    }
    for (int value = first; value <= last; value += (int) step) {
        bits |= UINT64_C(1) << value;
    }
    return bits;
}

static int parse_field(struct hw_str text, const struct field *field,
                       uint64_t *values, struct error *err)
{
    struct hw_str item;

    while (hw_str_split(&text, ',', &item)) {
        uint64_t bits = parse_item(item, field);

        if (bits == 0) {
            error_set(err, "bad %s \"%.*s\"", field->name, (int) item.len,
                      item.data);
            return error_hint(err,
                              "write *, a number from %d to %d%s, a rising "
                              "range A-B or a step such as */2",
                              field->min, field->max,
                              field->names == NULL ? "" : " or a name");
        }
        *values |= bits;
    }
    return 0;
}

static bool some_day_exists(const struct cron *cron)
{
    static const int lengths[] = { 31, 29, 31, 30, 31, 30,
                                   31, 31, 30, 31, 30, 31 };
    int first_day = __builtin_ctzll(cron->values[CRON_DAY]);

    for (int month = 1; month <= 12; month++) {
        if (has(cron, CRON_MONTH, month) && first_day <= lengths[month - 1]) {
            return true;
        }
    }
    return cron->either_day;
}

int cron_parse(const char *text, struct cron *cron, struct error *err)
{
    struct hw_str words[CRON_FIELDS];
    bool starred[CRON_FIELDS];
    size_t count = 0;

    for (size_t i = 0; i < HW_COUNT(shorthands); i++) {
        if (strcasecmp(text, shorthands[i].name) == 0) {
            text = shorthands[i].text;
        }
    }
    for (; *(text += strspn(text, " \t")) != '\0'; count++) {
        size_t len = strcspn(text, " \t");

        words[count % CRON_FIELDS] = hw_str(text, len);
        text += len;
    }
    if (count != CRON_FIELDS) {
        error_set(err, "it needs 5 fields, not %zu", count);
        return error_hint(err, "write MINUTE HOUR DAY MONTH WEEKDAY, or "
                               "@hourly, @daily, @weekly, @monthly or @yearly");
    }

    *cron = (struct cron){ 0 };
    for (int i = 0; i < CRON_FIELDS; i++) {
        if (parse_field(words[i], &fields[i], &cron->values[i], err) != 0) {
            return -1;
        }
        starred[i] = words[i].data[0] == '*';
    }
    cron->values[CRON_WEEKDAY] |= has(cron, CRON_WEEKDAY, 7); /* Sunday */
    cron->either_day = !starred[CRON_DAY] && !starred[CRON_WEEKDAY];
    cron->fixed_time = !starred[CRON_MINUTE] && !starred[CRON_HOUR]
                       && cron->values[CRON_HOUR] != (1U << 24) - 1;
    if (!some_day_exists(cron)) {
        error_set(err, "none of its months has that day");
        return error_hint(err, "the day comes before the month");
    }
    return 0;
}

/* The C library takes a zone that it cannot find for UTC, and says nothing. */
int cron_check_zone(const char *zone, struct error *err)
{
    const char *folder = getenv("TZDIR");
    char path[512];
    char magic[4];
    bool known = strcmp(zone, "UTC") == 0;
    FILE *file;

    snprintf(path, sizeof(path), "%s/%s",
             folder == NULL ? "/usr/share/zoneinfo" : folder, zone);
    file = zone[0] == '/' || strlen(zone) > ZONE_NAME_MAX ? NULL
                                                          : fopen(path, "re");
    if (file != NULL) {
        known = fread(magic, sizeof(magic), 1, file) == 1
                && memcmp(magic, "TZif", sizeof(magic)) == 0;
        fclose(file);
    }
    if (!known) {
        error_set(err, "unknown time zone \"%s\"", zone);
        return error_hint(err, "write a name such as Europe/Paris, in that "
                               "letter case, and install tzdata");
    }
    return 0;
}

static bool day_matches(const struct cron *cron, const struct tm *date)
{
    bool day = has(cron, CRON_DAY, date->tm_mday);
    bool weekday = has(cron, CRON_WEEKDAY, date->tm_wday);

    return has(cron, CRON_MONTH, date->tm_mon + 1)
           && (cron->either_day ? day || weekday : day && weekday);
}

/* The first match from a reading of the wall clock, counted as if in UTC. */
static time_t next_reading(const struct cron *cron, time_t reading)
{
    for (;;) {
        struct tm at;

        gmtime_r(&reading, &at);
        if (at.tm_sec != 0) {
            reading += MINUTE - at.tm_sec;
        } else if (!day_matches(cron, &at)) {
            reading += DAY - at.tm_hour * HOUR - at.tm_min * MINUTE;
        } else if (!has(cron, CRON_HOUR, at.tm_hour)) {
            reading += HOUR - at.tm_min * MINUTE;
        } else if (!has(cron, CRON_MINUTE, at.tm_min)) {
            reading += MINUTE;
        } else {
            return reading;
        }
    }
}

static long offset_at(time_t instant)
{
    struct tm local = { 0 };

    localtime_r(&instant, &local);
    return local.tm_gmtoff;
}

/* The first instant in (from, to] with another offset, or else to + 1. */
static time_t next_change(time_t from, time_t to)
{
    long offset = offset_at(from);
    time_t end;

    /* No zone changes its clocks and changes them back within a day. */
    for (;; from = end) {
        end = to - from > DAY ? from + DAY : to;
        if (offset_at(end) != offset) {
            break;
        }
        if (end == to) {
            return to + 1;
        }
    }
    while (end - from > 1) {
        time_t middle = from + (end - from) / 2;

        *(offset_at(middle) == offset ? &from : &end) = middle;
    }
    return end;
}

/* Whether the clock showed the same once before, and was then set back. */
static bool is_repeat(time_t instant)
{
    long before = offset_at(instant - DAY);
    long set_back = before - offset_at(instant);

    return set_back > 0 && offset_at(instant - set_back) == before;
}

static time_t next_tick(const struct cron *cron, time_t after)
{
    time_t start = after; /* of a stretch with one offset */

    for (;;) {
        long offset = offset_at(start);
        time_t reading = next_reading(cron, after + 1 + offset);
        time_t tick = reading - offset;
        time_t change = next_change(start, tick);

        if (change > tick) {
            if (!cron->fixed_time || !is_repeat(tick)) {
                return tick;
            }
            start = after = tick;
        } else if (cron->fixed_time && reading < change + offset_at(change)) {
            return change; /* the clock jumped over it */
        } else {
            start = change;
            after = change - 1;
        }
    }
}

/* Searches for the latest instant whose next tick is not too late. */
static time_t last_tick(const struct cron *cron, time_t at)
{
    time_t early = at - MINUTE;
    time_t late = at;

    while (next_tick(cron, early) > at) {
        late = early;
        early -= at - early;
    }
    while (late - early > 1) {
        time_t middle = early + (late - early) / 2;

        *(next_tick(cron, middle) > at ? &late : &early) = middle;
    }
    return late;
}

static int64_t in_zone(time_t (*find)(const struct cron *, time_t),
                       const struct cron *cron, const char *zone, int64_t ms)
{
    time_t tick;

    pthread_mutex_lock(&zone_lock);
    setenv("TZ", zone, 1);
    tzset();
    tick = find(cron, (time_t) (ms / 1000));
    pthread_mutex_unlock(&zone_lock);
    return (int64_t) tick * 1000;
}

int64_t cron_next(const struct cron *cron, const char *zone, int64_t after_ms)
{
    return in_zone(next_tick, cron, zone, after_ms);
}

int64_t cron_last(const struct cron *cron, const char *zone, int64_t at_ms)
{
    return in_zone(last_tick, cron, zone, at_ms);
}
