/* Sends a reply, whatever its status, without nginx's error pages. */

#include "ngx_module/ngx_http_hookwell.h"


#define NGX_HTTP_HOOKWELL_RETRY_AFTER_SECONDS "5"


static ngx_int_t
ngx_http_hookwell_add_header(ngx_http_request_t *r, struct hw_str name,
                             struct hw_str value)
{
    struct hw_pool   pool = ngx_hookwell_pool(r->pool);
    ngx_table_elt_t *h;

    value = hw_copy(&pool, value);
    h = value.data ? ngx_list_push(&r->headers_out.headers) : NULL;

    if (h == NULL) {
        return NGX_ERROR;
    }

    *h = (ngx_table_elt_t){ .hash = 1,
                            .key = ngx_hookwell_ngx_str(name),
                            .value = ngx_hookwell_ngx_str(value) };

    return NGX_OK;
}


static ngx_int_t
ngx_http_hookwell_send_header(ngx_http_request_t    *r,
                              const struct hw_reply *reply)
{
    r->headers_out.status = reply->status;
    r->headers_out.content_length_n = (off_t) reply->body.len;
    r->headers_out.content_type = ngx_hookwell_ngx_str(reply->content_type);
    r->headers_out.content_type_len = reply->content_type.len;
    r->disable_not_modified = 1;

    /* An error_page that led here would impose its own status. */
    r->err_status = 0;

    if (reply->header.name.data
        && ngx_http_hookwell_add_header(r, reply->header.name,
                                        reply->header.value)
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    if (reply->status == NGX_HTTP_SERVICE_UNAVAILABLE
        && ngx_http_hookwell_add_header(
               r, hw_cstr("Retry-After"),
               hw_cstr(NGX_HTTP_HOOKWELL_RETRY_AFTER_SECONDS))
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_http_send_header(r);
}


ngx_int_t
ngx_http_hookwell_reply(ngx_http_request_t *r, const struct hw_reply *reply)
{
    ngx_int_t   rc;
    ngx_chain_t out = { 0 };

    rc = ngx_http_discard_request_body(r);
    if (rc != NGX_OK) {
        return rc;
    }

    rc = ngx_http_hookwell_send_header(r, reply);
    if (rc == NGX_ERROR || rc > NGX_OK || r->header_only) {
        return rc;
    }

    if (reply->body.len == 0) {
        return ngx_http_send_special(r, NGX_HTTP_LAST);
    }

    out.buf = ngx_create_temp_buf(r->pool, reply->body.len);
    if (out.buf == NULL) {
        return NGX_ERROR;
    }

    out.buf->last = ngx_cpymem(out.buf->pos, reply->body.data, reply->body.len);
    out.buf->last_buf = r == r->main;
    out.buf->last_in_chain = 1;

    return ngx_http_output_filter(r, &out);
}
