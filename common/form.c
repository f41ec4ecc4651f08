#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for memmem() */
#endif

#include "common/form.h"

#include <stdint.h>
#include <stdlib.h>

#include "common/encoding.h"

/* Charged for each field, on top of its bytes. */
enum { FIELD_COST = 32 };

/* How far into a part its headers may reach, and into a field its name. */
enum { HEAD_MAX = 8192 };

/* Takes `expected` from the start of a header's value, up to a ';'. */
static bool take_type(struct hw_str *value, const char *expected)
{
    struct hw_str rest = *value;
    struct hw_str type;

    if (!hw_str_split(&rest, ';', &type)
        || !hw_str_is_nocase(hw_str_trim(type), expected)) {
        return false;
    }
    *value = rest;
    return true;
}

/* The value of one of the parameters `a=b; c="d"`, or absent. */
static struct hw_str parameter(struct hw_str rest, const char *wanted)
{
    struct hw_str name, value, skipped;

    while (hw_str_split(&rest, '=', &name) && rest.data != NULL) {
        if (hw_str_skip(&rest, "\"")) {
            hw_str_split(&rest, '"', &value);
            hw_str_split(&rest, ';', &skipped);
        } else {
            hw_str_split(&rest, ';', &value);
            value = hw_str_trim(value);
        }
        if (hw_str_is_nocase(hw_str_trim(name), wanted)) {
            return value;
        }
    }
    return hw_str(NULL, 0);
}

/* A form would have percent-encoded any of these first characters. */
static bool starts_like_json(struct hw_str body)
{
    hw_str_skip(&body, HW_BOM);
    body = hw_str_trim(hw_str(body.data, body.len < 64 ? body.len : 64));
    return body.len > 0
           && (body.data[0] == '{' || body.data[0] == '['
               || body.data[0] == '"');
}

void hw_form_init_query(struct hw_form *form, struct hw_str query)
{
    *form = (struct hw_form){
        .rest = query,
        .delimiter = "&",
        .delimiter_len = 1,
    };
}

bool hw_form_init(struct hw_form *form, struct hw_str content_type,
                  struct hw_str body)
{
    struct hw_str boundary;

    if (take_type(&content_type, HW_FORM_TYPE)) {
        hw_form_init_query(form, body);
        return !starts_like_json(body);
    }
    if (!take_type(&content_type, "multipart/form-data")) {
        return false;
    }
    boundary = parameter(content_type, "boundary");
    if (boundary.len == 0 || boundary.len + 5 > sizeof(form->delimiter)) {
        return false;
    }
    *form = (struct hw_form){
        .multipart = true,
        .rest = body,
        .delimiter = "\r\n--",
        .delimiter_len = boundary.len + 4,
    };
    memcpy(form->delimiter + 4, boundary.data, boundary.len);
    /* The first delimiter needs no line break before it. */
    form->in_preamble = !hw_str_skip(&form->rest, form->delimiter + 2);
    return true;
}

/* Takes what precedes the next delimiter, or the end, out of form->rest. */
static enum hw_step take_piece(struct hw_form *form, struct hw_str *piece,
                               size_t *budget)
{
    struct hw_str rest = form->rest;
    const char *from = rest.data + form->searched;
    size_t left = rest.len - form->searched;
    size_t starts = left < *budget ? left : *budget;
    size_t reach = starts + form->delimiter_len - 1;
    const char *found = memmem(from, reach < left ? reach : left,
                               form->delimiter, form->delimiter_len);

    hw_spend(budget, FIELD_COST + (found ? (size_t) (found - from) : starts));
    if (found == NULL && starts < left) {
        form->searched += starts;
        return HW_AGAIN;
    }
    form->searched = 0;
    form->rest = hw_str(NULL, 0);
    *piece = rest;
    if (found != NULL) {
        piece->len = (size_t) (found - rest.data);
        form->rest = hw_str(found + form->delimiter_len,
                            rest.len - piece->len - form->delimiter_len);
    }
    return HW_DONE;
}

static void read_pair(struct hw_form *form, struct hw_str piece)
{
    const char *sign =
        memchr(piece.data, '=', piece.len < HEAD_MAX ? piece.len : HEAD_MAX);

    if (piece.len == 0) {
        return;
    }
    form->name = piece;
    form->value = hw_str(piece.data + piece.len, 0);
    if (sign != NULL) {
        form->name.len = (size_t) (sign - piece.data);
        form->value = hw_str(sign + 1, piece.len - form->name.len - 1);
    }
}

static void read_part(struct hw_form *form, struct hw_str part)
{
    const char *blank = memmem(
        part.data, part.len < HEAD_MAX ? part.len : HEAD_MAX, "\r\n\r\n", 4);
    struct hw_str head, line, name;

    if (hw_str_skip(&part, "--")) {
        form->rest = hw_str(NULL, 0);
        return;
    }
    if (blank == NULL) {
        return;
    }
    head = hw_str(part.data, (size_t) (blank - part.data));
    form->value = hw_str(blank + 4, part.len - head.len - 4);
    while (hw_str_split(&head, '\n', &line)) {
        if (hw_str_split(&line, ':', &name)
            && hw_str_is_nocase(name, "content-disposition")
            && take_type(&line, "form-data")
            && parameter(line, "filename").data == NULL) {
            form->name = parameter(line, "name");
        }
    }
}

