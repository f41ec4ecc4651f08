/* What most senders do: sign a text made of the body and a few fields. */

#include "common/schemes/signer.h"

#include "common/time.h"

/* Verifying with a public key is slow: it is charged as this many bytes. */
enum { PUBLIC_KEY_COST = HW_SLICE / 8, PUBLIC_SIGNATURES_MAX = 4 };

/* Verifying one cannot pause, and takes a few milliseconds at this size. */
enum { ED25519_BODY_BYTES_MAX = 4 * 1024 * 1024 };

/* No signature takes more characters than this. */
enum { SIGNATURE_TEXT_MAX = 256 };

/* Later than this, a count of seconds would be in the year 5138. */
static const int64_t seconds_max = 100000000000;

enum hw_step hw_select_fields(struct hw_check *check, size_t *budget)
{
    const struct hw_scheme *scheme = &check->variant->scheme;
    enum hw_step step;

    if (!check->try.begun) {
        hw_selection_init(&check->selection, check->variant->fields,
                          &check->try.message, check->pool);
    }
    step = hw_selection_run(&check->selection, budget);
    check->try.values = check->selection.values;
    if (step == HW_DONE && scheme->greet != NULL && !scheme->greet(check)) {
        return HW_NO_MEMORY;
    }
    return step;
}

bool hw_add_signature(struct hw_check *check, struct hw_str text)
{
    struct hw_try *try = &check->try;
    struct hw_str *signatures;
    struct hw_str bytes;

    if (text.len > SIGNATURE_TEXT_MAX
        || try->signature_count == HW_SIGNATURES_MAX) {
        return true;
    }
    /* The longer list, and after it the new one's bytes. */
    signatures =
        hw_alloc(check->pool, (try->signature_count + 1) * sizeof(*signatures)
                                  + text.len + 3);
    if (signatures == NULL) {
        return false;
    }
    bytes = hw_decode((char *) (signatures + try->signature_count + 1),
                      check->variant->scheme.encoding, text);
    if (bytes.len > 0) {
        for (size_t i = 0; i < try->signature_count; i++) {
            signatures[i] = try->signatures[i];
        }
        signatures[try->signature_count++] = bytes;
        try->signatures = signatures;
    }
    return true;
}

/* Counts in *labelled the entries that have this variant's prefix. */
static bool read_list(struct hw_check *check, struct hw_str list,
                      size_t *labelled)
{
    const struct hw_scheme *scheme = &check->variant->scheme;
    struct hw_str entry;

    while (*labelled < HW_SIGNATURES_MAX
           && hw_str_split(&list, scheme->separator, &entry)) {
        entry = hw_str_trim(entry);
        if (scheme->timestamp_prefix != NULL
            && hw_str_skip(&entry, scheme->timestamp_prefix)) {
            check->try.timestamp = entry;
        } else if (hw_str_skip(&entry, scheme->prefix)) {
            ++*labelled;
            if (!hw_add_signature(check, entry)) {
                return false;
            }
        }
    }
    return true;
}

enum hw_step hw_read_signatures(struct hw_check *check, size_t *budget)
{
    const struct hw_variant *variant = check->variant;
    struct hw_try *try = &check->try;
    size_t labelled = 0;

    (void) budget;
    if (try->values[0].len == 0) {
        return hw_refuse_missing(check, HW_NO_SIGNATURE, variant->fields.items);
    }
    try->signature_count = 0;
    for (size_t i = 0; i < variant->signature_count; i++) {
        if (!read_list(check, try->values[i], &labelled)) {
            return HW_NO_MEMORY;
        }
    }
    if (labelled == 0) {
        return hw_refuse(check, HW_NO_SIGNATURE,
                         "no signature starts with \"%s\"",
                         variant->scheme.prefix);
    }
    if (try->signature_count == 0) {
        return hw_refuse(check, HW_NO_MATCH, "the signature is not %s",
                         variant->scheme.encoding == HW_HEX ? "hex" : "base64");
    }
    if (variant->scheme.timestamp != NULL) {
        try->timestamp = try->values[variant->signature_count];
    }
    return HW_DONE;
}

