#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "drainer/base/isolate.h"

enum { COUNT = 1000 };

enum hint { HINT_NONE, HINT_SLOW, HINT_RIGHT, HINT_WRONG };

struct cost {
    size_t tries;
    size_t failures;
    size_t sent;
};

static size_t last_offender(const bool *bad, size_t size)
{
    while (size > 0 && !bad[size - 1]) {
        size--;
    }
    return size > 0 ? size - 1 : NO_SUSPECT;
}

/* Checks that each event is stored or refused, rightly, once and in order. */
static struct cost isolate(const bool *bad, enum hint hint, unsigned *seed)
{
    struct isolation it = { 0 };
    struct cost cost = { 0 };
    size_t next = 0;

    while (next < COUNT) {
        size_t size = isolation_size(&it, COUNT - next);
        size_t offender = last_offender(bad + next, size);
        size_t wrong = (size_t) rand_r(seed) % size;

        cost.tries++;
        cost.failures += offender != NO_SUSPECT;
        cost.sent += size;
        if (offender == NO_SUSPECT) {
            next += size;
            isolation_succeeded(&it, size);
        } else if (isolation_failed(&it, size,
                                    hint == HINT_RIGHT   ? offender
                                    : hint == HINT_WRONG ? wrong
                                                         : NO_SUSPECT,
                                    hint == HINT_SLOW)) {
            assert_true(bad[next++]);
        }
    }
    assert_int_equal(next, COUNT);
    return cost;
}

static void one_offender_takes_few_tries(void **state)
{
    unsigned seed = 1;

    (void) state;
    for (size_t i = 0; i < COUNT; i++) {
        bool bad[COUNT] = { 0 };

        bad[i] = true;
        assert_in_range(isolate(bad, HINT_RIGHT, &seed).tries, 3, 9);
        assert_in_range(isolate(bad, HINT_NONE, &seed).tries, 3, 25);
        assert_in_range(isolate(bad, HINT_SLOW, &seed).failures, 2, 3);
    }
}

static void any_density_costs_little_for_each_event(void **state)
{
    unsigned seed = 2;

    (void) state;
    for (int percent = 0; percent <= 100; percent += 5) {
        bool bad[COUNT];

        for (size_t i = 0; i < COUNT; i++) {
            bad[i] = rand_r(&seed) % 100 < percent;
        }
        for (enum hint hint = HINT_NONE; hint <= HINT_WRONG; hint++) {
            struct cost cost = isolate(bad, hint, &seed);

            assert_in_range(cost.tries, 1, 3 * COUNT);
            assert_in_range(cost.sent, COUNT, 15 * COUNT);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_offender_takes_few_tries),
        cmocka_unit_test(any_density_costs_little_for_each_event),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
