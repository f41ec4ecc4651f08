/* The rows of the scheme table, and what a verifier makes of them. */

#ifndef HW_TABLE_H
#define HW_TABLE_H

#include <openssl/evp.h>

#include "common/encoding.h"
#include "common/schemes/scheme.h"

struct hw_check;
struct hw_signer;

/* How a secret, as the provider shows it, becomes a key. */
enum hw_key_form {
    HW_KEY_TEXT,
    HW_KEY_NFKD,
    HW_KEY_LOGIN,
    HW_KEY_HEX,
    HW_KEY_BASE64,
    HW_KEY_ED25519_HEX,
    HW_KEY_ED25519_WHPK,
    HW_KEY_ECDSA
};

enum hw_clock { HW_SECONDS, HW_MILLISECONDS, HW_ANY_CLOCK };

/* A way of proving oneself, which many schemes may share. */
struct hw_mechanism {
    /* Run in turn, up to a NULL, until one refuses. See check.h. */
    enum hw_step (*stages[8])(struct hw_check *check, size_t *budget);

    /* Returns false, having changed nothing, if it cannot sign this body. */
    bool (*sign)(struct hw_signer *signer);

    bool signs_url;
    bool keeps_query; /* a request without a body has its data there */
};

extern const struct hw_mechanism hw_signed_text, hw_signed_items, hw_twilio,
    hw_qstash, hw_token, hw_nothing;

/*
 * One row. Places in a request are lists of selectors. Rows without a name
 * are variants of the row above, tried in turn; they inherit its tolerance,
 * id, type, keep, reply and methods.
 */
struct hw_scheme {
    const char *name;
    const char *alias;
    const char *options; /* the arguments it takes, such as "header= arg=" */
    const struct hw_mechanism *mechanism; /* hw_signed_text if NULL */

    const char *signature; /* where it is */
    const char *argument;  /* or its name in the query */
    const char *prefix;    /* what each one starts with */

    /*
     * The signed text. {body}, {timestamp}, {method}, {url}, {decoded_url},
     * {endpoint_id} and {SELECTOR} are replaced.
     */
    const char *text;

    const char *timestamp;        /* where it is */
    const char *timestamp_prefix; /* or what it starts with in the list */
    int64_t tolerance_s;          /* 0 unless retries are signed afresh */

    const char *id;
    const char *type; /* the first of these that is present */
    const char *split;
    const char *keep; /* headers, as NAME or NAME=SELECTOR */
    const struct hw_reply *reply;
    const char *methods;
    const char *challenge; /* a 401's WWW-Authenticate */

    /* Handshakes, before and after verification. False: out of memory. */
    bool (*greet)(struct hw_check *check);
    bool (*answer)(struct hw_check *check);
    const char *reads; /* what they need */

    enum hw_key_form key;
    enum hw_algorithm algorithm;
    enum hw_encoding encoding;
    enum hw_clock clock;
    char separator; /* if the signature's place holds a list */
    bool prehashed; /* Ed25519 signs the text's digest, not the text */
};

/* The first row of a scheme and the number of its rows, or NULL. */
const struct hw_scheme *hw_scheme_find(struct hw_str name, size_t *count);

struct hw_key {
    struct hw_key *next;
    struct hw_str bytes;
    struct hw_hmac hmac;
    EVP_PKEY *public_key; /* NULL in a key made for one request */
};

enum hw_part_kind {
    HW_PART_LITERAL,
    HW_PART_FIELD,
    HW_PART_BODY,
    HW_PART_TIMESTAMP,
    HW_PART_METHOD,
    HW_PART_URL,
    HW_PART_DECODED_URL
};

struct hw_part {
    enum hw_part_kind kind;
    struct hw_str literal;
    size_t field;
};

enum { HW_PARTS_MAX = 16, HW_FIELDS_MAX = HW_PARTS_MAX + 8 };

/* A row with the user's arguments applied, its lists parsed, and its keys. */
struct hw_variant {
    struct hw_scheme scheme;

    /* The signatures, the timestamp, those of the text, those it `reads`. */
    struct hw_selectors fields;
    size_t signature_count;
    size_t first_read;

    struct hw_part *parts;
    size_t part_count;
    struct hw_selectors id;
    struct hw_selectors type;
    struct hw_key *keys;
};

/* arguments.c: applies name=value words to a scheme's first row. */
bool hw_arguments_apply(struct hw_verifier *verifier, struct hw_scheme *scheme,
                        const struct hw_str *words, size_t count,
                        const struct hw_pool *pool, struct hw_error *err);

/* keys.c */

/* *key is NULL if the secret has another form. False: out of memory. */
bool hw_key_make(const struct hw_scheme *scheme, struct hw_str secret,
                 const struct hw_pool *pool, struct hw_key **key);
bool hw_key_is_public(const struct hw_scheme *scheme);

/* What a secret must look like, for error messages. */
const char *hw_key_description(const struct hw_scheme *scheme);

/* NULL if the bytes are no such key. The caller frees it. */
EVP_PKEY *hw_key_load(const struct hw_scheme *scheme, const struct hw_key *key);

/* Checks a public key's signature: ECDSA's of a digest, Ed25519's of a text. */
bool hw_key_verify(const struct hw_scheme *scheme, const struct hw_key *key,
                   struct hw_str message, struct hw_str signature);

/* nfkd.c */
void hw_add_nfkd(struct hw_text *text, struct hw_str utf8);

/* handshakes.c */
bool hw_slack_greet(struct hw_check *check);
bool hw_slack_answer(struct hw_check *check);
bool hw_standard_greet(struct hw_check *check);
bool hw_meta_greet(struct hw_check *check);
bool hw_zoom_answer(struct hw_check *check);
bool hw_discord_answer(struct hw_check *check);

#endif
