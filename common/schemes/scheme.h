/*
 * Schemes: how a sender proves itself, where its ids are, and how it wants
 * to be answered. The table is in presets.c.
 */

#ifndef HW_SCHEME_H
#define HW_SCHEME_H

#include "common/selector.h"

enum { HW_TOLERANCE_OFF = -1 };

struct hw_reply {
    int status;
    struct hw_str content_type; /* absent: none */
    struct hw_str body;
    struct hw_pair header; /* one more, if its name is present */
};

/* A scheme with its arguments and its secrets. */
struct hw_verifier {
    const char *name;     /* an alias resolved, so names can be compared */
    const char *methods;  /* as for an Allow header */
    int64_t tolerance_ms; /* the scheme's own, which the caller may replace */
    bool needs_secret;
    bool signs_url; /* if not, a request's url is never read */

    struct hw_variant *variants;
    size_t variant_count;
    struct hw_str verify_token;
    struct hw_str endpoint_id;
};

/*
 * Sets up from the words of `hookwell_verify SCHEME [name=value...]`. The
 * verifier keeps copies in the pool, whose owner must outlive it.
 */
bool hw_verifier_init(struct hw_verifier *verifier, const struct hw_str *words,
                      size_t count, const struct hw_pool *pool,
                      struct hw_error *err);

/* Decodes a secret and sets its key up. The error never quotes the secret. */
bool hw_verifier_add_secret(struct hw_verifier *verifier, struct hw_str secret,
                            const struct hw_pool *pool, struct hw_error *err);

/* Frees the public keys, which OpenSSL holds. Call it before the pool goes. */
void hw_verifier_release(struct hw_verifier *verifier);

bool hw_verifier_allows(const struct hw_verifier *verifier,
                        struct hw_str method);

/* The names of all schemes, by number, and then NULL. */
const char *hw_scheme_name(size_t number);

/* Verifying. The module does so through intake.h. */

struct hw_request {
    struct hw_message message; /* the whole body, in one piece */
    struct hw_str method;
    struct hw_str url;   /* the public one, with its query */
    struct hw_str query; /* as received, without the '?' */
    int64_t now_ms;
    const struct hw_str *secrets; /* more, for this request; may be empty */
    size_t secret_count;
};

enum hw_result {
    HW_ACCEPTED,
    HW_HANDSHAKE, /* answer it, and queue nothing */
    HW_BAD_SIGNATURE,
    HW_STALE_TIMESTAMP,
    HW_BAD_JOB
};

/* For $hookwell_result. HW_ACCEPTED is "queued". */
const char *hw_result_name(enum hw_result result);

/* Signing. */

enum { HW_SIGNED_HEADERS_MAX = 12 };

struct hw_outgoing {
    struct hw_str url; /* some schemes change the url or the body */
    struct hw_str content_type;
    struct hw_str body;
    struct hw_str id;   /* required; sent if the scheme has a header for it */
    struct hw_str type; /* optional; likewise */
    int64_t now_ms;

    struct hw_pair headers[HW_SIGNED_HEADERS_MAX]; /* the result */
    size_t header_count;
};

/*
 * Signs a POST as the sender would: with every secret if the scheme lists
 * signatures, as Standard Webhooks does, else with the first. Several threads
 * may sign with one verifier.
 */
bool hw_sign(const struct hw_verifier *verifier, struct hw_outgoing *outgoing,
             const struct hw_pool *pool, struct hw_error *err);

#endif
