#include "common/time.h"

#include "common/text.h"

enum { MS_A_DAY = 86400000 };

static const int64_t duration_ms_max = 3652500LL * MS_A_DAY;

static const struct unit {
    const char *name;
    int64_t ms;
} units[] = {
    { "ms", 1 },      { "s", 1000 },     { "m", 60000 },
    { "h", 3600000 }, { "d", MS_A_DAY }, { "w", 7LL * MS_A_DAY },
};

static struct hw_str take_digits(struct hw_str *text)
{
    struct hw_str digits = hw_str(text->data, 0);

    while (text->len > 0 && hw_is_digit(text->data[0])) {
        *text = hw_str(text->data + 1, text->len - 1);
        digits.len++;
    }
    return digits;
}

/* Takes one character, if it is among `choices`. */
static bool take_any(struct hw_str *text, const char *choices)
{
    if (text->len == 0 || text->data[0] == '\0'
        || strchr(choices, text->data[0]) == NULL) {
        return false;
    }
    *text = hw_str(text->data + 1, text->len - 1);
    return true;
}

static bool take_field(struct hw_str *text, size_t width, int64_t most,
                       int64_t *value)
{
    struct hw_str digits = take_digits(text);

    return digits.len == width && hw_integer_parse(digits, value)
           && *value <= most;
}

/* Takes a fraction, if there is one, in millionths. */
static bool take_fraction(struct hw_str *text, int64_t *millionths)
{
    struct hw_str digits;

    *millionths = 0;
    if (!take_any(text, ".")) {
        return true;
    }
    digits = take_digits(text);
    for (size_t i = 0; i < 6; i++) {
        *millionths =
            *millionths * 10 + (i < digits.len ? digits.data[i] - '0' : 0);
    }
    return digits.len > 0;
}

/* Days from the year 0 to the start of a month. Month 13 ends the year. */
static int64_t days_before(int64_t year, int64_t month)
{
    static const int starts[] = { 0,   31,  59,  90,  120, 151, 181,
                                  212, 243, 273, 304, 334, 365 };
    int64_t n = year + (month > 2); /* years whose February is over */

    return year * 365 + starts[month - 1] + (n + 3) / 4 - (n + 99) / 100
           + (n + 399) / 400;
}

static bool take_date(struct hw_str *text, int64_t *days)
{
    int64_t year, month, day;

    if (!take_field(text, 4, 9999, &year) || !take_any(text, "-")
        || !take_field(text, 2, 12, &month) || !take_any(text, "-")
        || !take_field(text, 2, 31, &day) || month == 0 || day == 0) {
        return false;
    }
    *days = days_before(year, month) + day - 1 - days_before(1970, 1);
    return day <= days_before(year, month + 1) - days_before(year, month);
}

static bool take_clock(struct hw_str *text, int64_t *minutes)
{
    int64_t hour, minute;

    if (!take_field(text, 2, 23, &hour) || !take_any(text, ":")
        || !take_field(text, 2, 59, &minute)) {
        return false;
    }
    *minutes = hour * 60 + minute;
    return true;
}

bool hw_time_parse(struct hw_str text, int64_t *us)
{
    int64_t days, minutes, seconds, fraction, offset = 0;

    if (!take_date(&text, &days) || !take_any(&text, "Tt ")
        || !take_clock(&text, &minutes) || !take_any(&text, ":")
        || !take_field(&text, 2, 60, &seconds)
        || !take_fraction(&text, &fraction)) {
        return false;
    }
    if (!take_any(&text, "Zz")) {
        bool west = take_any(&text, "-");

        if (!(west || take_any(&text, "+")) || !take_clock(&text, &offset)) {
            return false;
        }
        offset = west ? -offset : offset;
    }
    if (text.len > 0) {
        return false;
    }
    *us =
        ((days * 1440 + minutes - offset) * 60 + seconds) * 1000000 + fraction;
    return true;
}

static const struct unit *take_unit(struct hw_str *text)
{
    for (size_t i = 0; i < HW_COUNT(units); i++) {
        if (hw_str_skip(text, units[i].name)) {
            return &units[i];
        }
    }
    return NULL;
}

bool hw_duration_parse(struct hw_str text, int64_t *ms)
{
    int64_t total = 0;

    text = hw_str_trim(text);
    if (text.len == 0) {
        return false;
    }
    if (hw_str_is(text, "0")) {
        text.len = 0;
    }
    for (; text.len > 0; text = hw_str_trim(text)) {
        const struct unit *unit;
        int64_t whole, fraction;

        if (!hw_integer_parse(take_digits(&text), &whole)
            || !take_fraction(&text, &fraction)) {
            return false;
        }
        text = hw_str_trim(text);
        unit = take_unit(&text);
        if (unit == NULL || whole > duration_ms_max / unit->ms) {
            return false;
        }
        /* Rounded up, so that a job is never early. */
        total += whole * unit->ms + (fraction * unit->ms + 999999) / 1000000;
        if (total > duration_ms_max) {
            return false;
        }
    }
    *ms = total;
    return true;
}
