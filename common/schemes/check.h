/*
 * Verifying one request. Each variant of the scheme gets a try: the stages of
 * its mechanism run in turn, and if none refuses, the request is genuine.
 */

#ifndef HW_CHECK_H
#define HW_CHECK_H

#include "common/schemes/table.h"

/* A list's further signatures are ignored. */
enum { HW_SIGNATURES_MAX = 32 };

/* What a refusal says about the request. The most telling one is reported. */
enum hw_refusal { HW_NO_KEY = 1, HW_NO_SIGNATURE, HW_NO_MATCH, HW_TOO_OLD };

/* The state of one variant's try. */
struct hw_try {
    size_t stage;
    bool begun; /* whether this stage has run before, and paused */
    bool over;
    const struct hw_key *keys;
    struct hw_message message; /* the request's, or one item of it */

    struct hw_str *values; /* of the variant's fields */
    struct hw_str timestamp;
    struct hw_str *signatures; /* decoded */
    size_t signature_count;
    struct hw_str pieces[HW_PARTS_MAX]; /* of the signed text */
    size_t piece_count;

    const struct hw_key *key; /* the one being tried, or that matched */
    size_t piece;
    struct hw_str rest;
    struct hw_str text; /* what a public key verifies */
    size_t tried;       /* of the signatures, with that key */
    size_t round;       /* the mechanism's own */
    struct hw_json_walk *items;
};

struct hw_check {
    enum hw_result result;
    struct hw_error *reason;
    struct hw_reply reply;            /* if a handshake set its status */
    const struct hw_variant *variant; /* the one that verified */

    const struct hw_verifier *verifier;
    const struct hw_request *request;
    const struct hw_pool *pool;
    int refusal;
    struct hw_try try;
    struct hw_selection selection;
    struct hw_hash hash;
};

/* Borrows its arguments. *reason is set if the request is refused. */
void hw_check_init(struct hw_check *check, const struct hw_verifier *verifier,
                   const struct hw_request *request, const struct hw_pool *pool,
                   struct hw_error *reason);
enum hw_step hw_check_run(struct hw_check *check, size_t *budget);

/* For mechanisms and handshakes. */

/* Ends this try. Returns HW_DONE, so that stages can return it. */
enum hw_step hw_refuse(struct hw_check *check, enum hw_refusal refusal,
                       const char *format, ...) HW_PRINTF(3, 4);
enum hw_step hw_refuse_missing(struct hw_check *check, enum hw_refusal refusal,
                               const struct hw_selector *field);
enum hw_step hw_refuse_unmatched(struct hw_check *check);

/* Refuses a time further from now than the tolerance. */
enum hw_step hw_check_age(struct hw_check *check, int64_t age_ms);

/* Compares in a time that tells nothing of either, not even its length. */
bool hw_secret_is(struct hw_str secret, struct hw_str guess);

/* Stages. signed_text.c has most. */

enum hw_step hw_select_fields(struct hw_check *check, size_t *budget);
enum hw_step hw_read_signatures(struct hw_check *check, size_t *budget);
enum hw_step hw_expand_text(struct hw_check *check, size_t *budget);
enum hw_step hw_match(struct hw_check *check, size_t *budget);

/* Decodes one signature into try.signatures, unless it is malformed. */
bool hw_add_signature(struct hw_check *check, struct hw_str text);

/* Like hw_match(), but leaves try.key NULL instead of refusing. */
enum hw_step hw_try_keys(struct hw_check *check, size_t *budget);

/* The body's SHA-256, in slices. For a stage that does nothing else first. */
enum hw_step hw_hash_body(struct hw_check *check, size_t *budget,
                          struct hw_digest *digest);

#endif
