/* From secrets to keys, and what OpenSSL does with the public ones. */

#include "common/schemes/table.h"

#include <openssl/err.h>
#include <openssl/x509.h>

static const struct form {
    const char *description;
    const char *prefix;
    bool needs_prefix;
    enum hw_encoding encoding;
    int public_type;
} forms[] = {
    [HW_KEY_TEXT] = { "text", "", false, HW_PLAIN, 0 },
    [HW_KEY_NFKD] = { "text", "", false, HW_PLAIN, 0 },
    [HW_KEY_LOGIN] = { "USER:PASSWORD", "", false, HW_PLAIN, 0 },
    [HW_KEY_HEX] = { "hex digits", "", false, HW_HEX, 0 },
    [HW_KEY_BASE64] = { "base64, with or without whsec_ before it", "whsec_",
                        false, HW_BASE64, 0 },
    [HW_KEY_ED25519_HEX] = { "the public key, 64 hex digits", "", false, HW_HEX,
                             EVP_PKEY_ED25519 },
    [HW_KEY_ED25519_WHPK] = { "a public key that starts with whpk_", "whpk_",
                              true, HW_BASE64, EVP_PKEY_ED25519 },
    [HW_KEY_ECDSA] = { "the verification key: base64 on one line, without "
                       "BEGIN and END lines",
                       "", false, HW_BASE64, EVP_PKEY_EC },
};

bool hw_key_is_public(const struct hw_scheme *scheme)
{
    return forms[scheme->key].public_type != 0;
}

const char *hw_key_description(const struct hw_scheme *scheme)
{
    return forms[scheme->key].description;
}

bool hw_key_make(const struct hw_scheme *scheme, struct hw_str secret,
                 const struct hw_pool *pool, struct hw_key **key)
{
    const struct form *form = &forms[scheme->key];
    struct hw_text room = { .pool = pool };
    struct hw_str bytes;

    *key = NULL;
    if (secret.len == 0
        || (!hw_str_skip(&secret, form->prefix) && form->needs_prefix)
        || (scheme->key == HW_KEY_LOGIN
            && memchr(secret.data, ':', secret.len) == NULL)) {
        return true;
    }
    if (hw_text_reserve(&room, secret.len + 3) == NULL) {
        return false;
    }
    if (scheme->key == HW_KEY_NFKD) {
        hw_add_nfkd(&room, secret);
        bytes = hw_text_str(&room);
    } else {
        bytes = hw_decode(room.data, form->encoding, secret);
    }
    if (bytes.len == 0) {
        return !room.failed;
    }

    *key = hw_calloc(pool, 1, sizeof(**key));
    if (*key == NULL) {
        return false;
    }
    (*key)->bytes = bytes;
    hw_hmac_init(&(*key)->hmac, scheme->algorithm, bytes);
    return true;
}

/* Each failure clears OpenSSL's error queue, or nginx would log it later. */
EVP_PKEY *hw_key_load(const struct hw_scheme *scheme, const struct hw_key *key)
{
    const unsigned char *bytes = (const unsigned char *) key->bytes.data;
    int type = forms[scheme->key].public_type;
    EVP_PKEY *loaded =
        type == EVP_PKEY_EC
            ? d2i_PUBKEY(NULL, &bytes, (long) key->bytes.len)
            : EVP_PKEY_new_raw_public_key(type, NULL, bytes, key->bytes.len);

    if (loaded == NULL || EVP_PKEY_base_id(loaded) != type) {
        EVP_PKEY_free(loaded);
        ERR_clear_error();
        return NULL;
    }
    return loaded;
}

static bool verify_ecdsa(EVP_PKEY *key, struct hw_str digest,
                         struct hw_str signature)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(key, NULL);
    bool valid =
        context != NULL && EVP_PKEY_verify_init(context) == 1
        && EVP_PKEY_verify(context, (const unsigned char *) signature.data,
                           signature.len, (const unsigned char *) digest.data,
                           digest.len)
               == 1;

    EVP_PKEY_CTX_free(context);
    return valid;
}

static bool verify_ed25519(EVP_PKEY *key, struct hw_str text,
                           struct hw_str signature)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool valid =
        context != NULL
        && EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) == 1
        && EVP_DigestVerify(context, (const unsigned char *) signature.data,
                            signature.len, (const unsigned char *) text.data,
                            text.len)
               == 1;

    EVP_MD_CTX_free(context);
    return valid;
}

bool hw_key_verify(const struct hw_scheme *scheme, const struct hw_key *key,
                   struct hw_str message, struct hw_str signature)
{
    EVP_PKEY *loaded =
        key->public_key != NULL ? key->public_key : hw_key_load(scheme, key);
    bool valid = loaded != NULL
                 && (scheme->key == HW_KEY_ECDSA
                         ? verify_ecdsa(loaded, message, signature)
                         : verify_ed25519(loaded, message, signature));

    if (loaded != key->public_key) {
        EVP_PKEY_free(loaded);
    }
    if (!valid) {
        ERR_clear_error();
    }
    return valid;
}