/* HubSpot decodes these escapes, and no others, before it signs a URL. */
static struct hw_str decode_url(const struct hw_pool *pool, struct hw_str url)
{
    struct hw_text text = { .pool = pool };

    for (size_t i = 0; i < url.len; i++) {
        char c = url.data[i];
        int byte =
            c == '%' && url.len - i > 2 ? hw_hex_byte(url.data + i + 1) : -1;

        if (byte > 0 && strchr(":/?@!$'()*,;", byte) != NULL) {
            c = (char) byte;
            i += 2;
        }
        hw_text_add(&text, hw_str(&c, 1));
    }
    return hw_text_str(&text);
}

static struct hw_str expand(const struct hw_check *check,
                            const struct hw_part *part)
{
    switch (part->kind) {
    case HW_PART_FIELD:
        return check->try.values[part->field];
    case HW_PART_BODY:
        return check->try.message.body;
    case HW_PART_TIMESTAMP:
        return check->try.timestamp;
    case HW_PART_METHOD:
        return check->request->method;
    case HW_PART_URL:
        return check->request->url;
    case HW_PART_DECODED_URL:
        return decode_url(check->pool, check->request->url);
    default:
        return part->literal;
    }
}

enum hw_step hw_expand_text(struct hw_check *check, size_t *budget)
{
    const struct hw_variant *variant = check->variant;
    const struct hw_selector *fields = variant->fields.items;
    struct hw_try *try = &check->try;

    (void) budget;
    if (try->timestamp.len == 0 && variant->scheme.timestamp != NULL) {
        return hw_refuse_missing(check, HW_NO_MATCH,
                                 &fields[variant->signature_count]);
    }
    if (try->timestamp.len == 0 && variant->scheme.timestamp_prefix != NULL) {
        return hw_refuse(check, HW_NO_MATCH,
                         "the signature has no timestamp, \"%s\"",
                         variant->scheme.timestamp_prefix);
    }
    try->piece_count = variant->part_count;
    for (size_t i = 0; i < variant->part_count; i++) {
        const struct hw_part *part = &variant->parts[i];

        try->pieces[i] = expand(check, part);
        if (part->kind == HW_PART_DECODED_URL && try->pieces[i].data == NULL) {
            return HW_NO_MEMORY;
        }
        if (part->kind == HW_PART_FIELD && try->pieces[i].len == 0
            && !fields[part->field].optional) {
            return hw_refuse_missing(check, HW_NO_MATCH, &fields[part->field]);
        }
    }
    return HW_DONE;
}

static void start_key(struct hw_check *check, const struct hw_key *key)
{
    check->try.key = key;
    check->try.piece = 0;
    check->try.tried = 0;
    check->try.text = hw_str(NULL, 0);
    check->try.rest = hw_str(NULL, 0);
    if (hw_key_is_public(&check->variant->scheme)) {
        hw_hash_init(&check->hash, HW_SHA256);
    } else if (key != NULL) {
        check->hash = key->hmac.inner;
    }
}

static enum hw_step hash_pieces(struct hw_check *check, size_t *budget)
{
    struct hw_try *try = &check->try;

    while (hw_hash_run(&check->hash, &try->rest, budget) == HW_DONE) {
        if (try->piece == try->piece_count) {
            return HW_DONE;
        }
        try->rest = try->pieces[try->piece++];
    }
    return HW_AGAIN;
}

static enum hw_step try_shared_keys(struct hw_check *check, size_t *budget)
{
    struct hw_try *try = &check->try;

    for (; try->key != NULL; start_key(check, try->key->next)) {
        struct hw_digest digest;

        if (hash_pieces(check, budget) == HW_AGAIN) {
            return HW_AGAIN;
        }
        digest = hw_hmac_finish(&try->key->hmac, &check->hash);
        for (size_t i = 0; i < try->signature_count; i++) {
            if (hw_digest_is(&digest, try->signatures[i])) {
                return HW_DONE;
            }
        }
    }
    return HW_DONE;
}

