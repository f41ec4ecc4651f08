/*
 * The first byte picks a scheme and its settings. The rest is the value of
 * every header, the URL and the body, on a line each.
 */

#include <assert.h>

#include "common/intake.h"
#include "drainer/base/memory.h"

static struct hw_str header(void *owner, struct hw_str name)
{
    return hw_str_is(name, "webhook-challenge") ? hw_str(NULL, 0)
                                                : *(struct hw_str *) owner;
}

static struct hw_str mint(void *owner)
{
    (void) owner;
    return hw_cstr("minted");
}

static void take(const struct hw_rules *rules, const struct hw_request *request,
                 const struct hw_pool *pool)
{
    struct hw_intake *intake = hw_intake_start(rules, request, mint, pool);

    while (hw_intake_run(intake) == HW_AGAIN) {
    }
    assert(intake->result != HW_ACCEPTED || !rules->verifier->needs_secret);
    assert((intake->result == HW_ACCEPTED) == (intake->entry_count > 0));
    for (size_t i = 0; i < intake->entry_count; i++) {
        const struct hw_str *fields = intake->entries[i].fields;

        assert(hw_is_text(fields[HW_FIELD_ID]));
        assert(hw_json_scan(fields[HW_FIELD_HEADERS], NULL, 0)
               == HW_JSON_CLEAN);
        assert(!rules->jobs
               || hw_json_scan(fields[HW_FIELD_JOB], NULL, 0) == HW_JSON_CLEAN);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct hw_str secret = HW_LITERAL(
        "e5316b78a3f9fd60486c0eb8d01b8c86f2339a56c15a46ea8226d5ef86b3e258");
    unsigned choice = size > 0 ? data[0] : 0;
    struct hw_str rest =
        hw_str((const char *) data + (size > 0), size - (size > 0));
    struct hw_str word = hw_cstr(hw_scheme_name(choice % 32)), value = { 0 };
    struct hw_verifier verifier;
    struct hw_rules rules = { .verifier = &verifier, .jobs = choice & 32 };
    struct hw_request request = {
        .message = { .header = header, .owner = &value },
        .method = hw_cstr(choice & 128 ? "GET" : "POST"),
        .secrets = &secret,
        .secret_count = 1,
    };
    struct arena arena = { 0 };
    struct hw_pool pool = arena_pool(&arena);
    struct hw_error err;

    if (word.data == NULL) {
        word = hw_cstr("none");
        rules.split = hw_cstr(rules.jobs ? NULL : "");
    }
    hw_str_split(&rest, '\n', &value);
    hw_str_split(&rest, '\n', &request.url);
    request.query = hw_url_query(request.url);
    request.message.content_type = choice & 64 ? hw_cstr(HW_FORM_TYPE) : value;
    request.message.body = rest;
    if (hw_verifier_init(&verifier, &word, 1, &pool, &err)
        && hw_rules_prepare(&rules, &pool, &err)) {
        take(&rules, &request, &pool);
    }
    arena_free(&arena);
    return 0;
}