enum hw_step hw_form_run(struct hw_form *form, size_t *budget)
{
    form->name = hw_str(NULL, 0);
    while (form->name.data == NULL && form->rest.len > 0) {
        struct hw_str piece;

        if (*budget == 0 || take_piece(form, &piece, budget) == HW_AGAIN) {
            return HW_AGAIN;
        }
        if (!form->multipart) {
            read_pair(form, piece);
        } else if (!form->in_preamble) {
            read_part(form, piece);
        }
        form->in_preamble = false;
    }
    return HW_DONE;
}

bool hw_form_next(struct hw_form *form)
{
    size_t budget = SIZE_MAX;

    hw_form_run(form, &budget);
    return form->name.data != NULL;
}

/* Decodes the byte at raw.data[*i]. A stray '%' stands for itself. */
static char decode_one(const struct hw_form *form, struct hw_str raw, size_t *i)
{
    char c = raw.data[(*i)++];
    int byte;

    if (form->multipart) {
        return c;
    }
    if (c == '+') {
        return ' ';
    }
    byte = c == '%' && raw.len - *i >= 2 ? hw_hex_byte(raw.data + *i) : -1;
    if (byte < 0) {
        return c;
    }
    *i += 2;
    return (char) byte;
}

bool hw_form_name_is(const struct hw_form *form, struct hw_str name)
{
    size_t i = 0;

    for (size_t at = 0; at < name.len; at++) {
        if (i == form->name.len
            || decode_one(form, form->name, &i) != name.data[at]) {
            return false;
        }
    }
    return i == form->name.len;
}

enum hw_step hw_form_decode_run(const struct hw_form *form, struct hw_str *raw,
                                struct hw_text *out, size_t *budget)
{
    size_t pause = hw_spend(budget, raw->len);
    size_t i = 0;

    if (hw_text_reserve(out, raw->len) == NULL) {
        return HW_NO_MEMORY;
    }
    while (i < pause) {
        out->data[out->len++] = decode_one(form, *raw, &i);
    }
    *raw = hw_str(raw->data + i, raw->len - i);
    return raw->len == 0 ? HW_DONE : HW_AGAIN;
}

struct hw_str hw_form_decode(const struct hw_form *form,
                             const struct hw_pool *pool, struct hw_str raw)
{
    struct hw_text text = { .pool = pool };
    size_t budget = SIZE_MAX;

    if (form->multipart
        || (memchr(raw.data, '%', raw.len) == NULL
            && memchr(raw.data, '+', raw.len) == NULL)) {
        return raw;
    }
    hw_form_decode_run(form, &raw, &text, &budget);
    return hw_text_str(&text);
}

int hw_pair_compare(const void *left, const void *right)
{
    const struct hw_pair *a = left, *b = right;
    int order = hw_str_compare(a->name, b->name);

    return order != 0 ? order : hw_str_compare(a->value, b->value);
}

/* The values are still raw, so their addresses tell which was sent first. */
static int compare_as_sent(const void *left, const void *right)
{
    const struct hw_pair *a = left, *b = right;
    int order = hw_str_compare(a->name, b->name);

    return order != 0 ? order
                      : (a->value.data > b->value.data)
                            - (a->value.data < b->value.data);
}

bool hw_form_sorted(const struct hw_form *form, const struct hw_pool *pool,
                    struct hw_pair **fields, size_t *count)
{
    struct hw_form reader = *form;
    struct hw_pair *list;
    size_t n = 0;

    *fields = NULL;
    *count = 0;
    while (hw_form_next(&reader)) {
        if (++n > HW_FORM_FIELDS_MAX) {
            return true;
        }
    }
    list = hw_calloc(pool, n, sizeof(*list));
    if (list == NULL) {
        return false;
    }
    reader = *form;
    for (size_t i = 0; i < n && hw_form_next(&reader); i++) {
        list[i].name = hw_form_decode(form, pool, reader.name);
        list[i].value = reader.value;
        if (list[i].name.data == NULL) {
            return false;
        }
    }
    qsort(list, n, sizeof(*list), compare_as_sent);
    for (size_t i = 0; i < n; i++) {
        list[i].value = hw_form_decode(form, pool, list[i].value);
        if (list[i].value.data == NULL) {
            return false;
        }
    }
    *fields = list;
    *count = n;
    return true;
}

bool hw_query_get(const struct hw_pool *pool, struct hw_str query,
                  struct hw_str name, struct hw_str *value)
{
    struct hw_form form;

    *value = hw_str(NULL, 0);
    hw_form_init_query(&form, query);
    while (hw_form_next(&form)) {
        if (hw_form_name_is(&form, name)) {
            *value = hw_form_decode(&form, pool, form.value);
            return value->data != NULL;
        }
    }
    return true;
}

void hw_form_encode(struct hw_text *text, struct hw_str bytes)
{
    for (size_t i = 0; i < bytes.len; i++) {
        char c = bytes.data[i];

        if (hw_is_alnum(c) || c == '-' || c == '.' || c == '_' || c == '~') {
            hw_text_add(text, hw_str(&c, 1));
        } else {
            hw_text_printf(text, "%%%02X", (unsigned char) c);
        }
    }
}
