/* The input is JSON, a form, selectors, a time and a secret file. */

#include <assert.h>

#include "common/id.h"
#include "common/payload.h"
#include "common/secrets.h"
#include "common/time.h"
#include "drainer/base/memory.h"

static void as_json(struct hw_str text, const struct hw_pool *pool)
{
    struct hw_json_find find = { .pointer = HW_LITERAL("/a/1/~1") };
    struct hw_json_scan scan;
    struct hw_json_walk walk;
    struct hw_str whole = hw_json_get(text, find.pointer.data);
    size_t budget;

    hw_json_scan_init(&scan, text, &find, 1);
    do {
        budget = 1;
    } while (hw_json_scan_run(&scan, &budget) == HW_AGAIN);
    assert(scan.verdict == hw_json_scan(text, NULL, 0));
    assert(find.value.data == whole.data && find.value.len == whole.len);

    hw_json_walk_init(&walk, text);
    while (hw_json_next(&walk)) {
        assert(hw_json_scan(walk.value, NULL, 0) != HW_JSON_INVALID);
    }
    whole = hw_json_quote(pool, text);
    assert(hw_json_scan(whole, NULL, 0) == HW_JSON_CLEAN);
    assert(!hw_is_text(text) || hw_json_string_is(whole, text));
}

static void as_body(struct hw_str text, const char *type,
                    struct hw_selectors list, const struct hw_pool *pool)
{
    struct hw_message message = { .content_type = hw_cstr(type), .body = text };
    struct hw_str *values, payload, id;
    bool made = hw_payload(pool, &message, list, &values, &payload)
                && hw_id_make(pool, list, values, &id);

    assert(made && id.len <= HW_ID_MAX && hw_is_text(id));
    assert(payload.data == NULL
           || hw_json_scan(payload, NULL, 0) == HW_JSON_CLEAN);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct hw_str text = hw_str((const char *) data, size), secret;
    struct arena arena = { 0 };
    struct hw_pool pool = arena_pool(&arena);
    struct hw_selectors list;
    struct hw_error err;
    int64_t number;

    as_json(text, &pool);
    if (!hw_selectors_parse(&list, text, &pool, &err)) {
        hw_selectors_parse(&list, hw_cstr("?json:/a ?form:a hash"), &pool,
                           &err);
    }
    as_body(text, HW_JSON_TYPE, list, &pool);
    as_body(text, HW_FORM_TYPE, list, &pool);
    as_body(text, "multipart/form-data; boundary=b", list, &pool);
    hw_time_parse(text, &number);
    assert(!hw_duration_parse(text, &number) || number >= 0);
    if (hw_secrets_open(&text, &err)) {
        while (hw_secrets_next(&text, &secret)) {
            assert(secret.len > 0);
        }
    }
    arena_free(&arena);
    return 0;
}
