/* Every request in t/vectors.jsonl, through the intake, at its own time. */

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <jansson.h>
#include <stdio.h>

#include "common/encoding.h"
#include "common/intake.h"
#include "common/schemes/check.h"
#include "drainer/base/memory.h"

/* The `policy` cases that we decide otherwise; docs/providers.md says why. */
static const char *const overruled[] = {
    "stripe/future",
    "slack/future",
    "paddle/future",
    "hubspot/future",
    "paddle/one-minute-old",
    "github/upper-case-hex",
    "shopify/missing-webhook-id",
};

struct trial {
    json_t *vector;
    struct arena arena;
    struct hw_pool pool;
    struct hw_verifier verifier;
    struct hw_rules rules;
    struct hw_request request;
};

static struct hw_str text_of(const json_t *object, const char *name)
{
    return hw_cstr(json_string_value(json_object_get(object, name)));
}

static bool has_tag(const json_t *vector, const char *tag)
{
    json_t *each;
    size_t i;

    json_array_foreach (json_object_get(vector, "tags"), i, each) {
        if (strcmp(json_string_value(each), tag) == 0) {
            return true;
        }
    }
    return false;
}

static struct hw_str header(void *owner, struct hw_str name)
{
    json_t *pair;
    size_t i;

    json_array_foreach (json_object_get(owner, "headers"), i, pair) {
        if (hw_str_is_nocase(name,
                             json_string_value(json_array_get(pair, 0)))) {
            return hw_cstr(json_string_value(json_array_get(pair, 1)));
        }
    }
    return hw_str(NULL, 0);
}

static struct hw_str mint(void *owner)
{
    (void) owner;
    return hw_cstr("minted");
}

static void configure(struct trial *t)
{
    static const char *const arguments[] = { "verify_token", "endpoint_id" };
    struct hw_str words[3] = { text_of(t->vector, "provider") };
    struct hw_error err;
    size_t count = 1, i;
    json_t *secret;

    for (i = 0; i < HW_COUNT(arguments); i++) {
        const char *value = text_of(t->vector, arguments[i]).data;

        if (value != NULL) {
            words[count++] =
                hw_cstr(arena_printf(&t->arena, "%s=%s", arguments[i], value));
        }
    }
    assert_true(hw_verifier_init(&t->verifier, words, count, &t->pool, &err));
    json_array_foreach (json_object_get(t->vector, "secrets"), i, secret) {
        assert_true(hw_verifier_add_secret(
            &t->verifier, hw_cstr(json_string_value(secret)), &t->pool, &err));
    }
    /* Boundaries are those of the SDKs, two of which allow less than we do. */
    if (has_tag(t->vector, "boundary") && hw_str_is(words[0], "paddle")) {
        t->verifier.tolerance_ms = 5000;
    }
    if (has_tag(t->vector, "boundary") && hw_str_is(words[0], "linear")) {
        t->verifier.tolerance_ms = 60000;
    }
    t->rules.verifier = &t->verifier;
    assert_true(hw_rules_prepare(&t->rules, &t->pool, &err));
}

static void make_request(struct trial *t)
{
    struct hw_str body = text_of(t->vector, "body_b64");

    t->request = (struct hw_request){
        .message.content_type = header(t->vector, hw_cstr("content-type")),
        .message.body =
            hw_decode(arena_alloc(&t->arena, body.len + 3), HW_BASE64, body),
        .message.header = header,
        .message.owner = t->vector,
        .method = text_of(t->vector, "method"),
        .url = text_of(t->vector, "url"),
        .query = hw_url_query(text_of(t->vector, "url")),
        .now_ms = json_integer_value(json_object_get(t->vector, "now")) * 1000,
    };
}

/* The verdict when the work pauses at every byte. */
static enum hw_result verify_slowly(struct trial *t)
{
    struct hw_check check;
    struct hw_error reason;
    size_t budget;

    hw_check_init(&check, &t->verifier, &t->request, &t->pool, &reason);
    do {
        budget = 1;
    } while (hw_check_run(&check, &budget) == HW_AGAIN);
    return check.result;
}

static const char *fault_in_entries(const json_t *vector,
                                    const struct hw_intake *intake)
{
    json_t *count = json_object_get(vector, "event_count");
    struct hw_str id = text_of(vector, "event_id");
    struct hw_str type = text_of(vector, "event_type");
    const struct hw_str *fields = intake->entries[0].fields;
    struct hw_str got = fields[HW_FIELD_ID];

    if (hw_str_is(text_of(vector, "provider"), "mailgun")) {
        hw_str_split(&(struct hw_str){ got.data, got.len }, ':', &got);
    }
    if (intake->entry_count
        != (size_t) (count ? json_integer_value(count) : 1)) {
        return "wrong number of events";
    }
    if (id.data != NULL && !hw_str_equal(id, got)) {
        return "wrong id";
    }
    return type.data != NULL && !hw_str_equal(type, fields[HW_FIELD_TYPE])
               ? "wrong type"
               : NULL;
}

static const char *fault_in(struct trial *t)
{
    json_t *response = json_object_get(t->vector, "response");
    bool genuine = hw_str_is(text_of(t->vector, "expect"), "accept");
    struct hw_intake *intake =
        hw_intake_start(&t->rules, &t->request, mint, &t->pool);

    for (size_t i = 0; i < HW_COUNT(overruled); i++) {
        if (hw_str_is(text_of(t->vector, "name"), overruled[i])) {
            assert_true(has_tag(t->vector, "policy"));
            genuine = !genuine;
        }
    }
    while (hw_intake_run(intake) == HW_AGAIN) {
    }
    if (verify_slowly(t) != intake->result) {
        return "pausing changes the verdict";
    }
    if (!genuine) {
        return intake->reply.status == 401 ? NULL : "not refused";
    }
    if (intake->result != (response ? HW_HANDSHAKE : HW_ACCEPTED)) {
        return intake->reason.text;
    }
    if (response == NULL) {
        return fault_in_entries(t->vector, intake);
    }
    return intake->reply.status
                       == json_integer_value(
                           json_object_get(response, "status"))
                   && hw_str_equal(intake->reply.body,
                                   text_of(response, "body"))
               ? NULL
               : "wrong answer";
}

static void every_vector_gets_its_verdict(void **state)
{
    FILE *file = fopen("t/vectors.jsonl", "r");
    int count = 0, faults = 0;
    json_t *vector;

    (void) state;
    assert_non_null(file);
    while ((vector = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL)) != NULL) {
        struct trial t = { .vector = vector };
        const char *fault;

        t.pool = arena_pool(&t.arena);
        configure(&t);
        make_request(&t);
        fault = fault_in(&t);
        if (fault != NULL) {
            print_error("%s: %s\n", text_of(vector, "name").data, fault);
            faults++;
        }
        count++;
        hw_verifier_release(&t.verifier);
        arena_free(&t.arena);
        json_decref(vector);
    }
    fclose(file);
    assert_int_equal(count, 356);
    assert_int_equal(faults, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_vector_gets_its_verdict),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
