/* Adyen's way: each item of an array holds a signature of its own fields. */

#include "common/schemes/signer.h"

/* Its place in try.stage. Set to this, the try goes on with next_item(). */
enum { FIND_ITEMS = 1 };

static enum hw_step find_items(struct hw_check *check, size_t *budget)
{
    struct hw_try *try = &check->try;
    enum hw_step step;

    if (!try->begun) {
        struct hw_selector *array = hw_calloc(check->pool, 1, sizeof(*array));

        try->items = hw_alloc(check->pool, sizeof(*try->items));
        if (array == NULL || try->items == NULL) {
            return HW_NO_MEMORY;
        }
        array->source = HW_SELECT_ARRAY;
        array->name = hw_cstr(check->variant->scheme.split);
        hw_selection_init(&check->selection, (struct hw_selectors){ array, 1 },
                          &try->message, check->pool);
    }
    step = hw_selection_run(&check->selection, budget);
    if (step == HW_DONE) {
        hw_json_walk_init(try->items, check->selection.values[0]);
    }
    return step;
}

/* try.round counts the items that have matched. */
static enum hw_step next_item(struct hw_check *check, size_t *budget)
{
    struct hw_try *try = &check->try;

    if (hw_json_walk_run(try->items, budget) == HW_AGAIN) {
        return HW_AGAIN;
    }
    try->message = (struct hw_message){ .body = try->items->value };
    try->over = try->items->value.data == NULL;
    if (try->over && try->round == 0) {
        return hw_refuse(check, HW_NO_SIGNATURE,
                         "the body has no items in \"%s\"",
                         check->variant->scheme.split);
    }
    return HW_DONE;
}

static enum hw_step repeat(struct hw_check *check, size_t *budget)
{
    (void) budget;
    check->try.round++;
    check->try.stage = FIND_ITEMS;
    return HW_DONE;
}

static bool sign(struct hw_signer *signer)
{
    const char *pointer = signer->variant->scheme.split;
    struct hw_text items = { .pool = signer->pool };
    struct hw_outgoing *out = signer->out;
    struct hw_str body = out->body;
    struct hw_json_walk walk;

    hw_json_walk_init(&walk, hw_json_get(body, pointer));
    while (hw_json_next(&walk)) {
        out->body = walk.value;
        hw_sign_text(signer);
        hw_text_puts(&items, items.len == 0 ? "[" : ",");
        hw_text_add(&items, out->body);
    }
    if (items.len == 0 && !items.failed) {
        return false;
    }
    hw_text_puts(&items, "]");
    out->body = hw_signer_set(signer, body, hw_cstr(pointer),
                              hw_signer_str(signer, &items));
    return true;
}

const struct hw_mechanism hw_signed_items = {
    .stages = { find_items, next_item, hw_select_fields, hw_read_signatures,
                hw_expand_text, hw_match, repeat },
    .sign = sign,
};
