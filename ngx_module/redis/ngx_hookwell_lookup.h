/* Finds a host's addresses without blocking. */

#ifndef _NGX_HOOKWELL_LOOKUP_H_INCLUDED_
#define _NGX_HOOKWELL_LOOKUP_H_INCLUDED_


#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_event.h>

#include "common/redis_url.h"


#define NGX_HOOKWELL_ADDRS_MAX 8


typedef struct {
    int            error; /* one of getaddrinfo()'s, when count is 0 */
    ngx_uint_t     count;
    ngx_sockaddr_t sockaddrs[NGX_HOOKWELL_ADDRS_MAX];
    socklen_t      socklens[NGX_HOOKWELL_ADDRS_MAX];
} ngx_hookwell_addrs_t;


typedef struct ngx_hookwell_lookup_s ngx_hookwell_lookup_t;

struct ngx_hookwell_lookup_s {
    struct hw_redis_address *address;
    ngx_resolver_t          *resolver;
    ngx_log_t               *log;
    void (*handler)(ngx_hookwell_lookup_t *lookup);
    void *data;

    ngx_hookwell_addrs_t found;

    ngx_resolver_ctx_t *query;
    ngx_connection_t   *channel;
};


/* Calls the handler once, perhaps before returning, unless cancelled. */
void ngx_hookwell_lookup_start(ngx_hookwell_lookup_t *lookup);
void ngx_hookwell_lookup_cancel(ngx_hookwell_lookup_t *lookup);


#endif /* _NGX_HOOKWELL_LOOKUP_H_INCLUDED_ */
