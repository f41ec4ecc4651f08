/*
 * Ids for events that bring none: UUIDs of version 7 (RFC 9562), which sort
 * by time. The 74 bits after the time are drawn once by each worker and then
 * counted up, so neither the clock nor a worker's number has to be unique.
 */

#include "ngx_module/ngx_http_hookwell.h"

#include <openssl/rand.h>


static struct {
    uint64_t worker;
    uint64_t counter;
} ngx_http_hookwell_id_state;


ngx_int_t
ngx_http_hookwell_id_seed(ngx_log_t *log)
{
    if (RAND_bytes((u_char *) &ngx_http_hookwell_id_state,
                   sizeof(ngx_http_hookwell_id_state))
        != 1)
    {
        ngx_ssl_error(NGX_LOG_EMERG, log, 0, "hookwell: RAND_bytes() failed");
        return NGX_ERROR;
    }

    return NGX_OK;
}


struct hw_str
ngx_http_hookwell_id_mint(void *owner)
{
    u_char  *id;
    size_t   len = sizeof("00000000-0000-7000-8000-000000000000") - 1;
    uint64_t ms = ngx_hookwell_now_ms();
    uint64_t counter = ngx_http_hookwell_id_state.counter++;
    ngx_http_request_t *r = owner;

    id = ngx_pnalloc(r->pool, len);
    if (id == NULL) {
        return hw_str(NULL, 0);
    }

    ngx_snprintf(id, len, "%08xL-%04xL-7%03xL-%04xL-%012xL", ms >> 16,
                 ms & 0xffff, ngx_http_hookwell_id_state.worker & 0xfff,
                 0x8000 | (counter >> 48 & 0x3fff), counter & 0xffffffffffff);

    return hw_str((char *) id, len);
}
