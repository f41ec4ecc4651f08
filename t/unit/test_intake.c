/* Job documents, times, slices, and running out of memory. */

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/intake.h"
#include "common/time.h"
#include "drainer/base/memory.h"

static struct arena arena;
static size_t allocations_left = SIZE_MAX;
static size_t slices;

/* Fails once, when the count runs out. */
static void *allocate(void *owner, size_t size)
{
    return allocations_left-- == 0 ? NULL : arena_alloc(owner, size);
}

static struct hw_str mint(void *owner)
{
    (void) owner;
    return hw_cstr("minted");
}

/* As jobs, or else split at the root. NULL if memory ran out. */
static struct hw_intake *take(const char *body, bool jobs, size_t allocations)
{
    static const struct hw_pool pool = { allocate, &arena };
    static const struct hw_str none = HW_LITERAL("none");
    struct hw_request request = { .message.body = hw_cstr(body),
                                  .now_ms = 1000 };
    struct hw_verifier verifier;
    struct hw_rules rules = { .verifier = &verifier, .jobs = jobs };
    enum hw_step step = HW_AGAIN;
    struct hw_intake *intake;
    struct hw_error err;

    allocations_left = SIZE_MAX;
    rules.split = hw_cstr(jobs ? NULL : "");
    assert_true(
        hw_selectors_parse(&rules.id, hw_cstr("json:/n hash"), &pool, &err));
    assert_true(hw_verifier_init(&verifier, &none, 1, &pool, &err));
    assert_true(hw_rules_prepare(&rules, &pool, &err));
    allocations_left = allocations;
    intake = hw_intake_start(&rules, &request, mint, &pool);
    for (slices = 0; intake != NULL && step == HW_AGAIN; slices++) {
        step = hw_intake_run(intake);
    }
    return step == HW_DONE ? intake : NULL;
}

static const char *field(const struct hw_intake *intake, enum hw_field which)
{
    return arena_string(&arena, intake->entries[0].fields[which]);
}

static const char chain[] =
    "{\"id\":\"a\",\"type\":\"t\",\"payload\":[ 1.0 ],\"delay\":\"1m\","
    "\"then\":[{\"type\":\"u\",\"payload\":\"\\u0000\",\"delay\":\"1s\"}],"
    "\"catch\":{\"type\":\"v\"}}";

static void a_job_keeps_its_bytes(void **state)
{
    const struct hw_intake *intake = take(chain, true, SIZE_MAX);

    (void) state;
    assert_string_equal(field(intake, HW_FIELD_ID), "a");
    assert_string_equal(field(intake, HW_FIELD_BODY), "[ 1.0 ]");
    assert_string_equal(field(intake, HW_FIELD_JOB),
                        "{\"at\":61000,\"then\":[{\"type\":\"u\",\"body\":"
                        "\"\\\"\\\\u0000\\\"\",\"delay\":1000}],"
                        "\"catch\":{\"type\":\"v\",\"body\":\"{}\"}}");
}

static void a_bad_job_names_its_field(void **state)
{
    static const char *const cases[][2] = {
        { "{", "not JSON" },
        { "[{\"type\":\"t\"},]", "after byte 14:" },
        { "[]", "1 to 10000" },
        { "{}", "\"type\" is missing" },
        { "{\"type\":\"t\",\"dealy\":1}", "\"dealy\" is unknown" },
        { "{\"type\":\"t\",\"delay\":10}", "\"delay\" must" },
        { "{\"type\":\"t\",\"at\":\"2027-02-29T00:00:00Z\"}", "\"at\" must" },
        { "{\"type\":\"t\",\"then\":[{}]}", "\"then[0].type\"" },
        { "[{\"type\":\"t\"},{\"id\":\"\"}]", "job [1]: \"id\"" },
        { "{\"cancel\":\"a\",\"type\":\"t\"}", "cannot go with" },
    };

    (void) state;
    for (size_t i = 0; i < HW_COUNT(cases); i++) {
        const struct hw_intake *intake = take(cases[i][0], true, SIZE_MAX);

        assert_int_equal(intake->reply.status, 400);
        assert_int_equal(intake->entry_count, 0);
        assert_non_null(strstr(intake->reason.text, cases[i][1]));
    }
}

static void a_failed_allocation_is_never_ignored(void **state)
{
    const char *body =
        arena_printf(&arena, "[%s,{\"cancel\":\"\\u0061\"}]", chain);

    (void) state;
    for (int jobs = 0; jobs < 2; jobs++) {
        size_t count = 0;

        while (take(body, jobs, count) == NULL) {
            count++;
        }
        assert_true(count > 5);
        assert_int_equal(allocations_left, 0);
    }
}

static void a_large_body_takes_many_slices(void **state)
{
    enum { BYTES = 20 * HW_SLICE };
    const char *body = arena_printf(
        &arena, "[{\"type\":\"t\",\"payload\":\"%*s\"}]", BYTES, "");

    (void) state;
    for (int jobs = 0; jobs < 2; jobs++) {
        assert_int_equal(take(body, jobs, SIZE_MAX)->entry_count, 1);
        assert_in_range(slices, 60, 110);
    }
}

static void times_and_durations(void **state)
{
    int64_t n;

    (void) state;
    assert_true(hw_time_parse(hw_cstr("2027-01-15T10:00:00.25+02:00"), &n));
    assert_int_equal(n, 1800000000250000);
    assert_true(hw_time_parse(hw_cstr("2000-02-29t00:00:00z"), &n));
    assert_int_equal(n, 951782400000000);
    assert_false(hw_time_parse(hw_cstr("2100-02-29T00:00:00Z"), &n));
    assert_false(hw_time_parse(hw_cstr("2027-01-15T10:00:00"), &n));
    assert_true(hw_duration_parse(hw_cstr("1.5h30m500ms"), &n));
    assert_int_equal(n, 7200500);
    assert_false(hw_duration_parse(hw_cstr("10"), &n));
    assert_false(hw_duration_parse(hw_cstr("99999999999999999w"), &n));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_keeps_its_bytes),
        cmocka_unit_test(a_bad_job_names_its_field),
        cmocka_unit_test(a_failed_allocation_is_never_ignored),
        cmocka_unit_test(a_large_body_takes_many_slices),
        cmocka_unit_test(times_and_durations),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    arena_free(&arena);
    return failures;
}
