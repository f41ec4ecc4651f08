#include "common/schemes/signer.h"

struct hw_str hw_signer_str(struct hw_signer *signer,
                            const struct hw_text *text)
{
    signer->failed |= text->failed;
    return text->failed ? hw_cstr("") : hw_text_str(text);
}

/* Goes up to the longest start of the pointer that can take the value. */
struct hw_str hw_signer_set(struct hw_signer *signer, struct hw_str json,
                            struct hw_str pointer, struct hw_str value)
{
    struct hw_json_find find = { .pointer = pointer };
    struct hw_text text = { .pool = signer->pool };
    struct hw_str member = hw_str(NULL, 0);
    const char *after;

    if (hw_json_scan(json, &find, 1) == HW_JSON_INVALID) {
        return json;
    }
    while (find.value.data == NULL) {
        struct hw_text wrapped = { .pool = signer->pool };
        size_t end = find.pointer.len;

        while (pointer.data[--find.pointer.len] != '/') {
        }
        hw_text_puts(&wrapped, "{");
        hw_json_add_string(&wrapped, hw_str(pointer.data + find.pointer.len + 1,
                                            end - find.pointer.len - 1));
        hw_text_puts(&wrapped, ":");
        hw_text_add(&wrapped, value);
        hw_text_puts(&wrapped, "}");
        member = value = hw_signer_str(signer, &wrapped);
        hw_json_scan(json, &find, 1);
    }

    after = find.value.data + find.value.len;
    hw_text_add(&text,
                hw_str(json.data, (size_t) (find.value.data - json.data)));
    if (member.len > 0 && hw_json_is(find.value, '{')
        && hw_str_trim(hw_str(find.value.data + 1, find.value.len - 2)).len) {
        hw_text_add(&text, hw_str(find.value.data, find.value.len - 1));
        hw_text_puts(&text, ",");
        value = hw_str(member.data + 1, member.len - 1);
    }
    hw_text_add(&text, value);
    hw_text_add(&text, hw_str(after, json.len - (size_t) (after - json.data)));
    return hw_signer_str(signer, &text);
}

static struct hw_str with_field(struct hw_signer *signer, struct hw_str before,
                                const char *separator, struct hw_str name,
                                struct hw_str value)
{
    struct hw_text text = { .pool = signer->pool };

    hw_text_add(&text, before);
    hw_text_puts(&text, separator);
    hw_form_encode(&text, name);
    hw_text_puts(&text, "=");
    hw_form_encode(&text, value);
    return hw_signer_str(signer, &text);
}

void hw_signer_put_argument(struct hw_signer *signer, const char *name,
                            struct hw_str value)
{
    struct hw_str url = signer->out->url;

    signer->out->url =
        with_field(signer, url, memchr(url.data, '?', url.len) ? "&" : "?",
                   hw_cstr(name), value);
}

void hw_signer_put(struct hw_signer *signer, const struct hw_selector *place,
                   struct hw_str value)
{
    struct hw_outgoing *out = signer->out;
    struct hw_text quoted = { .pool = signer->pool };

    if (place->source == HW_SELECT_JSON) {
        hw_json_add_string(&quoted, value);
        out->body = hw_signer_set(signer, out->body, place->name,
                                  hw_signer_str(signer, &quoted));
    } else if (place->source == HW_SELECT_FORM) {
        out->body = with_field(signer, out->body, out->body.len ? "&" : "",
                               place->name, value);
    } else if (out->header_count < HW_SIGNED_HEADERS_MAX) {
        out->headers[out->header_count++] = (struct hw_pair){
            hw_str(place->name.data, strcspn(place->name.data, "|")),
            value,
        };
    }
}

void hw_signer_add_hmac(const struct hw_signer *signer, struct hw_text *text,
                        const struct hw_key *key, const struct hw_str *pieces,
                        size_t count)
{
    struct hw_hash hash = key->hmac.inner;
    struct hw_digest digest;

    for (size_t i = 0; i < count; i++) {
        hw_hash_add(&hash, pieces[i]);
    }
    digest = hw_hmac_finish(&key->hmac, &hash);
    hw_encode(text, signer->variant->scheme.encoding, hw_digest_str(&digest));
}

static struct hw_str outgoing_header(void *owner, struct hw_str name)
{
    const struct hw_outgoing *out = owner;

    for (size_t i = 0; i < out->header_count; i++) {
        if (hw_str_equal(out->headers[i].name, name)) {
            return out->headers[i].value;
        }
    }
    return hw_str_is(name, "content-type") ? out->content_type
                                           : hw_str(NULL, 0);
}

/* Evaluates the variant's fields over the request as it now stands. */
static bool look(struct hw_signer *signer)
{
    struct hw_try *try = &signer->check.try;

    try->message = (struct hw_message){
        .content_type = signer->out->content_type,
        .body = signer->out->body,
        .header = outgoing_header,
        .owner = signer->out,
    };
    try->values =
        hw_select(signer->pool, signer->variant->fields, &try->message);
    signer->failed |= try->values == NULL;
    return !signer->failed;
}

