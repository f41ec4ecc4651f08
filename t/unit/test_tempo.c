#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "drainer/deliver/tempo.h"

#define NEVER INT64_MAX

static const struct policy usual = { .concurrency = 32,
                                     .batch_size = 1000,
                                     .claim_after_ms = 30000 };

static void when_to_deal(void **state)
{
    static const struct {
        int concurrency;
        int claim_after_ms;
        struct standing calls; /* queued, running, finished, dealt, ready */
        int64_t at;
    } cases[] = {
        /* Idle, and then with work due. */
        { 32, 30000, { 0, 0, 0, 100, NEVER }, NEVER },
        { 32, 30000, { 0, 0, 0, 100, 700 }, 700 },
        { 32, 30000, { 0, 31, 0, 100, 700 }, 700 },
        /* With no slot free, only the lease is renewed. */
        { 32, 30000, { 0, 32, 0, 100, 700 }, 10100 },
        { 32, 30000, { 5, 20, 0, 100, 700 }, 10100 },
        /* A key's next event waits for no company. */
        { 32, 30000, { 0, 31, 1, 100, NEVER }, 100 },
        /* Results gather until half the spare calls are used. */
        { 32, 30000, { 500, 32, 499, 100, NEVER }, 120 },
        { 32, 30000, { 500, 32, 500, 100, NEVER }, 100 },
        /* A long lease rests, though never past its renewal. */
        { 10000, 30000, { 0, 1000, 1, 100, 0 }, 120 },
        { 10000, 30000, { 0, 9000, 1, 100, 0 }, 150 },
        { 10000, 99, { 0, 9000, 1, 100, 0 }, 133 },
    };

    (void) state;
    for (size_t i = 0; i < HW_COUNT(cases); i++) {
        struct policy policy = { .concurrency = cases[i].concurrency,
                                 .claim_after_ms = cases[i].claim_after_ms };

        assert_int_equal(tempo_next_deal(&cases[i].calls, &policy),
                         cases[i].at);
    }
}

static void spare_calls_are_earned_and_bounded(void **state)
{
    struct policy limited = usual;

    (void) state;
    limited.rate = 100;
    assert_int_equal(tempo_spare(0, &usual), 0);
    assert_int_equal(tempo_spare(10, &usual), 30);
    assert_int_equal(tempo_spare(900, &usual), usual.batch_size);
    assert_int_equal(tempo_spare(10, &limited), 0);
}

static void no_call_starts_on_a_lapsed_lease(void **state)
{
    (void) state;
    assert_int_equal(tempo_start_by(0, 5000, &usual), 6000);
    assert_int_equal(tempo_start_by(0, 29500, &usual), 30000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(when_to_deal),
        cmocka_unit_test(spare_calls_are_earned_and_bounded),
        cmocka_unit_test(no_call_starts_on_a_lapsed_lease),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
