#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/time.h"
#include "drainer/base/clock.h"
#include "drainer/jobs/cron.h"

enum { MINUTE_MS = 60000 };

static int64_t instant(const char *text)
{
    int64_t us = 0;

    assert_true(hw_time_parse(hw_cstr(text), &us));
    return us / 1000;
}

static struct cron parsed(const char *text)
{
    struct cron cron;
    struct error err;

    if (cron_parse(text, &cron, &err) != 0) {
        fail_msg("%s: %s", text, err.message);
    }
    return cron;
}

/* Each time after the first is the next tick after the one before it. */
static void assert_ticks(const char *text, const char *zone, const char *times)
{
    struct cron cron = parsed(text);
    struct hw_str rest = hw_cstr(times);
    struct hw_str word;
    int64_t before = 0;

    for (int n = 0; hw_str_split(&rest, ' ', &word); n++) {
        char got[TIMESTAMP_SIZE];
        char wanted[TIMESTAMP_SIZE];
        int64_t tick = 0;

        assert_true(hw_time_parse(word, &tick));
        tick /= 1000;
        if (n > 0) {
            assert_string_equal(
                timestamp_text(cron_next(&cron, zone, before), got),
                timestamp_text(tick, wanted));
            assert_int_equal(cron_next(&cron, zone, tick - 1), tick);
            assert_int_equal(cron_last(&cron, zone, tick), tick);
        }
        if (n > 1) {
            assert_int_equal(cron_last(&cron, zone, tick - 1), before);
        }
        before = tick;
    }
}

static void names_ranges_lists_and_steps(void **state)
{
    (void) state;
    assert_ticks("10-30/15,59\t9  * * *", "UTC",
                 "2027-01-01T09:10:00Z 2027-01-01T09:25:00Z "
                 "2027-01-01T09:59:00Z 2027-01-02T09:10:00Z");
    assert_ticks("0 0 * Feb,march FRI-sun", "UTC",
                 "2027-01-01T00:00:00Z 2027-02-05T00:00:00Z "
                 "2027-02-06T00:00:00Z 2027-02-07T00:00:00Z "
                 "2027-02-12T00:00:00Z");
    assert_ticks("50/5 0 * * 7", "UTC",
                 "2027-01-01T00:00:00Z 2027-01-03T00:50:00Z "
                 "2027-01-03T00:55:00Z 2027-01-10T00:50:00Z");
    assert_ticks("@Monthly", "Asia/Kathmandu",
                 "2027-01-05T00:00:00Z 2027-02-01T00:00:00+05:45 "
                 "2027-03-01T00:00:00+05:45");
    assert_ticks("0 0 29 2 *", "Europe/Paris",
                 "2095-01-01T00:00:00Z 2096-02-29T00:00:00+01:00 "
                 "2104-02-29T00:00:00+01:00");
}

static void day_or_weekday(void **state)
{
    (void) state;
    assert_ticks("0 0 13 * mon", "UTC",
                 "2027-01-05T00:00:00Z 2027-01-11T00:00:00Z "
                 "2027-01-13T00:00:00Z 2027-01-18T00:00:00Z");
    assert_ticks("0 0 */2 * mon", "UTC",
                 "2027-01-01T00:00:00Z 2027-01-11T00:00:00Z "
                 "2027-01-25T00:00:00Z");
}

static void a_fixed_time_runs_once_when_clocks_change(void **state)
{
    (void) state;
    assert_ticks("15,30 2 * * *", "Europe/Paris",
                 "2027-03-27T02:20:00+01:00 2027-03-27T02:30:00+01:00 "
                 "2027-03-28T03:00:00+02:00 2027-03-29T02:15:00+02:00");
    assert_ticks("0 2,3 * * *", "Europe/Paris",
                 "2027-03-28T00:00:00+01:00 2027-03-28T03:00:00+02:00 "
                 "2027-03-29T02:00:00+02:00");
    assert_ticks("30 2 * * *", "Europe/Paris",
                 "2027-10-31T00:00:00+02:00 2027-10-31T02:30:00+02:00 "
                 "2027-11-01T02:30:00+01:00");
    assert_ticks("30 2 * * *", "Europe/Paris",
                 "2027-10-31T02:10:00+01:00 2027-11-01T02:30:00+01:00");
    assert_ticks("45 1 * * *", "Australia/Lord_Howe",
                 "2027-04-04T00:00:00+11:00 2027-04-04T01:45:00+11:00 "
                 "2027-04-05T01:45:00+10:30");
    assert_ticks("@daily", "America/Sao_Paulo",
                 "2018-11-03T12:00:00-03:00 2018-11-04T01:00:00-02:00 "
                 "2018-11-05T00:00:00-02:00");
    /* Samoa had no 30 December 2011. */
    assert_ticks("0 12 * * *", "Pacific/Apia",
                 "2011-12-29T12:00:00-10:00 2011-12-31T00:00:00+14:00 "
                 "2011-12-31T12:00:00+14:00");
}

static void an_interval_keeps_its_pace_all_year(void **state)
{
    static const char *const zones[] = { "America/New_York", "Europe/Dublin",
                                         "Australia/Lord_Howe" };
    struct cron cron = parsed("*/30 * * * *");

    (void) state;
    for (size_t i = 0; i < HW_COUNT(zones); i++) {
        int64_t end = instant("2028-01-01T00:00:00Z");

        for (int64_t at = instant("2027-01-01T00:00:00Z"); at < end;
             at += 30 * MINUTE_MS) {
            assert_int_equal(cron_next(&cron, zones[i], at),
                             at + 30 * MINUTE_MS);
        }
    }
    assert_ticks("30 0-23 * * *", "Europe/Paris",
                 "2027-10-31T02:00:00+02:00 2027-10-31T02:30:00+02:00 "
                 "2027-10-31T02:30:00+01:00");
}

static void mistakes_are_named(void **state)
{
    static const char *const cases[][2] = {
        { "", "5 fields, not 0" },
        { "0 0 0 * * *", "5 fields, not 6" },
        { "@reboot", "5 fields, not 1" },
        { "60 * * * *", "bad minute \"60\"" },
        { "*/0 * * * *", "bad minute" },
        { "*/90 * * * *", "bad minute" },
        { "1, * * * *", "bad minute" },
        { "0 22-2 * * *", "bad hour \"22-2\"" },
        { "0 0 0 * *", "bad day" },
        { "0 0 * mon *", "bad month" },
        { "0 0 * * 8", "bad weekday" },
        { "0 0 30,31 2 *", "none of its months" },
    };
    struct cron cron;
    struct error err;

    (void) state;
    for (size_t i = 0; i < HW_COUNT(cases); i++) {
        assert_int_equal(cron_parse(cases[i][0], &cron, &err), -1);
        assert_non_null(strstr(err.message, cases[i][1]));
    }
    assert_int_equal(cron_check_zone("Europe/Paris", &err), 0);
    assert_int_equal(cron_check_zone("Europe", &err), -1);
    assert_int_equal(cron_check_zone("Europe/Nowhere", &err), -1);
    assert_int_equal(cron_check_zone("zone.tab", &err), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_ranges_lists_and_steps),
        cmocka_unit_test(day_or_weekday),
        cmocka_unit_test(a_fixed_time_runs_once_when_clocks_change),
        cmocka_unit_test(an_interval_keeps_its_pace_all_year),
        cmocka_unit_test(mistakes_are_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
