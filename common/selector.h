/* Selectors say where in a message a value is. id.h makes ids of values. */

#ifndef HW_SELECTOR_H
#define HW_SELECTOR_H

#include "common/digest.h"
#include "common/form.h"
#include "common/json.h"

/* A longer value counts as missing, as decoding one cannot pause. */
enum { HW_VALUE_MAX = 1024 * 1024 };

enum hw_source {
    HW_SELECT_JSON,     /* json:/pointer */
    HW_SELECT_HEADER,   /* header:Name */
    HW_SELECT_FORM,     /* form:field */
    HW_SELECT_HASH,     /* hash */
    HW_SELECT_VARIABLE, /* $name, which only nginx has */
    HW_SELECT_ARRAY     /* an array's own text, for splitting */
};

struct hw_selector {
    struct hw_str name; /* the pointer, or a name; a header's in lower case */
    size_t index;       /* the caller's, to find a variable by */
    enum hw_source source;
    bool optional; /* an id may lack this part */
};

struct hw_selectors {
    const struct hw_selector *items;
    size_t count;
};

/* Keeps a copy of the name in the pool. */
bool hw_selector_parse(struct hw_selector *selector, struct hw_str text,
                       const struct hw_pool *pool, struct hw_error *err);

/* A header's name in lower case; absent if it cannot be one. */
struct hw_str hw_header_name(struct hw_str name, const struct hw_pool *pool,
                             struct hw_error *err);

/* The name in "$name" or "${name}"; absent if the text is anything else. */
struct hw_str hw_variable_name(struct hw_str text);

/* Parses selectors that spaces separate. A "?" before one makes it optional. */
bool hw_selectors_parse(struct hw_selectors *list, struct hw_str text,
                        const struct hw_pool *pool, struct hw_error *err);

/* The callbacks may be NULL, and return absent for what is not there. */
struct hw_message {
    struct hw_str content_type;
    struct hw_str body;
    /* The name is in lower case. */
    struct hw_str (*header)(void *owner, struct hw_str name);
    struct hw_str (*variable)(void *owner, const struct hw_selector *selector);
    void *owner;
};

/*
 * Presets give a header several names, as "webhook-id|svix-id". The last one
 * that the message has counts.
 */
struct hw_str hw_message_header(const struct hw_message *message,
                                struct hw_str names);

/*
 * Evaluates a list with at most one scan of the JSON, which is the body or a
 * form's lone `payload` field. Strings are decoded, null is missing, and any
 * other value is its text. Of repeated keys or fields, the last counts.
 */
struct hw_selection {
    struct hw_str *values;    /* one for each selector; absent if missing */
    bool wants_json;          /* set it to scan even if no selector needs to */
    struct hw_json_scan scan; /* if it ran; else its verdict is invalid */

    struct hw_selectors list;
    const struct hw_message *message;
    const struct hw_pool *pool;
    size_t stage;
    struct hw_json_find *finds;
    struct hw_str rest;
    struct hw_text json;
    struct hw_form form;
    size_t field_count;
    size_t find_count;
    bool is_form;
    struct hw_hash hash;
};

/* Borrows its arguments. */
void hw_selection_init(struct hw_selection *selection, struct hw_selectors list,
                       const struct hw_message *message,
                       const struct hw_pool *pool);
enum hw_step hw_selection_run(struct hw_selection *selection, size_t *budget);

/* The same, in one go. Returns the values, or NULL if memory runs out. */
struct hw_str *hw_select(const struct hw_pool *pool, struct hw_selectors list,
                         const struct hw_message *message);

#endif
