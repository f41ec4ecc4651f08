/* Between nginx's types and those of common/. */

#ifndef _NGX_HOOKWELL_GLUE_H_INCLUDED_
#define _NGX_HOOKWELL_GLUE_H_INCLUDED_


#include <ngx_config.h>
#include <ngx_core.h>

#include "common/text.h"


static ngx_inline struct hw_str
ngx_hookwell_str(ngx_str_t s)
{
    return hw_str((const char *) s.data, s.len);
}


static ngx_inline ngx_str_t
ngx_hookwell_ngx_str(struct hw_str s)
{
    return (ngx_str_t){ s.len, (u_char *) s.data };
}


static ngx_inline void *
ngx_hookwell_palloc(void *pool, size_t size)
{
    return ngx_palloc(pool, size);
}


static ngx_inline struct hw_pool
ngx_hookwell_pool(ngx_pool_t *pool)
{
    return (struct hw_pool){ ngx_hookwell_palloc, pool };
}


static ngx_inline int64_t
ngx_hookwell_now_ms(void)
{
    ngx_time_t *now = ngx_timeofday();

    return (int64_t) now->sec * 1000 + (int64_t) now->msec;
}


/* For hw_secrets_next(). A relative path starts in nginx.conf's folder. */
bool ngx_hookwell_secret_file(ngx_conf_t *cf, struct hw_str path,
                              struct hw_str *secrets, struct hw_error *err);


#endif /* _NGX_HOOKWELL_GLUE_H_INCLUDED_ */
