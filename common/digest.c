/*
 * OpenSSL 3 prefers EVP, whose contexts are opaque: each request would
 * allocate one, and a request dropped halfway would have to free it.
 */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "common/digest.h"

#include <openssl/crypto.h>

void hw_hash_init(struct hw_hash *hash, enum hw_algorithm algorithm)
{
    hash->algorithm = algorithm;
    switch (algorithm) {
    case HW_SHA256:
        SHA256_Init(&hash->sha256);
        break;
    case HW_SHA1:
        SHA1_Init(&hash->sha1);
        break;
    case HW_SHA512:
        SHA512_Init(&hash->sha512);
        break;
    }
}

void hw_hash_add(struct hw_hash *hash, struct hw_str bytes)
{
    switch (hash->algorithm) {
    case HW_SHA256:
        SHA256_Update(&hash->sha256, bytes.data, bytes.len);
        break;
    case HW_SHA1:
        SHA1_Update(&hash->sha1, bytes.data, bytes.len);
        break;
    case HW_SHA512:
        SHA512_Update(&hash->sha512, bytes.data, bytes.len);
        break;
    }
}

struct hw_digest hw_hash_finish(struct hw_hash *hash)
{
    struct hw_digest digest = { 0 };
    unsigned char *out = (unsigned char *) digest.bytes;

    switch (hash->algorithm) {
    case HW_SHA256:
        SHA256_Final(out, &hash->sha256);
        digest.len = SHA256_DIGEST_LENGTH;
        break;
    case HW_SHA1:
        SHA1_Final(out, &hash->sha1);
        digest.len = SHA_DIGEST_LENGTH;
        break;
    case HW_SHA512:
        SHA512_Final(out, &hash->sha512);
        digest.len = SHA512_DIGEST_LENGTH;
        break;
    }
    return digest;
}

enum hw_step hw_hash_run(struct hw_hash *hash, struct hw_str *rest,
                         size_t *budget)
{
    size_t len = hw_spend(budget, rest->len);

    if (len > 0) {
        hw_hash_add(hash, hw_str(rest->data, len));
        *rest = hw_str(rest->data + len, rest->len - len);
    }
    return rest->len == 0 ? HW_DONE : HW_AGAIN;
}

static struct hw_digest digest_of(enum hw_algorithm algorithm,
                                  struct hw_str bytes)
{
    struct hw_hash hash;

    hw_hash_init(&hash, algorithm);
    hw_hash_add(&hash, bytes);
    return hw_hash_finish(&hash);
}

struct hw_digest hw_sha256(struct hw_str bytes)
{
    return digest_of(HW_SHA256, bytes);
}

static void start_padded(struct hw_hash *hash, enum hw_algorithm algorithm,
                         struct hw_str key, size_t block_len, char pad)
{
    char block[SHA512_CBLOCK];

    for (size_t i = 0; i < block_len; i++) {
        block[i] = (char) (i < key.len ? key.data[i] ^ pad : pad);
    }
    hw_hash_init(hash, algorithm);
    hw_hash_add(hash, hw_str(block, block_len));
}

/* RFC 2104 */
void hw_hmac_init(struct hw_hmac *hmac, enum hw_algorithm algorithm,
                  struct hw_str key)
{
    size_t block_len = algorithm == HW_SHA512 ? SHA512_CBLOCK : SHA_CBLOCK;
    struct hw_digest shortened;

    if (key.len > block_len) {
        shortened = digest_of(algorithm, key);
        key = hw_digest_str(&shortened);
    }
    start_padded(&hmac->inner, algorithm, key, block_len, 0x36);
    start_padded(&hmac->outer, algorithm, key, block_len, 0x5C);
}

struct hw_digest hw_hmac_finish(const struct hw_hmac *hmac,
                                struct hw_hash *inner)
{
    struct hw_digest digest = hw_hash_finish(inner);
    struct hw_hash outer = hmac->outer;

    hw_hash_add(&outer, hw_digest_str(&digest));
    return hw_hash_finish(&outer);
}

struct hw_digest hw_hmac(const struct hw_hmac *hmac, struct hw_str message)
{
    struct hw_hash inner = hmac->inner;

    hw_hash_add(&inner, message);
    return hw_hmac_finish(hmac, &inner);
}

bool hw_digest_is(const struct hw_digest *digest, struct hw_str bytes)
{
    return bytes.len == digest->len
           && CRYPTO_memcmp(digest->bytes, bytes.data, bytes.len) == 0;
}
