/* Evaluating a list of selectors, in stages that can each pause. */

#include "common/selector.h"

#include "common/encoding.h"

static bool reads_json(const struct hw_selector *selector)
{
    return selector->source == HW_SELECT_JSON
           || selector->source == HW_SELECT_ARRAY;
}

static bool uses(const struct hw_selection *s, enum hw_source source)
{
    for (size_t i = 0; i < s->list.count; i++) {
        if (s->list.items[i].source == source) {
            return true;
        }
    }
    return false;
}

struct hw_str hw_message_header(const struct hw_message *message,
                                struct hw_str names)
{
    struct hw_str found = hw_str(NULL, 0);
    struct hw_str name;

    while (message->header != NULL && hw_str_split(&names, '|', &name)) {
        struct hw_str value = message->header(message->owner, name);

        found = value.data != NULL ? value : found;
    }
    return found;
}

static enum hw_step ask_caller(struct hw_selection *s, size_t *budget)
{
    const struct hw_message *message = s->message;

    (void) budget;
    s->values = hw_calloc(s->pool, s->list.count, sizeof(*s->values));
    if (s->values == NULL) {
        return HW_NO_MEMORY;
    }
    for (size_t i = 0; i < s->list.count; i++) {
        const struct hw_selector *selector = &s->list.items[i];

        if (selector->source == HW_SELECT_HEADER) {
            s->values[i] = hw_message_header(message, selector->name);
        } else if (selector->source == HW_SELECT_VARIABLE
                   && message->variable != NULL) {
            s->values[i] = message->variable(message->owner, selector);
        }
        s->find_count += reads_json(selector);
    }
    s->wants_json |= s->find_count > 0;
    s->is_form =
        (s->wants_json || uses(s, HW_SELECT_FORM))
        && hw_form_init(&s->form, message->content_type, message->body);
    return HW_DONE;
}

/* Leaves the raw text of a lone `payload` field in s->rest. */
static enum hw_step read_form(struct hw_selection *s, size_t *budget)
{
    while (s->is_form) {
        if (hw_form_run(&s->form, budget) == HW_AGAIN) {
            return HW_AGAIN;
        }
        if (s->form.name.data == NULL) {
            break;
        }
        s->rest = hw_str(NULL, 0);
        if (s->field_count++ == 0 && s->wants_json
            && hw_form_name_is(&s->form, hw_cstr("payload"))) {
            s->rest = s->form.value;
        }
        for (size_t i = 0; i < s->list.count; i++) {
            if (s->list.items[i].source == HW_SELECT_FORM
                && hw_form_name_is(&s->form, s->list.items[i].name)) {
                s->values[i] = s->form.value;
            }
        }
    }
    return HW_DONE;
}

static enum hw_step decode_payload(struct hw_selection *s, size_t *budget)
{
    if (s->rest.len == 0) {
        return HW_DONE;
    }
    return hw_form_decode_run(&s->form, &s->rest, &s->json, budget);
}

static enum hw_step start_scan(struct hw_selection *s, size_t *budget)
{
    size_t count = 0;

    (void) budget;
    if (!s->wants_json) {
        return HW_DONE;
    }
    s->finds = hw_calloc(s->pool, s->find_count, sizeof(*s->finds));
    if (s->finds == NULL) {
        return HW_NO_MEMORY;
    }
    for (size_t i = 0; i < s->list.count; i++) {
        if (reads_json(&s->list.items[i])) {
            s->finds[count++].pointer = s->list.items[i].name;
        }
    }
    hw_json_scan_init(&s->scan,
                      s->is_form ? hw_text_str(&s->json) : s->message->body,
                      s->finds, count);
    return HW_DONE;
}

static enum hw_step scan(struct hw_selection *s, size_t *budget)
{
    return s->wants_json ? hw_json_scan_run(&s->scan, budget) : HW_DONE;
}

static enum hw_step decode_values(struct hw_selection *s, size_t *budget)
{
    const struct hw_json_find *find = s->finds;

    for (size_t i = 0; i < s->list.count; i++) {
        enum hw_source source = s->list.items[i].source;
        struct hw_str *value = &s->values[i];

        if (reads_json(&s->list.items[i])) {
            *value = find++->value;
        }
        if (source == HW_SELECT_ARRAY) {
            *value = hw_json_is(*value, '[') ? *value : hw_str(NULL, 0);
            continue;
        }
        if (value->data == NULL || value->len > HW_VALUE_MAX) {
            *value = hw_str(NULL, 0);
        } else if (source == HW_SELECT_FORM) {
            *value = hw_form_decode(&s->form, s->pool, *value);
            if (value->data == NULL) {
                return HW_NO_MEMORY;
            }
        } else if (source == HW_SELECT_JSON
                   && !hw_json_decode(s->pool, *value, value)) {
            return HW_NO_MEMORY;
        }
        hw_spend(budget, value->len);
    }
    s->rest = s->message->body;
    return HW_DONE;
}

static enum hw_step hash_body(struct hw_selection *s, size_t *budget)
{
    struct hw_text hex = { .pool = s->pool };
    struct hw_digest digest;

    if (!uses(s, HW_SELECT_HASH)) {
        return HW_DONE;
    }
    if (s->rest.len == s->message->body.len) {
        hw_hash_init(&s->hash, HW_SHA256);
    }
    if (hw_hash_run(&s->hash, &s->rest, budget) == HW_AGAIN) {
        return HW_AGAIN;
    }
    digest = hw_hash_finish(&s->hash);
    hw_encode(&hex, HW_HEX, hw_digest_str(&digest));
    for (size_t i = 0; i < s->list.count; i++) {
        if (s->list.items[i].source == HW_SELECT_HASH) {
            s->values[i] = hw_text_str(&hex);
        }
    }
    return hex.failed ? HW_NO_MEMORY : HW_DONE;
}

static enum hw_step (*const stages[])(struct hw_selection *, size_t *) = {
    ask_caller, read_form,     decode_payload, start_scan,
    scan,       decode_values, hash_body,
};

void hw_selection_init(struct hw_selection *selection, struct hw_selectors list,
                       const struct hw_message *message,
                       const struct hw_pool *pool)
{
    *selection = (struct hw_selection){
        .scan.verdict = HW_JSON_INVALID,
        .list = list,
        .message = message,
        .pool = pool,
        .json.pool = pool,
    };
}

enum hw_step hw_selection_run(struct hw_selection *selection, size_t *budget)
{
    for (; selection->stage < HW_COUNT(stages); selection->stage++) {
        enum hw_step step = stages[selection->stage](selection, budget);

        if (step != HW_DONE) {
            return step;
        }
    }
    return HW_DONE;
}

struct hw_str *hw_select(const struct hw_pool *pool, struct hw_selectors list,
                         const struct hw_message *message)
{
    struct hw_selection selection;
    size_t budget = SIZE_MAX;

    hw_selection_init(&selection, list, message, pool);
    return hw_selection_run(&selection, &budget) == HW_DONE ? selection.values
                                                            : NULL;
}
