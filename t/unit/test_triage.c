#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>

#include "drainer/deliver/triage.h"

#define RAISED "P0001"
#define TIMEOUT "57014"
#define DEADLOCK "40P01"

static const struct policy usual = { .timeout_ms = 20000,
                                     .backoff = { 1000, 1000 } };
static const struct destination to = { .policy = &usual };
static struct arena arena;

/* A delivery for each letter, which is its key; '-' has none. */
static struct triage claim(const char *keys)
{
    size_t count = strlen(keys);
    struct delivery *all = arena_calloc(&arena, count, sizeof(*all));
    struct triage batch = {
        .to = &to,
        .arena = &arena,
        .claimed = { arena_calloc(&arena, count, sizeof(struct delivery *)),
                     count },
        .end = count,
        .patient = true,
    };

    for (size_t i = 0; i < count; i++) {
        all[i].id = hw_str(&"0123456789"[i], 1);
        all[i].key = keys[i] == '-' ? hw_str(NULL, 0) : hw_str(&keys[i], 1);
        batch.claimed.items[i] = &all[i];
    }
    return batch;
}

static const char *ids(struct deliveries some)
{
    char *text = arena_calloc(&arena, some.count + 1, 1);

    for (size_t i = 0; i < some.count; i++) {
        text[i] = some.items[i]->id.data[0];
    }
    return text;
}

static void run_fails(struct triage *batch, int64_t ran, const char *code)
{
    struct error why = { .from_user = true };

    snprintf(why.code, sizeof(why.code), "%s", code);
    triage_failed(batch, triage_runnable(batch), ran, &why);
}

static void run_succeeds(struct triage *batch, size_t ran)
{
    triage_succeeded(batch, triage_runnable(batch), ran);
}

static void a_failure_holds_back_only_its_key(void **state)
{
    struct triage keyed = claim("ab-ab-");
    struct triage keyless = claim("-a-");

    (void) state;
    run_fails(&keyed, 0, RAISED);
    assert_string_equal(ids(triage_runnable(&keyed)), "1245");
    run_fails(&keyless, 0, RAISED);
    assert_string_equal(ids(triage_runnable(&keyless)), "12");
}

static void what_a_failure_undid_runs_again(void **state)
{
    struct triage batch = claim("abab");

    (void) state;
    run_fails(&batch, 2, RAISED);
    assert_string_equal(ids(triage_runnable(&batch)), "01");
    run_succeeds(&batch, 2);
    assert_string_equal(ids(triage_concluded(&batch)), "012");
}

static void a_failure_behind_an_unfinished_event_does_not_count(void **state)
{
    struct triage batch = claim("baa");

    (void) state;
    run_fails(&batch, 2, RAISED);
    run_succeeds(&batch, 1);
    assert_string_equal(ids(triage_concluded(&batch)), "0");
}

static void an_unknown_culprit_is_found_by_halves(void **state)
{
    struct triage batch = claim("-----");

    (void) state;
    run_fails(&batch, -1, "23503");
    assert_string_equal(ids(triage_runnable(&batch)), "01");
    run_fails(&batch, -1, "23503");
    assert_string_equal(ids(triage_concluded(&batch)), "");
    run_fails(&batch, -1, "23503");
    assert_string_equal(ids(triage_concluded(&batch)), "0");
}

static void an_event_pays_only_for_its_own_failure(void **state)
{
    static const struct {
        const char *keys;
        const char *code;
        bool patient;
        bool alone;
        enum outcome outcome;
    } cases[] = {
        { "--", RAISED, true, false, OUTCOME_FAILED },
        { "--", "40001", true, false, OUTCOME_POSTPONED },
        { "--", TIMEOUT, true, false, OUTCOME_ALONE },
        { "-", TIMEOUT, false, false, OUTCOME_ALONE },
        { "-", TIMEOUT, true, false, OUTCOME_FAILED },
        { "-", DEADLOCK, true, false, OUTCOME_ALONE },
        { "-", DEADLOCK, true, true, OUTCOME_FAILED },
    };

    (void) state;
    for (size_t i = 0; i < HW_COUNT(cases); i++) {
        struct triage batch = claim(cases[i].keys);

        batch.patient = cases[i].patient;
        batch.claimed.items[0]->alone = cases[i].alone;
        run_fails(&batch, 0, cases[i].code);
        assert_int_equal(batch.claimed.items[0]->outcome, cases[i].outcome);
    }
}

static void batches_grow_while_they_are_quick(void **state)
{
    static const struct {
        size_t ran;
        int64_t took_ms;
        int64_t next_size;
    } cases[] = { { 8, 124, 16 }, { 8, 125, 8 }, { 3, 300, 3 } };

    (void) state;
    for (size_t i = 0; i < HW_COUNT(cases); i++) {
        struct triage batch = claim("--------");
        struct pace pace = { .batch_size = 8 };

        run_succeeds(&batch, cases[i].ran);
        triage_adapt(&batch, cases[i].took_ms, &pace);
        assert_int_equal(pace.batch_size, cases[i].next_size);
    }
}

/* So a function that is always slow is cut short only a few times. */
static void after_a_timeout_events_go_singly_until_one_is_quick(void **state)
{
    struct triage shared = claim("--------");
    struct triage lone = claim("-");
    struct pace pace = { .batch_size = 8 };

    (void) state;
    run_fails(&shared, 0, TIMEOUT);
    triage_adapt(&shared, 1000, &pace);
    run_succeeds(&lone, 1);
    triage_adapt(&lone, 1200, &pace);
    assert_int_equal(pace.batch_size, 1);
    assert_int_equal(pace.slow_runs, 1);

    triage_adapt(&lone, 5, &pace);
    assert_int_equal(pace.batch_size, 2);
    assert_int_equal(pace.slow_runs, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failure_holds_back_only_its_key),
        cmocka_unit_test(what_a_failure_undid_runs_again),
        cmocka_unit_test(a_failure_behind_an_unfinished_event_does_not_count),
        cmocka_unit_test(an_unknown_culprit_is_found_by_halves),
        cmocka_unit_test(an_event_pays_only_for_its_own_failure),
        cmocka_unit_test(batches_grow_while_they_are_quick),
        cmocka_unit_test(after_a_timeout_events_go_singly_until_one_is_quick),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);

    arena_free(&arena);
    return failed;
}
