/* Signing one request, with the stages that verify one. */

#ifndef HW_SIGNER_H
#define HW_SIGNER_H

#include "common/schemes/check.h"

struct hw_signer {
    struct hw_outgoing *out;
    const struct hw_variant *variant;
    const struct hw_pool *pool;
    bool failed; /* memory ran out */

    struct hw_request request;
    struct hw_check check;
};

/* Finishes a text, and notes if memory ran out. */
struct hw_str hw_signer_str(struct hw_signer *signer,
                            const struct hw_text *text);

/* Puts a value in a header, in the JSON body, or in the form. */
void hw_signer_put(struct hw_signer *signer, const struct hw_selector *place,
                   struct hw_str value);

/* Adds an argument to the URL's query. */
void hw_signer_put_argument(struct hw_signer *signer, const char *name,
                            struct hw_str value);

/* Adds the encoded HMAC of some pieces. */
void hw_signer_add_hmac(const struct hw_signer *signer, struct hw_text *text,
                        const struct hw_key *key, const struct hw_str *pieces,
                        size_t count);

bool hw_sign_text(struct hw_signer *signer);

/*
 * A copy of `json` with `value` at the pointer, whose last parts become new
 * objects if need be.
 */
struct hw_str hw_signer_set(struct hw_signer *signer, struct hw_str json,
                            struct hw_str pointer, struct hw_str value);

#endif
