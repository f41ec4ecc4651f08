/* The three ways to give a secret. No error quotes one. */

#include "ngx_module/ngx_http_hookwell.h"

#include "common/secrets.h"


static char *
ngx_http_hookwell_secret_add(ngx_conf_t *cf, ngx_http_hookwell_loc_conf_t *hlcf,
                             struct hw_str value, ngx_uint_t variable)
{
    ngx_http_hookwell_secret_t *secret;

    if (hlcf->secrets == NULL) {
        hlcf->secrets =
            ngx_array_create(cf->pool, 1, sizeof(ngx_http_hookwell_secret_t));
    }

    secret = hlcf->secrets ? ngx_array_push(hlcf->secrets) : NULL;
    if (secret == NULL) {
        return NGX_CONF_ERROR;
    }

    secret->value = value;
    secret->variable = variable;
    secret->place = ngx_http_hookwell_here(cf);

    return NGX_CONF_OK;
}


static char *
ngx_http_hookwell_secret_add_lines(ngx_conf_t                   *cf,
                                   ngx_http_hookwell_loc_conf_t *hlcf,
                                   struct hw_str                 lines)
{
    struct hw_str line;

    while (hw_secrets_next(&lines, &line)) {
        if (ngx_http_hookwell_secret_add(cf, hlcf, line, 0) != NGX_CONF_OK) {
            return NGX_CONF_ERROR;
        }
    }

    return NGX_CONF_OK;
}


char *
ngx_http_hookwell_secret(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_int_t     index;
    ngx_str_t     name, *value = cf->args->elts;
    struct hw_str text = hw_str_trim(ngx_hookwell_str(value[1]));

    if (text.len == 0) {
        return ngx_http_hookwell_conf_error(cf, "the secret is empty");
    }

    if (memchr(text.data, '$', text.len) == NULL) {
        return ngx_http_hookwell_secret_add(cf, conf, text, 0);
    }

    name = ngx_hookwell_ngx_str(hw_variable_name(text));

    /* With "key_$tenant", an unknown tenant's secret would be "key_". */
    if (name.data == NULL) {
        return ngx_http_hookwell_conf_error(
            cf, "a secret is plain text or a single variable; put one that "
                "contains \"$\" in hookwell_secret_file");
    }

    index = ngx_http_get_variable_index(cf, &name);
    if (index == NGX_ERROR) {
        return NGX_CONF_ERROR;
    }

    return ngx_http_hookwell_secret_add(cf, conf, hw_str(NULL, 0), index);
}


char *
ngx_http_hookwell_secret_file(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_str_t      *value = cf->args->elts;
    struct hw_str   lines;
    struct hw_error err;

    if (!ngx_hookwell_secret_file(cf, ngx_hookwell_str(value[1]), &lines, &err))
    {
        return ngx_http_hookwell_conf_error(cf, err.text);
    }

    return ngx_http_hookwell_secret_add_lines(cf, conf, lines);
}


char *
ngx_http_hookwell_secret_env(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_str_t      *value = cf->args->elts;
    struct hw_error err;
    struct hw_str   lines = hw_cstr(getenv((char *) value[1].data));

    if (hw_str_trim(lines).len == 0) {
        hw_fail(&err,
                "%s is empty or not set in nginx's environment; "
                "set it there, or use hookwell_secret_file",
                value[1].data);
        return ngx_http_hookwell_conf_error(cf, err.text);
    }

    return ngx_http_hookwell_secret_add_lines(cf, conf, lines);
}
