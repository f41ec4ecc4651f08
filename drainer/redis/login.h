/* Making a connection ready for use: AUTH, SELECT and the server's role. */

#ifndef REDIS_LOGIN_H
#define REDIS_LOGIN_H

#include "drainer/redis/link.h"

/* Whether the URL's password files can be read. Each login reads them anew. */
int login_check(const struct hw_redis_url *url, struct error *err);

int login_to_server(struct link *link, const struct hw_redis_url *url,
                    int64_t deadline_ms, struct error *err);
int login_to_sentinel(struct link *link, const struct hw_redis_url *url,
                      int64_t deadline_ms, struct error *err);

#endif
