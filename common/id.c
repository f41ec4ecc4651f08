#include "common/id.h"

#include <stdio.h>

#include "common/encoding.h"

struct hw_str hw_id_hash(const struct hw_pool *pool, struct hw_str bytes)
{
    struct hw_digest digest = hw_sha256(bytes);
    struct hw_text text = { .pool = pool };

    hw_encode(&text, HW_HEX, hw_digest_str(&digest));
    return hw_text_str(&text);
}

struct hw_str hw_id_safe(const struct hw_pool *pool, struct hw_str bytes)
{
    if (bytes.len > HW_ID_MAX || !hw_is_text(bytes)) {
        return hw_id_hash(pool, bytes);
    }
    return bytes.len == 0 ? hw_cstr("") : bytes;
}

static void add_escaped(struct hw_text *text, struct hw_str part)
{
    char *out = hw_text_reserve(text, part.len * 2);

    for (size_t i = 0; out != NULL && i < part.len; i++) {
        if (part.data[i] == ':' || part.data[i] == '\\') {
            text->data[text->len++] = '\\';
        }
        text->data[text->len++] = part.data[i];
    }
}

/* Without a suffix, a lone value stays as it is. */
static bool make_id(const struct hw_pool *pool, struct hw_selectors list,
                    const struct hw_str *values, const char *suffix,
                    struct hw_str *id)
{
    struct hw_text text = { .pool = pool };
    bool any = false;

    *id = hw_str(NULL, 0);
    for (size_t i = 0; i < list.count; i++) {
        if (values[i].len == 0 && !list.items[i].optional) {
            return true;
        }
        any |= values[i].len > 0;
    }
    if (!any) {
        return true;
    }
    if (list.count == 1 && suffix == NULL) {
        *id = hw_id_safe(pool, values[0]);
        return id->data != NULL;
    }

    for (size_t i = 0; i < list.count; i++) {
        hw_text_puts(&text, i == 0 ? "" : ":");
        add_escaped(&text, values[i]);
    }
    hw_text_puts(&text, suffix != NULL ? suffix : "");
    if (!text.failed) {
        *id = hw_id_safe(pool, hw_text_str(&text));
    }
    return id->data != NULL;
}

bool hw_id_make(const struct hw_pool *pool, struct hw_selectors list,
                const struct hw_str *values, struct hw_str *id)
{
    return make_id(pool, list, values, NULL, id);
}

bool hw_id_make_escaped(const struct hw_pool *pool, struct hw_selectors list,
                        const struct hw_str *values, struct hw_str *id)
{
    return make_id(pool, list, values, "", id);
}

bool hw_id_make_indexed(const struct hw_pool *pool, struct hw_selectors list,
                        const struct hw_str *values, size_t index,
                        struct hw_str *id)
{
    char suffix[24];

    snprintf(suffix, sizeof(suffix), ":%zu", index);
    return make_id(pool, list, values, suffix, id);
}
