/*
 * Twilio signs the URL and a form's decoded fields. For any other body it
 * signs only the URL, in which it puts the body's hash.
 */

#include "common/schemes/signer.h"

#include <stdlib.h>

#define SETTINGS_HEADER "x-twilio-webhooks-signature-settings"
#define HASH_ARGUMENT "bodySHA256"

/* Sorting a form cannot pause. Twilio's are a few kilobytes. */
enum { FORM_BYTES_MAX = 256 * 1024 };

/* The signed text: the URL's start, its port, its rest, and the fields. */
enum { ORIGIN, PORT, PATH, FIELDS, PIECE_COUNT };

/* Requests signed with a shared key name their algorithm. */
static enum hw_step check_algorithm(struct hw_check *check, size_t *budget)
{
    struct hw_str settings =
        hw_message_header(&check->try.message, hw_cstr(SETTINGS_HEADER));
    struct hw_str algorithm = hw_cstr("HMAC_SHA1");
    struct hw_str setting;

    (void) budget;
    while (hw_str_split(&settings, ',', &setting)) {
        setting = hw_str_trim(setting);
        if (hw_str_skip(&setting, "algorithm=")) {
            algorithm = setting;
        }
    }
    if (hw_str_is(algorithm, check->variant->scheme.algorithm == HW_SHA1
                                 ? "HMAC_SHA1"
                                 : "HMAC_SHA256")) {
        return HW_DONE;
    }
    return hw_refuse(check, HW_NO_SIGNATURE,
                     "the signature's algorithm is neither HMAC_SHA1 nor "
                     "HMAC_SHA256");
}

/* Each distinct name and value, in order. False if there are too many. */
static bool add_fields(struct hw_text *text, const struct hw_form *form)
{
    struct hw_pair *fields;
    size_t count;

    if (!hw_form_sorted(form, text->pool, &fields, &count)) {
        text->failed = true;
        return true;
    }
    if (fields == NULL) {
        return false;
    }
    qsort(fields, count, sizeof(*fields), hw_pair_compare);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || hw_pair_compare(&fields[i - 1], &fields[i]) != 0) {
            hw_text_add(text, fields[i].name);
            hw_text_add(text, fields[i].value);
        }
    }
    return true;
}

static bool add_form(struct hw_text *text, struct hw_str content_type,
                     struct hw_str body)
{
    struct hw_form form;

    return body.len == 0
           || (body.len <= FORM_BYTES_MAX
               && hw_form_init(&form, content_type, body) && !form.multipart
               && add_fields(text, &form));
}

static enum hw_step cover_body(struct hw_check *check, size_t *budget)
{
    const struct hw_message *message = &check->try.message;
    struct hw_text text = { .pool = check->pool };
    struct hw_digest digest;
    struct hw_str claimed;

    if (!hw_query_get(check->pool, hw_url_query(check->request->url),
                      hw_cstr(HASH_ARGUMENT), &claimed)) {
        return HW_NO_MEMORY;
    }
    if (claimed.data == NULL) {
        if (!add_form(&text, message->content_type, message->body)) {
            return hw_refuse(check, HW_NO_MATCH,
                             "the body is not signed: it is no form of up to "
                             "256 kB, and the URL has no " HASH_ARGUMENT);
        }
        check->try.pieces[FIELDS] = hw_text_str(&text);
        return text.failed ? HW_NO_MEMORY : HW_DONE;
    }

    if (hw_hash_body(check, budget, &digest) == HW_AGAIN) {
        return HW_AGAIN;
    }
    hw_encode(&text, HW_HEX, hw_digest_str(&digest));
    if (text.failed) {
        return HW_NO_MEMORY;
    }
    return hw_str_equal(claimed, hw_text_str(&text))
               ? HW_DONE
               : hw_refuse(check, HW_NO_MATCH,
                           "the body does not match " HASH_ARGUMENT);
}

static enum hw_step split_url(struct hw_check *check, size_t *budget)
{
    struct hw_str url = check->request->url;
    struct hw_str *pieces = check->try.pieces;
    size_t path = 0, slashes = 0, port;

    (void) budget;
    while (path < url.len && url.data[path] != '?'
           && (url.data[path] != '/' || ++slashes < 3)) {
        path++;
    }
    port = path;
    while (port > 0 && hw_is_digit(url.data[port - 1])) {
        port--;
    }
    port = port > 0 && url.data[port - 1] == ':' ? port - 1 : path;

    pieces[ORIGIN] = hw_str(url.data, port);
    if (url.len > 0) {
        pieces[PORT] = hw_str(url.data + port, path - port);
        pieces[PATH] = hw_str(url.data + path, url.len - path);
    }
    check->try.piece_count = PIECE_COUNT;
    return HW_DONE;
}

/* Some of Twilio's products sign the port and some do not, so try both. */
static enum hw_step match(struct hw_check *check, size_t *budget)
{
    struct hw_try *try = &check->try;
    struct hw_str origin = try->pieces[ORIGIN];
    enum hw_step step;

    if (try->round == 0) {
        step = hw_try_keys(check, budget);
        if (step != HW_DONE || try->key != NULL) {
            return step;
        }
        try->pieces[PORT] = hw_cstr(try->pieces[PORT].len > 0        ? ""
                                    : hw_str_skip(&origin, "https:") ? ":443"
                                                                     : ":80");
        try->round++;
        try->begun = false;
    }
    return hw_match(check, budget);
}

static bool sign(struct hw_signer *signer)
{
    struct hw_text fields = { .pool = signer->pool };
    struct hw_text signature = { .pool = signer->pool };
    struct hw_outgoing *out = signer->out;
    struct hw_str pieces[2];

    if (!add_form(&fields, out->content_type, out->body)) {
        struct hw_digest digest = hw_sha256(out->body);
        struct hw_text hex = { .pool = signer->pool };

        hw_encode(&hex, HW_HEX, hw_digest_str(&digest));
        hw_signer_put_argument(signer, HASH_ARGUMENT,
                               hw_signer_str(signer, &hex));
    }
    pieces[0] = out->url;
    pieces[1] = hw_signer_str(signer, &fields);
    hw_signer_add_hmac(signer, &signature, signer->variant->keys, pieces, 2);
    hw_signer_put(signer, signer->variant->fields.items,
                  hw_signer_str(signer, &signature));
    return true;
}

const struct hw_mechanism hw_twilio = {
    .stages = { check_algorithm, hw_select_fields, hw_read_signatures,
                cover_body, split_url, match },
    .sign = sign,
    .signs_url = true,
    .keeps_query = true,
};
