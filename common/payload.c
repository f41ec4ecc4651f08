#include "common/payload.h"

/* Adds one member for the fields of the first name. Returns their number. */
static size_t add_member(struct hw_text *text, const struct hw_pair *fields,
                         size_t count)
{
    size_t same = 1;

    while (same < count && hw_str_equal(fields[same].name, fields[0].name)) {
        same++;
    }
    hw_json_add_string(text, fields[0].name);
    hw_text_puts(text, same > 1 ? ":[" : ":");
    for (size_t i = 0; i < same; i++) {
        hw_text_puts(text, i == 0 ? "" : ",");
        hw_json_add_string(text, fields[i].value);
    }
    hw_text_puts(text, same > 1 ? "]" : "");
    return same;
}

static bool form_payload(const struct hw_pool *pool, const struct hw_form *form,
                         struct hw_str *payload)
{
    struct hw_text text = { .pool = pool };
    struct hw_pair *fields;
    size_t count;

    if (!hw_form_sorted(form, pool, &fields, &count)) {
        return false;
    }
    if (count == 0) {
        return true;
    }
    for (size_t i = 0; i < count;) {
        hw_text_puts(&text, i == 0 ? "{" : ",");
        i += add_member(&text, fields + i, count - i);
    }
    hw_text_puts(&text, "}");
    *payload = hw_text_str(&text);
    return !text.failed;
}

bool hw_payload(const struct hw_pool *pool, const struct hw_message *message,
                struct hw_selectors list, struct hw_str **values,
                struct hw_str *payload)
{
    bool wanted = payload != NULL && message->body.len <= HW_PAYLOAD_MAX;
    struct hw_selection selection;
    size_t budget = SIZE_MAX;
    struct hw_form form;

    hw_selection_init(&selection, list, message, pool);
    selection.wants_json = wanted;
    if (hw_selection_run(&selection, &budget) != HW_DONE) {
        return false;
    }
    *values = selection.values;
    if (payload != NULL) {
        *payload = hw_str(NULL, 0);
    }
    if (!wanted || selection.scan.containers > HW_PAYLOAD_CONTAINERS_MAX
        || selection.scan.values > HW_PAYLOAD_VALUES_MAX) {
        return true;
    }

    if (selection.scan.verdict == HW_JSON_CLEAN) {
        *payload = selection.scan.value;
        return true;
    }
    if (selection.scan.verdict == HW_JSON_REPAIRABLE) {
        *payload = hw_json_repair(pool, selection.scan.value);
        return payload->data != NULL;
    }
    return !hw_form_init(&form, message->content_type, message->body)
           || form_payload(pool, &form, payload);
}
