/* One connection to one server: socket, TLS and hiredis's reply reader. */

#ifndef REDIS_LINK_H
#define REDIS_LINK_H

#include <openssl/ssl.h>

#include "common/redis_url.h"
#include "drainer/redis/redis.h"

struct link;

/* Trusts the certificates in the file ca, or the system's if it is NULL. */
SSL_CTX *link_tls_context(const char *ca, struct error *err);

/* Looks the host up afresh. tls may be NULL. */
struct link *link_open(const struct hw_redis_address *address, SSL_CTX *tls,
                       int64_t deadline_ms, struct error *err);
void link_close(struct link *link);

/* For a link that awaits no reply: whether the server has kept it open. */
bool link_alive(struct link *link);

/* Adds a request to those that link_flush() sends. */
void link_queue(struct link *link, const struct request *request);
int link_flush(struct link *link, int64_t deadline_ms, struct error *err);

/* After NOSCRIPT: scripts are sent in full again. */
void link_forget_scripts(struct link *link);

/*
 * Reads the next reply; bytes_max is as in struct request. *reply is NULL if
 * the deadline came first, and another call goes on from there.
 */
int link_receive(struct link *link, size_t bytes_max, int64_t deadline_ms,
                 redisReply **reply, struct error *err);

/* One round trip, which empties request. An error reply is a failure. */
redisReply *link_call(struct link *link, struct request *request,
                      int64_t deadline_ms, struct error *err);

#endif
