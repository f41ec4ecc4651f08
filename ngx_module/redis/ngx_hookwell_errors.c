/* What to do about each of Redis's errors. */

#include "ngx_module/redis/ngx_hookwell_link.h"


typedef struct {
    const char            *prefix;
    ngx_hookwell_action_e  action;
    ngx_hookwell_outcome_e outcome;
    const char            *hint;
} ngx_hookwell_error_t;


#define NGX_HOOKWELL_TRANSIENT(prefix, action, hint)                           \
    {                                                                          \
        prefix, action, NGX_HOOKWELL_REDIS_UNAVAILABLE, hint                   \
    }

#define NGX_HOOKWELL_PERMANENT(prefix, hint)                                   \
    {                                                                          \
        prefix, NGX_HOOKWELL_REFUSE, NGX_HOOKWELL_REDIS_ERROR, hint            \
    }

#define NGX_HOOKWELL_CLUSTER_HINT "; a Cluster needs a redis+cluster:// URL"


/* The first match counts, and the last row matches everything. */

static const ngx_hookwell_error_t ngx_hookwell_errors[] = {
    { "EXECABORT ", NGX_HOOKWELL_AGAIN, NGX_HOOKWELL_REDIS_ERROR, "" },

    { "OOM ", NGX_HOOKWELL_REFUSE, NGX_HOOKWELL_REDIS_FULL,
      "; run \"hookwell status\", or raise maxmemory" },

    { "NOREPLICAS ", NGX_HOOKWELL_RETRY, NGX_HOOKWELL_NOT_REPLICATED, "" },

    NGX_HOOKWELL_TRANSIENT("LOADING ", NGX_HOOKWELL_RETRY, ""),
    NGX_HOOKWELL_TRANSIENT("BUSY ", NGX_HOOKWELL_RETRY, ""),
    NGX_HOOKWELL_TRANSIENT("TRYAGAIN ", NGX_HOOKWELL_RETRY, ""),
    NGX_HOOKWELL_TRANSIENT("CLUSTERDOWN ", NGX_HOOKWELL_RETRY, ""),

    /* The name may lead to the new primary by now. */
    NGX_HOOKWELL_TRANSIENT("READONLY ", NGX_HOOKWELL_RECONNECT, ""),
    NGX_HOOKWELL_TRANSIENT("MASTERDOWN ", NGX_HOOKWELL_RECONNECT, ""),

    NGX_HOOKWELL_TRANSIENT("ERR Protocol error", NGX_HOOKWELL_RECONNECT, ""),
    NGX_HOOKWELL_TRANSIENT("ERR max number of clients", NGX_HOOKWELL_RECONNECT,
                           ""),
    NGX_HOOKWELL_TRANSIENT("NOAUTH ", NGX_HOOKWELL_RECONNECT,
                           "; give the password in hookwell_redis"),

    NGX_HOOKWELL_PERMANENT("MOVED ", NGX_HOOKWELL_CLUSTER_HINT),
    NGX_HOOKWELL_PERMANENT("CROSSSLOT ", NGX_HOOKWELL_CLUSTER_HINT),
    NGX_HOOKWELL_PERMANENT("WRONGTYPE ", "; another program uses this key, so "
                                         "set prefix= in hookwell_redis"),
    NGX_HOOKWELL_PERMANENT("", ""),
};


static const ngx_hookwell_error_t *
ngx_hookwell_error_find(struct hw_str error)
{
    const ngx_hookwell_error_t *row = ngx_hookwell_errors;

    while (!hw_str_skip(&error, row->prefix)) {
        row++;
    }

    return row;
}


ngx_hookwell_verdict_t
ngx_hookwell_error_verdict(struct hw_str error)
{
    const ngx_hookwell_error_t *row = ngx_hookwell_error_find(error);

    return (ngx_hookwell_verdict_t){ row->action, row->outcome };
}


ngx_hookwell_verdict_t
ngx_hookwell_error_note(ngx_hookwell_link_t *link, struct hw_str error)
{
    const ngx_hookwell_error_t *row = ngx_hookwell_error_find(error);

    if (row->action != NGX_HOOKWELL_AGAIN) {
        ngx_hookwell_trouble(link->redis, row->outcome,
                             "Redis at %s answered \"%*s\"%s", link->name,
                             error.len, error.data, row->hint);
    }

    return (ngx_hookwell_verdict_t){ row->action, row->outcome };
}
