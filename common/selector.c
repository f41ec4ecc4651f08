/* Parsing selectors. selection.c evaluates them. */

#include "common/selector.h"

struct hw_str hw_header_name(struct hw_str name, const struct hw_pool *pool,
                             struct hw_error *err)
{
    char *lower;

    if (!hw_is_header_name(name)) {
        hw_fail(err, "\"%.*s\" is not a header name, such as X-Request-Id",
                HW_SHOW(name));
        return hw_str(NULL, 0);
    }
    lower = hw_calloc(pool, name.len + 1, 1);
    if (lower == NULL) {
        hw_fail(err, HW_OUT_OF_MEMORY);
        return hw_str(NULL, 0);
    }
    for (size_t i = 0; i < name.len; i++) {
        char c = name.data[i];

        lower[i] = (char) (hw_is_alnum(c) ? c | 0x20 : c);
    }
    return hw_str(lower, name.len);
}

struct hw_str hw_variable_name(struct hw_str text)
{
    if (hw_str_skip(&text, "${")) {
        if (text.len == 0 || text.data[--text.len] != '}') {
            return hw_str(NULL, 0);
        }
    } else if (!hw_str_skip(&text, "$")) {
        return hw_str(NULL, 0);
    }
    return hw_is_word(text, "_") ? text : hw_str(NULL, 0);
}

bool hw_selector_parse(struct hw_selector *selector, struct hw_str text,
                       const struct hw_pool *pool, struct hw_error *err)
{
    struct hw_str name = text;
    struct hw_str kind = hw_str(NULL, 0);

    *selector = (struct hw_selector){ 0 };
    hw_str_split(&name, ':', &kind);

    if (hw_str_is_nocase(kind, "header") && name.data != NULL) {
        selector->source = HW_SELECT_HEADER;
        selector->name = hw_header_name(name, pool, err);
        return selector->name.data != NULL;
    }
    if (hw_str_is_nocase(kind, "json") && name.data != NULL) {
        selector->source = HW_SELECT_JSON;
        if (!hw_json_pointer_valid(name)) {
            return hw_fail(err,
                           "\"%.*s\" needs a JSON pointer, such as "
                           "json:/data/id, in which ~ is written ~0",
                           HW_SHOW(text));
        }
    } else if (hw_str_is_nocase(kind, "form") && name.len > 0) {
        selector->source = HW_SELECT_FORM;
    } else if (hw_str_is_nocase(text, "hash")) {
        selector->source = HW_SELECT_HASH;
    } else if (hw_variable_name(text).data != NULL) {
        selector->source = HW_SELECT_VARIABLE;
        name = hw_variable_name(text);
    } else {
        return hw_fail(err,
                       "\"%.*s\" is not a selector: use json:/pointer, "
                       "header:Name, form:field, hash or, in nginx, one "
                       "$variable",
                       HW_SHOW(text));
    }
    selector->name = hw_copy(pool, name);
    return selector->name.data != NULL || hw_fail(err, HW_OUT_OF_MEMORY);
}

static bool take_word(struct hw_str *text, struct hw_str *word)
{
    *text = hw_str_trim(*text);
    *word = hw_str(text->data, 0);
    while (text->len > 0 && !hw_is_space(text->data[0])) {
        *text = hw_str(text->data + 1, text->len - 1);
        word->len++;
    }
    return word->len > 0;
}

bool hw_selectors_parse(struct hw_selectors *list, struct hw_str text,
                        const struct hw_pool *pool, struct hw_error *err)
{
    struct hw_selector *items;
    struct hw_str word;
    size_t count = 0;

    for (struct hw_str rest = text; take_word(&rest, &word);) {
        count++;
    }
    items = hw_calloc(pool, count, sizeof(*items));
    if (items == NULL) {
        return hw_fail(err, HW_OUT_OF_MEMORY);
    }
    *list = (struct hw_selectors){ items, count };
    for (; take_word(&text, &word); items++) {
        bool optional = hw_str_skip(&word, "?");

        if (!hw_selector_parse(items, word, pool, err)) {
            return false;
        }
        items->optional = optional;
    }
    return true;
}
