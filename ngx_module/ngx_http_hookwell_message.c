/* Shows an nginx request to the code in common/. */

#include "ngx_module/ngx_http_hookwell.h"


/* The first of that name: $http_name would differ between nginx versions. */

static struct hw_str
ngx_http_hookwell_find_header(void *owner, struct hw_str name)
{
    ngx_uint_t          i;
    ngx_list_part_t    *part;
    ngx_table_elt_t    *h;
    ngx_http_request_t *r = owner;

    for (part = &r->headers_in.headers.part; part; part = part->next) {
        h = part->elts;

        for (i = 0; i < part->nelts; i++) {
            if (h[i].key.len == name.len && h[i].hash != 0
                && ngx_memcmp(h[i].lowcase_key, name.data, name.len) == 0)
            {
                return ngx_hookwell_str(h[i].value);
            }
        }
    }

    return hw_str(NULL, 0);
}


static struct hw_str
ngx_http_hookwell_value(ngx_http_request_t *r, ngx_uint_t index)
{
    ngx_http_variable_value_t *v = ngx_http_get_flushed_variable(r, index);

    if (v == NULL || v->not_found) {
        return hw_str(NULL, 0);
    }

    return hw_str((char *) v->data, v->len);
}


static struct hw_str
ngx_http_hookwell_find_variable(void *owner, const struct hw_selector *selector)
{
    return ngx_http_hookwell_value(owner, selector->index);
}


static ngx_int_t
ngx_http_hookwell_describe_secrets(ngx_http_hookwell_ctx_t *ctx)
{
    ngx_uint_t                  i;
    struct hw_str              *values;
    ngx_array_t                *secrets = ctx->conf->secrets;
    ngx_http_hookwell_secret_t *secret = secrets->elts;

    values = ngx_palloc(ctx->r->pool, secrets->nelts * sizeof(struct hw_str));
    if (values == NULL) {
        return NGX_ERROR;
    }

    ctx->request.secrets = values;

    for (i = 0; i < secrets->nelts; i++) {
        if (secret[i].value.data == NULL) {
            values[ctx->request.secret_count++] =
                ngx_http_hookwell_value(ctx->r, secret[i].variable);
        }
    }

    return NGX_OK;
}


static ngx_int_t
ngx_http_hookwell_describe_url(ngx_http_hookwell_ctx_t *ctx)
{
    ngx_str_t           given;
    struct hw_text      url = { .pool = &ctx->pool };
    ngx_http_request_t *r = ctx->r;

    if (ctx->conf->url) {
        if (ngx_http_complex_value(r, ctx->conf->url, &given) != NGX_OK) {
            return NGX_ERROR;
        }

        ctx->request.url = ngx_hookwell_str(given);
        return NGX_OK;
    }

    /* Only Host has the port, but HTTP/3 may come without one. */
    hw_text_puts(&url, r->connection->ssl ? "https://" : "http://");
    hw_text_add(&url,
                ngx_hookwell_str(r->headers_in.host ? r->headers_in.host->value
                                                    : r->headers_in.server));
    hw_text_add(&url, ngx_hookwell_str(r->unparsed_uri));

    ctx->request.url = hw_text_str(&url);

    return ctx->request.url.data ? NGX_OK : NGX_ERROR;
}


ngx_int_t
ngx_http_hookwell_describe(ngx_http_hookwell_ctx_t *ctx)
{
    ngx_http_request_t *r = ctx->r;
    struct hw_request  *request = &ctx->request;

    request->message.header = ngx_http_hookwell_find_header;
    request->message.variable = ngx_http_hookwell_find_variable;
    request->message.owner = r;

    if (r->headers_in.content_type) {
        request->message.content_type =
            ngx_hookwell_str(r->headers_in.content_type->value);
    }

    request->method = ngx_hookwell_str(r->method_name);
    request->now_ms = ngx_hookwell_now_ms();

    /* What the sender signed, and not what a rewrite made of it. */
    request->query = hw_url_query(ngx_hookwell_str(r->unparsed_uri));

    if (ctx->conf->rules.variable_secret
        && ngx_http_hookwell_describe_secrets(ctx) != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ctx->conf->verifier.signs_url ? ngx_http_hookwell_describe_url(ctx)
                                         : NGX_OK;
}