/* The digest, or for Ed25519, which OpenSSL cannot take in parts, the text. */
static enum hw_step gather_text(struct hw_check *check, size_t *budget)
{
    const struct hw_scheme *scheme = &check->variant->scheme;
    struct hw_text text = { .pool = check->pool };
    struct hw_try *try = &check->try;

    if (scheme->key == HW_KEY_ECDSA || scheme->prehashed) {
        struct hw_digest digest;

        if (hash_pieces(check, budget) == HW_AGAIN) {
            return HW_AGAIN;
        }
        digest = hw_hash_finish(&check->hash);
        hw_text_add(&text, hw_digest_str(&digest));
    } else if (try->message.body.len > ED25519_BODY_BYTES_MAX) {
        return hw_refuse(check, HW_NO_MATCH,
                         "an Ed25519 body may be 4 MB at most: have the "
                         "sender use a shared secret");
    } else {
        for (size_t i = 0; i < try->piece_count; i++) {
            hw_text_add(&text, try->pieces[i]);
        }
    }
    try->text = hw_text_str(&text);
    return text.failed ? HW_NO_MEMORY : HW_DONE;
}

static enum hw_step try_public_keys(struct hw_check *check, size_t *budget)
{
    struct hw_try *try = &check->try;

    if (try->text.data == NULL) {
        enum hw_step step = gather_text(check, budget);

        if (step != HW_DONE || try->over) {
            return step;
        }
    }
    for (; try->key != NULL; try->key = try->key->next, try->tried = 0) {
        for (; try->tried < try->signature_count
               && try->tried < PUBLIC_SIGNATURES_MAX;
             try->tried++) {
            if (*budget == 0) {
                return HW_AGAIN;
            }
            hw_spend(budget, PUBLIC_KEY_COST + try->text.len);
            if (hw_key_verify(&check->variant->scheme, try->key, try->text,
                              try->signatures[try->tried])) {
                return HW_DONE;
            }
        }
    }
    return HW_DONE;
}

enum hw_step hw_try_keys(struct hw_check *check, size_t *budget)
{
    if (!check->try.begun) {
        start_key(check, check->try.keys);
    }
    return hw_key_is_public(&check->variant->scheme)
               ? try_public_keys(check, budget)
               : try_shared_keys(check, budget);
}

enum hw_step hw_match(struct hw_check *check, size_t *budget)
{
    enum hw_step step = hw_try_keys(check, budget);

    return step == HW_DONE && check->try.key == NULL
               ? hw_refuse_unmatched(check)
               : step;
}

/* After the signature, so that a stale request is known to be genuine. */
static enum hw_step check_time(struct hw_check *check, size_t *budget)
{
    enum hw_clock clock = check->variant->scheme.clock;
    struct hw_str text = check->try.timestamp;
    int64_t now_ms = check->request->now_ms;
    int64_t time;

    (void) budget;
    if (text.len == 0) {
        return HW_DONE;
    }
    /* Even without a tolerance, or it could take the start of the body. */
    if (clock == HW_ANY_CLOCK && hw_time_parse(text, &time)) {
        return hw_check_age(check, now_ms - time / 1000);
    }
    if (!hw_integer_parse(text, &time)) {
        return hw_refuse(check, HW_NO_MATCH, "the timestamp is not a time");
    }
    if (clock == HW_MILLISECONDS
        || (clock == HW_ANY_CLOCK && time > seconds_max)) {
        return hw_check_age(check, now_ms - time);
    }
    time = time < seconds_max ? time : seconds_max;
    return hw_check_age(check, (now_ms / 1000 - time) * 1000);
}

const struct hw_mechanism hw_signed_text = {
    .stages = { hw_select_fields, hw_read_signatures, hw_expand_text, hw_match,
                check_time },
    .sign = hw_sign_text,
};
