/* Hashes and HMACs whose state is plain memory: copy it, or abandon it. */

#ifndef HW_DIGEST_H
#define HW_DIGEST_H

#include <openssl/sha.h>

#include "common/step.h"
#include "common/str.h"

enum hw_algorithm { HW_SHA256, HW_SHA1, HW_SHA512 };

enum { HW_DIGEST_MAX = SHA512_DIGEST_LENGTH };

struct hw_digest {
    size_t len;
    char bytes[HW_DIGEST_MAX];
};

struct hw_hash {
    enum hw_algorithm algorithm;
    union {
        SHA_CTX sha1;
        SHA256_CTX sha256;
        SHA512_CTX sha512;
    };
};

void hw_hash_init(struct hw_hash *hash, enum hw_algorithm algorithm);
void hw_hash_add(struct hw_hash *hash, struct hw_str bytes);
struct hw_digest hw_hash_finish(struct hw_hash *hash);

/* Adds as much of *rest as the budget allows, and moves past it. */
enum hw_step hw_hash_run(struct hw_hash *hash, struct hw_str *rest,
                         size_t *budget);

struct hw_digest hw_sha256(struct hw_str bytes);

/* A key, set up once. Copy `inner`, add the message to it, then finish. */
struct hw_hmac {
    struct hw_hash inner;
    struct hw_hash outer;
};

void hw_hmac_init(struct hw_hmac *hmac, enum hw_algorithm algorithm,
                  struct hw_str key);
struct hw_digest hw_hmac_finish(const struct hw_hmac *hmac,
                                struct hw_hash *inner);
struct hw_digest hw_hmac(const struct hw_hmac *hmac, struct hw_str message);

static inline struct hw_str hw_digest_str(const struct hw_digest *digest)
{
    return hw_str(digest->bytes, digest->len);
}

/* Compares in constant time. */
bool hw_digest_is(const struct hw_digest *digest, struct hw_str bytes);

#endif
