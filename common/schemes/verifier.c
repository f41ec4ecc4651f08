/* Turning a scheme's rows and a user's secrets into a verifier. */

#include "common/schemes/table.h"

static const struct {
    const char *name;
    enum hw_part_kind kind;
} placeholders[] = {
    { "body", HW_PART_BODY },
    { "timestamp", HW_PART_TIMESTAMP },
    { "method", HW_PART_METHOD },
    { "url", HW_PART_URL },
    { "decoded_url", HW_PART_DECODED_URL },
};

struct builder {
    struct hw_verifier *verifier;
    struct hw_variant *variant;
    struct hw_selector *fields;
    const struct hw_pool *pool;
    struct hw_error *err;
};

static bool add_fields(struct builder *b, struct hw_str text)
{
    struct hw_selectors list;

    if (!hw_selectors_parse(&list, text, b->pool, b->err)) {
        return false;
    }
    for (size_t i = 0; i < list.count; i++) {
        b->fields[b->variant->fields.count++] = list.items[i];
    }
    return true;
}

static bool read_placeholder(struct builder *b, struct hw_str name,
                             struct hw_part *part)
{
    for (size_t i = 0; i < HW_COUNT(placeholders); i++) {
        if (hw_str_is(name, placeholders[i].name)) {
            part->kind = placeholders[i].kind;
            b->verifier->signs_url |=
                part->kind == HW_PART_URL || part->kind == HW_PART_DECODED_URL;
            return true;
        }
    }
    /* Only variants have it; without an id they are left out. */
    if (hw_str_is(name, "endpoint_id") && b->variant->scheme.name == NULL) {
        part->literal = b->verifier->endpoint_id;
        return true;
    }
    if (memchr(name.data, ':', name.len) == NULL || !hw_is_text(name)
        || memchr(name.data, ' ', name.len) != NULL) {
        return hw_fail(b->err,
                       "signed= cannot have {%.*s}: use {body}, {timestamp}, "
                       "{method}, {url}, {header:Name}, {json:/pointer} or "
                       "{form:field}",
                       HW_SHOW(name));
    }
    part->kind = HW_PART_FIELD;
    part->field = b->variant->fields.count;
    return add_fields(b, name);
}

static bool read_text(struct builder *b, struct hw_str rest)
{
    struct hw_variant *variant = b->variant;

    while (rest.len > 0) {
        struct hw_part *part;
        struct hw_str name;

        if (variant->part_count == HW_PARTS_MAX) {
            return hw_fail(b->err, "signed= has more than %d parts",
                           HW_PARTS_MAX);
        }
        part = &variant->parts[variant->part_count++];
        if (!hw_str_skip(&rest, "{")) {
            part->literal = hw_str(rest.data, strcspn(rest.data, "{"));
            rest = hw_str(rest.data + part->literal.len,
                          rest.len - part->literal.len);
        } else if (!hw_str_split(&rest, '}', &name) || rest.data == NULL) {
            return hw_fail(b->err, "signed= has a { without a }");
        } else if (!read_placeholder(b, name, part)) {
            return false;
        }
    }
    return true;
}

static bool build(struct builder *b)
{
    struct hw_variant *variant = b->variant;
    struct hw_scheme *scheme = &variant->scheme;

    b->fields = hw_calloc(b->pool, HW_FIELDS_MAX, sizeof(*b->fields));
    variant->parts = hw_calloc(b->pool, HW_PARTS_MAX, sizeof(*variant->parts));
    if (b->fields == NULL || variant->parts == NULL) {
        return hw_fail(b->err, HW_OUT_OF_MEMORY);
    }
    variant->fields.items = b->fields;
    scheme->prefix = scheme->prefix == NULL ? "" : scheme->prefix;
    if (scheme->mechanism == NULL) {
        scheme->mechanism = &hw_signed_text;
    }
    b->verifier->signs_url |= scheme->mechanism->signs_url;

    if (!add_fields(b, hw_cstr(scheme->signature))) {
        return false;
    }
    variant->signature_count = variant->fields.count;
    if (!add_fields(b, hw_cstr(scheme->timestamp))
        || !read_text(b, hw_cstr(scheme->text))) {
        return false;
    }
    variant->first_read = variant->fields.count;
    return add_fields(b, hw_cstr(scheme->reads))
           && hw_selectors_parse(&variant->id, hw_cstr(scheme->id), b->pool,
                                 b->err)
           && hw_selectors_parse(&variant->type, hw_cstr(scheme->type), b->pool,
                                 b->err);
}

static struct hw_scheme inherit(struct hw_scheme row,
                                const struct hw_scheme *first)
{
    row.id = row.id != NULL ? row.id : first->id;
    row.type = row.type != NULL ? row.type : first->type;
    row.keep = row.keep != NULL ? row.keep : first->keep;
    row.reply = first->reply;
    return row;
}

