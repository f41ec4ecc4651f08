/* Senders that show the secret itself, and those that show nothing. */

#include "common/schemes/signer.h"

static bool is_known(const struct hw_check *check, struct hw_str token)
{
    for (const struct hw_key *key = check->try.keys; key != NULL;
         key = key->next) {
        if (hw_secret_is(key->bytes, token)) {
            return true;
        }
    }
    return false;
}

static enum hw_step refuse_unknown(struct hw_check *check)
{
    return hw_refuse(check, HW_NO_MATCH, "no secret matches the credentials");
}

static enum hw_step match_argument(struct hw_check *check, const char *name)
{
    struct hw_text unspaced = { .pool = check->pool };
    struct hw_str token;

    if (!hw_query_get(check->pool, check->request->query, hw_cstr(name),
                      &token)) {
        return HW_NO_MEMORY;
    }
    if (token.len == 0) {
        return hw_refuse(check, HW_NO_SIGNATURE,
                         "the query argument \"%s\" is missing", name);
    }
    /* A '+' in a token pasted into a URL has been decoded to a space. */
    for (size_t i = 0; i < token.len; i++) {
        hw_text_add(&unspaced,
                    hw_str(token.data[i] == ' ' ? "+" : &token.data[i], 1));
    }
    if (unspaced.failed) {
        return HW_NO_MEMORY;
    }
    return is_known(check, token) || is_known(check, hw_text_str(&unspaced))
               ? HW_DONE
               : refuse_unknown(check);
}

static enum hw_step match(struct hw_check *check, size_t *budget)
{
    const struct hw_scheme *scheme = &check->variant->scheme;
    const struct hw_selector *header = check->variant->fields.items;
    size_t prefix_len = strlen(scheme->prefix);
    struct hw_str token;
    char *room;

    (void) budget;
    if (scheme->argument != NULL) {
        return match_argument(check, scheme->argument);
    }
    token = hw_message_header(&check->try.message, header->name);
    if (token.len == 0) {
        return hw_refuse_missing(check, HW_NO_SIGNATURE, header);
    }
    if (token.len < prefix_len
        || !hw_str_is_nocase(hw_str(token.data, prefix_len), scheme->prefix)) {
        return hw_refuse(check, HW_NO_SIGNATURE,
                         "the header \"%s\" does not start with \"%s\"",
                         header->name.data, scheme->prefix);
    }
    token =
        hw_str_trim(hw_str(token.data + prefix_len, token.len - prefix_len));
    room = hw_alloc(check->pool, token.len + 3);
    if (room == NULL) {
        return HW_NO_MEMORY;
    }
    return is_known(check, hw_decode(room, scheme->encoding, token))
               ? HW_DONE
               : refuse_unknown(check);
}

static bool show_token(struct hw_signer *signer)
{
    const struct hw_variant *variant = signer->variant;
    struct hw_text text = { .pool = signer->pool };

    hw_text_puts(&text, variant->scheme.prefix);
    hw_encode(&text, variant->scheme.encoding, variant->keys->bytes);
    if (variant->scheme.argument != NULL) {
        hw_signer_put_argument(signer, variant->scheme.argument,
                               hw_signer_str(signer, &text));
    } else {
        hw_signer_put(signer, variant->fields.items,
                      hw_signer_str(signer, &text));
    }
    return true;
}

static bool show_nothing(struct hw_signer *signer)
{
    (void) signer;
    return true;
}

const struct hw_mechanism hw_token = { .stages = { match },
                                       .sign = show_token };
const struct hw_mechanism hw_nothing = { .sign = show_nothing };
