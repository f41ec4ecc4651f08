/*
 * Redis URLs, key names and redirections, as the module and the drainer both
 * read them.
 *
 *     redis://[USER:PASSWORD@]HOST[:PORT][/DB]     rediss:// for TLS
 *     unix://[USER:PASSWORD@]/PATH
 *     redis+sentinel://[USER:PASSWORD@]H:P,H:P/NAME[/DB]
 *     redis+cluster://[USER:PASSWORD@]H:P,H:P
 */

#ifndef HW_REDIS_URL_H
#define HW_REDIS_URL_H

#include <stdint.h>

#include "common/entry.h"

enum {
    HW_REDIS_HOST_MAX = 255,
    HW_REDIS_SEEDS_MAX = 32,
    HW_REDIS_PREFIX_MAX = 64,
    HW_REDIS_SUFFIX_MAX = 128,
    HW_REDIS_KEY_MAX =
        HW_REDIS_PREFIX_MAX + HW_QUEUE_NAME_MAX + HW_REDIS_SUFFIX_MAX + 4,
    HW_REDIS_ADDRESS_TEXT_MAX = HW_REDIS_HOST_MAX + 9
};

enum hw_redis_mode { HW_REDIS_SINGLE, HW_REDIS_SENTINEL, HW_REDIS_CLUSTER };

struct hw_redis_address {
    char host[HW_REDIS_HOST_MAX + 1]; /* IPv6 without its brackets */
    uint16_t port;                    /* 0: host is a unix socket's path */
};

/* At most one of password and password_file is set; a user comes with one. */
struct hw_redis_login {
    const char *user;
    const char *password;
    const char *password_file;
};

/* Strings are decoded and NUL-terminated; NULL when the URL lacks them. */
struct hw_redis_url {
    enum hw_redis_mode mode;
    struct hw_redis_address *seeds; /* the server, Sentinels or some nodes */
    size_t seed_count;
    const char *primary; /* the name that the Sentinels know it by */
    unsigned db;
    bool tls; /* to Sentinels too */
    const char *ca;
    const char *prefix; /* never NULL */
    const char *name;   /* the URL without credentials and options, for logs */
    struct hw_redis_login login;

    /*
     * The same as login unless sentinel_* options say otherwise. Sentinels
     * often need none, so ignore a refused AUTH: the query's reply decides.
     */
    struct hw_redis_login sentinel_login;
};

/* Returns NULL, or a static sentence on what is wrong, which quotes nothing. */
const char *hw_redis_url_parse(struct hw_str text, const struct hw_pool *pool,
                               struct hw_redis_url *url);

/*
 * Writes PREFIX:{QUEUE}SUFFIX, or PREFIX:SUFFIX if queue is absent, and a NUL.
 * Returns the key, in out.
 */
struct hw_str hw_redis_key(const struct hw_redis_url *url, struct hw_str queue,
                           const char *suffix, char out[HW_REDIS_KEY_MAX]);

/* The QUEUE in a stream's key, which must have the form PREFIX:{QUEUE}. */
struct hw_str hw_redis_key_queue(struct hw_str key);

/* Takes a host and a port as Sentinel or CLUSTER SLOTS gives them. */
bool hw_redis_address_set(struct hw_redis_address *address, struct hw_str host,
                          struct hw_str port);

bool hw_redis_address_equal(const struct hw_redis_address *a,
                            const struct hw_redis_address *b);

/* Writes HOST:PORT, [IPV6]:PORT or PATH. Returns out. */
const char *hw_redis_address_text(const struct hw_redis_address *address,
                                  char out[HW_REDIS_ADDRESS_TEXT_MAX]);

struct hw_redirect {
    bool ask; /* for one command, after ASKING; the slot has not moved */
    unsigned slot;
    struct hw_redis_address to;
};

/*
 * Whether an error reply (without its "-") is MOVED or ASK. One that names no
 * host means the host of from, the node that sent it.
 */
bool hw_redirect_parse(struct hw_str error, const struct hw_redis_address *from,
                       struct hw_redirect *redirect);

#endif
