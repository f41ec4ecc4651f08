/* What became of a request: the log variables, and the counts in Redis. */

#include "ngx_module/ngx_http_hookwell.h"


const char ngx_http_hookwell_bad_method[] = "bad_method";
const char ngx_http_hookwell_too_large[] = "too_large";
const char ngx_http_hookwell_buffer_full[] = "buffer_full";
const char ngx_http_hookwell_internal_error[] = "internal_error";


/* NULL if the request is not ours, or ended before it was judged. */

static const char *
ngx_http_hookwell_result(ngx_http_request_t *r)
{
    ngx_http_hookwell_ctx_t      *ctx;
    ngx_http_hookwell_loc_conf_t *hlcf;

    ctx = ngx_http_get_module_ctx(r, ngx_http_hookwell_module);
    hlcf = ngx_http_get_module_loc_conf(r, ngx_http_hookwell_module);

    if (hlcf->name.data == NULL) {
        return NULL;
    }

    if (ctx && ctx->result) {
        return ctx->result;
    }

    /* nginx enforces client_max_body_size itself, often before the handler. */
    return r->headers_out.status == NGX_HTTP_REQUEST_ENTITY_TOO_LARGE
               ? ngx_http_hookwell_too_large
               : NULL;
}


ngx_int_t
ngx_http_hookwell_count_handler(ngx_http_request_t *r)
{
    const char                   *result = ngx_http_hookwell_result(r);
    ngx_http_hookwell_loc_conf_t *hlcf;

    if (result) {
        hlcf = ngx_http_get_module_loc_conf(r, ngx_http_hookwell_module);
        ngx_hookwell_count(hlcf->queue, result,
                           r->headers_out.status >= NGX_HTTP_BAD_REQUEST);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_http_hookwell_set_variable(ngx_http_variable_value_t *v, struct hw_str text)
{
    *v = (ngx_http_variable_value_t){ .len = text.len,
                                      .valid = 1,
                                      .no_cacheable = 1,
                                      .not_found = text.len == 0,
                                      .data = (u_char *) text.data };

    return NGX_OK;
}


static ngx_int_t
ngx_http_hookwell_result_variable(ngx_http_request_t        *r,
                                  ngx_http_variable_value_t *v, uintptr_t data)
{
    return ngx_http_hookwell_set_variable(v,
                                          hw_cstr(ngx_http_hookwell_result(r)));
}


static ngx_int_t
ngx_http_hookwell_event_variable(ngx_http_request_t        *r,
                                 ngx_http_variable_value_t *v, uintptr_t offset)
{
    char *ctx = ngx_http_get_module_ctx(r, ngx_http_hookwell_module);

    return ngx_http_hookwell_set_variable(
        v, ctx ? *(struct hw_str *) (ctx + offset) : hw_str(NULL, 0));
}


static ngx_http_variable_t ngx_http_hookwell_variables[] = {

    { ngx_string("hookwell_result"), NULL, ngx_http_hookwell_result_variable, 0,
      NGX_HTTP_VAR_NOCACHEABLE, 0 },

    { ngx_string("hookwell_id"), NULL, ngx_http_hookwell_event_variable,
      offsetof(ngx_http_hookwell_ctx_t, id), NGX_HTTP_VAR_NOCACHEABLE, 0 },

    { ngx_string("hookwell_type"), NULL, ngx_http_hookwell_event_variable,
      offsetof(ngx_http_hookwell_ctx_t, type), NGX_HTTP_VAR_NOCACHEABLE, 0 },

    ngx_http_null_variable
};


ngx_int_t
ngx_http_hookwell_add_variables(ngx_conf_t *cf)
{
    ngx_http_variable_t *var, *v;

    for (v = ngx_http_hookwell_variables; v->name.len; v++) {
        var = ngx_http_add_variable(cf, &v->name, v->flags);
        if (var == NULL) {
            return NGX_ERROR;
        }

        var->get_handler = v->get_handler;
        var->data = v->data;
    }

    return NGX_OK;
}