static bool fail_unknown(struct hw_str name, const struct hw_pool *pool,
                         struct hw_error *err)
{
    struct hw_text names = { .pool = pool };
    struct hw_str list;

    for (size_t i = 0; hw_scheme_name(i) != NULL; i++) {
        hw_text_printf(&names, " %s", hw_scheme_name(i));
    }
    list = hw_text_str(&names);
    return hw_fail(err, "unknown scheme \"%.*s\": use one of:%.*s",
                   HW_SHOW(name), (int) list.len, list.len ? list.data : "");
}

bool hw_verifier_init(struct hw_verifier *verifier, const struct hw_str *words,
                      size_t count, const struct hw_pool *pool,
                      struct hw_error *err)
{
    struct builder b = { .verifier = verifier, .pool = pool, .err = err };
    struct hw_str name = count > 0 ? words[0] : hw_cstr("");
    size_t row_count;
    const struct hw_scheme *rows = hw_scheme_find(name, &row_count);
    struct hw_scheme first;

    *verifier = (struct hw_verifier){ 0 };
    if (rows == NULL) {
        return fail_unknown(name, pool, err);
    }
    first = rows[0];
    if (!hw_arguments_apply(verifier, &first, words + 1, count - 1, pool,
                            err)) {
        return false;
    }
    verifier->name = first.name;
    verifier->methods = first.methods != NULL ? first.methods : "POST";
    verifier->tolerance_ms =
        first.tolerance_s != 0 ? first.tolerance_s * 1000 : HW_TOLERANCE_OFF;
    verifier->needs_secret = first.mechanism != &hw_nothing;
    verifier->variants = hw_calloc(pool, row_count, sizeof(struct hw_variant));
    if (verifier->variants == NULL) {
        return hw_fail(err, HW_OUT_OF_MEMORY);
    }

    for (size_t i = 0; i < row_count; i++) {
        if (rows[i].text != NULL && strstr(rows[i].text, "{endpoint_id}")
            && verifier->endpoint_id.data == NULL) {
            continue;
        }
        b.variant = &verifier->variants[verifier->variant_count++];
        b.variant->scheme = i == 0 ? first : inherit(rows[i], &first);
        if (!build(&b)) {
            return false;
        }
    }
    return true;
}

/* Sets *taken if the secret has the form that this variant wants. */
static bool add_key(struct hw_variant *variant, struct hw_str secret,
                    const struct hw_pool *pool, bool *taken)
{
    struct hw_key **last = &variant->keys;
    struct hw_key *key;

    if (!hw_key_make(&variant->scheme, secret, pool, &key)) {
        return false;
    }
    if (key != NULL && hw_key_is_public(&variant->scheme)) {
        key->public_key = hw_key_load(&variant->scheme, key);
        key = key->public_key == NULL ? NULL : key;
    }
    while (*last != NULL) {
        last = &(*last)->next;
    }
    *last = key;
    *taken |= key != NULL;
    return true;
}

bool hw_verifier_add_secret(struct hw_verifier *verifier, struct hw_str secret,
                            const struct hw_pool *pool, struct hw_error *err)
{
    const struct hw_scheme *first = &verifier->variants[0].scheme;
    const struct hw_scheme *last =
        &verifier->variants[verifier->variant_count - 1].scheme;
    bool taken = false;

    if (secret.len == 0) {
        return hw_fail(err, "the secret is empty");
    }
    secret = hw_copy(pool, secret);
    for (size_t i = 0; i < verifier->variant_count; i++) {
        if (secret.data == NULL
            || !add_key(&verifier->variants[i], secret, pool, &taken)) {
            return hw_fail(err, HW_OUT_OF_MEMORY);
        }
    }
    return taken
           || hw_fail(err, "a secret for \"%s\" must be %s%s%s", verifier->name,
                      hw_key_description(first),
                      last->key != first->key ? ", or " : "",
                      last->key != first->key ? hw_key_description(last) : "");
}

void hw_verifier_release(struct hw_verifier *verifier)
{
    for (size_t i = 0; i < verifier->variant_count; i++) {
        for (struct hw_key *key = verifier->variants[i].keys; key != NULL;
             key = key->next) {
            EVP_PKEY_free(key->public_key);
            key->public_key = NULL;
        }
    }
}

bool hw_verifier_allows(const struct hw_verifier *verifier,
                        struct hw_str method)
{
    struct hw_str rest = hw_cstr(verifier->methods);
    struct hw_str allowed;

    while (hw_str_split(&rest, ',', &allowed)) {
        if (hw_str_equal(hw_str_trim(allowed), method)) {
            return true;
        }
    }
    return false;
}
