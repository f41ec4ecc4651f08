#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/durability.h"

/* A NULL value is one that Redis did not give. */
static struct hw_durability configured(const char *appendonly,
                                       const char *fsync, const char *pauses,
                                       const char *policy)
{
    const char *values[] = { appendonly, fsync, pauses, policy };
    struct hw_durability facts = { 0 };

    hw_durability_note(&facts, hw_cstr("appendonly-x"), hw_cstr("no"));
    for (size_t i = 0; i < HW_COUNT(values); i++) {
        if (values[i] != NULL) {
            hw_durability_note(&facts, hw_durability_query[2 + i],
                               hw_cstr(values[i]));
        }
    }
    return facts;
}

static void test_verdicts(void **state)
{
    const struct {
        struct hw_durability facts;
        enum hw_safety disk, trust;
    } cases[] = {
        { configured("yes", "always", "no", "noeviction"), HW_SAFE, HW_SAFE },
        { configured("yes", "always", "no", "volatile-ttl"), HW_SAFE, HW_SAFE },
        { configured("no", "always", "no", "noeviction"), HW_UNSAFE, HW_SAFE },
        { configured("yes", "no", "no", "noeviction"), HW_UNSAFE, HW_SAFE },
        { configured("yes", "always", "yes", NULL), HW_UNSAFE, HW_SAFE },
        { configured(NULL, NULL, NULL, "optimistic-volatile"), HW_UNSAFE,
          HW_UNSAFE },
        { configured(NULL, NULL, NULL, "allkeys-lfu"), HW_UNSAFE, HW_UNSAFE },
        { configured("yes", NULL, "no", "noeviction"), HW_SAFETY_UNKNOWN,
          HW_SAFE },
        { configured(NULL, NULL, NULL, NULL), HW_SAFETY_UNKNOWN, HW_SAFE },
    };

    (void) state;
    for (size_t i = 0; i < HW_COUNT(cases); i++) {
        assert_int_equal(hw_durability_judge(&cases[i].facts, true),
                         cases[i].disk);
        assert_int_equal(hw_durability_judge(&cases[i].facts, false),
                         cases[i].trust);
    }
}

static void test_info(void **state)
{
    struct hw_durability facts = { 0 };

    (void) state;
    hw_durability_note_info(&facts, hw_cstr("aof_rewrite_in_progress:0\r\n"));
    assert_false(facts.rewriting);
    hw_durability_note_info(&facts, hw_cstr("# Memory\r\n"
                                            "maxmemory_policy:allkeys-lru\r\n"
                                            "aof_rewrite_scheduled:1\r\n"));
    assert_true(facts.rewriting);
    assert_int_equal(hw_durability_judge(&facts, false), HW_UNSAFE);
}

static void test_advice(void **state)
{
    struct hw_durability facts = configured("no", "no", "yes", "allkeys-lru");
    char text[HW_DURABILITY_TEXT_MAX];

    (void) state;
    assert_string_equal(hw_durability_fix(&facts, true, text),
                        "CONFIG SET appendonly yes; "
                        "CONFIG SET appendfsync always; "
                        "CONFIG SET no-appendfsync-on-rewrite no; "
                        "CONFIG SET maxmemory-policy noeviction; "
                        "CONFIG REWRITE");
    assert_string_equal(
        hw_durability_fix(&facts, false, text),
        "CONFIG SET maxmemory-policy noeviction; CONFIG REWRITE");
    assert_string_equal(hw_durability_problem(&facts, false, text),
                        "it may evict whole streams when full");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_verdicts),
        cmocka_unit_test(test_info),
        cmocka_unit_test(test_advice),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