static bool body_has_room(const struct hw_signer *signer)
{
    const struct hw_outgoing *out = signer->out;
    struct hw_form form;

    for (size_t i = 0; i < signer->variant->first_read; i++) {
        enum hw_source source = signer->variant->fields.items[i].source;

        if ((source == HW_SELECT_JSON
             && !hw_json_is(hw_json_get(out->body, ""), '{'))
            || (source == HW_SELECT_FORM
                && (!hw_form_init(&form, out->content_type, out->body)
                    || form.multipart))) {
            return false;
        }
    }
    return true;
}

static void stamp(struct hw_signer *signer)
{
    const struct hw_variant *variant = signer->variant;
    const struct hw_selector *place =
        &variant->fields.items[variant->signature_count];
    bool in_ms = variant->scheme.clock == HW_MILLISECONDS;
    struct hw_outgoing *out = signer->out;
    struct hw_text text = { .pool = signer->pool };
    struct hw_str time;

    hw_text_printf(&text, "%lld", (long long) out->now_ms / (in_ms ? 1 : 1000));
    time = hw_signer_str(signer, &text);
    signer->check.try.timestamp = time;
    if (variant->scheme.timestamp == NULL) {
        return;
    }
    /* Linear writes its milliseconds as a number, Mailgun seconds as text. */
    if (place->source == HW_SELECT_JSON && in_ms) {
        out->body = hw_signer_set(signer, out->body, place->name, time);
    } else {
        hw_signer_put(signer, place, time);
    }
}

/* Whatever else must be signed, such as a nonce, is given the id. */
static bool fill_fields(struct hw_signer *signer)
{
    const struct hw_variant *variant = signer->variant;

    for (size_t i = 0; i < variant->part_count; i++) {
        const struct hw_part *part = &variant->parts[i];
        const struct hw_selector *place = &variant->fields.items[part->field];

        if (part->kind == HW_PART_FIELD && !place->optional
            && signer->check.try.values[part->field].len == 0) {
            hw_signer_put(signer, place, signer->out->id);
            if (!look(signer)) {
                return false;
            }
        }
    }
    return true;
}

bool hw_sign_text(struct hw_signer *signer)
{
    const struct hw_scheme *scheme = &signer->variant->scheme;
    const struct hw_try *try = &signer->check.try;
    struct hw_text list = { .pool = signer->pool };

    if (!body_has_room(signer)) {
        return false;
    }
    stamp(signer);
    if (!look(signer) || !fill_fields(signer)
        || hw_expand_text(&signer->check, NULL) != HW_DONE) {
        signer->failed = true;
        return true;
    }

    if (scheme->timestamp_prefix != NULL) {
        hw_text_puts(&list, scheme->timestamp_prefix);
        hw_text_add(&list, try->timestamp);
    }
    for (const struct hw_key *key = signer->variant->keys; key != NULL;
         key = scheme->separator != '\0' ? key->next : NULL) {
        hw_text_add(&list, hw_str(&scheme->separator, list.len > 0));
        hw_text_puts(&list, scheme->prefix);
        hw_signer_add_hmac(signer, &list, key, try->pieces, try->piece_count);
    }
    hw_signer_put(signer, signer->variant->fields.items,
                  hw_signer_str(signer, &list));
    return true;
}

static void put_if_header(struct hw_signer *signer, struct hw_selectors places,
                          struct hw_str value)
{
    if (value.len > 0 && places.count > 0
        && places.items[0].source == HW_SELECT_HEADER) {
        hw_signer_put(signer, places.items, value);
    }
}

bool hw_sign(const struct hw_verifier *verifier, struct hw_outgoing *outgoing,
             const struct hw_pool *pool, struct hw_error *err)
{
    struct hw_signer signer = {
        .out = outgoing,
        .pool = pool,
        .request = { .method = HW_LITERAL("POST"), .url = outgoing->url },
    };
    bool has_key = false;

    for (size_t i = 0; i < verifier->variant_count; i++) {
        const struct hw_variant *variant = &verifier->variants[i];

        if (hw_key_is_public(&variant->scheme)
            || (variant->keys == NULL && verifier->needs_secret)) {
            continue;
        }
        has_key = true;
        hw_check_init(&signer.check, verifier, &signer.request, pool, err);
        signer.variant = signer.check.variant = variant;
        outgoing->header_count = 0;
        put_if_header(&signer, variant->id, outgoing->id);
        put_if_header(&signer, variant->type, outgoing->type);
        if (variant->scheme.mechanism->sign(&signer)) {
            return !signer.failed || hw_fail(err, HW_OUT_OF_MEMORY);
        }
    }
    return hw_fail(err,
                   has_key ? "\"%s\" signs fields of the body, and this body "
                             "cannot hold them: send a JSON object"
                           : "signing as \"%s\" needs a shared secret: a "
                             "public key can only verify",
                   verifier->name);
}
