#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/str.h"
#include "drainer/base/failure.h"

static const struct backoff BACKOFF = { 1000, 1000 };

static const struct {
    const char *cause;
    enum site site;
    enum failure_kind kind;
} cases[] = {
    { CAUSE_UNSENT, IN_CALL, FAILURE_UNREACHABLE },
    { "429", IN_CALL, FAILURE_POSTPONED },
    { CAUSE_RETRY_AFTER, IN_CALL, FAILURE_POSTPONED },
    { "502", IN_CALL, FAILURE_DOUBTFUL },
    { "504", IN_CALL, FAILURE_DOUBTFUL },
    { CAUSE_RESET, IN_CALL, FAILURE_DOUBTFUL },
    { "400", IN_CALL, FAILURE_REJECTED }, /* starts like SQLSTATE class 40 */
    { "500", IN_CALL, FAILURE_REJECTED },
    { CAUSE_TIMEOUT, IN_CALL, FAILURE_REJECTED },
    { "40001", IN_APPLY, FAILURE_DOUBTFUL },
    { "42P01", IN_APPLY, FAILURE_DOUBTFUL },
    { "P0001", IN_APPLY, FAILURE_REJECTED },
    { "57014", IN_APPLY, FAILURE_REJECTED },
    { "57014", IN_STORE, FAILURE_DOUBTFUL },
    { "23502", IN_APPLY, FAILURE_REJECTED },
    { "23502", IN_STORE, FAILURE_DOUBTFUL },
    { "23514", IN_STORE, FAILURE_REJECTED },
};

static void each_kind_spends_as_the_table_says(void **state)
{
    (void) state;
    for (size_t i = 0; i < 2 * HW_COUNT(cases); i++) {
        enum failure_kind kind = cases[i / 2].kind;
        struct tries tries = { 2, .others_succeeded = i % 2, .alone = true };
        struct failure failure = failure_judge(
            cases[i / 2].site, cases[i / 2].cause, tries, 3, BACKOFF);
        bool spends = kind == FAILURE_REJECTED
                      || (kind == FAILURE_DOUBTFUL && tries.others_succeeded);

        assert_int_equal(failure.kind, kind);
        assert_int_equal(failure.attempt, spends ? 3 : 0);
        assert_int_equal(failure.dead, spends);
        assert_int_equal(failure.delay_ms,
                         spends || kind == FAILURE_UNREACHABLE ? 0 : 1000);
    }
}

static void a_timeout_beside_others_costs_nothing(void **state)
{
    struct failure failure =
        failure_judge(IN_APPLY, "57014",
                      (struct tries){ .others_succeeded = true }, 1, BACKOFF);

    (void) state;
    assert_int_equal(failure.kind, FAILURE_INTERRUPTED);
    assert_true(failure.alone);
    assert_false(failure.dead || failure.attempt > 0 || failure.delay_ms > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_spends_as_the_table_says),
        cmocka_unit_test(a_timeout_beside_others_costs_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
