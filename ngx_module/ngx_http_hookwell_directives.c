/* Reads each directive, and checks what can be checked of it alone. */

#include "ngx_module/ngx_http_hookwell.h"


#define NGX_HTTP_HOOKWELL_DUPLICATE "is duplicate"


char *
ngx_http_hookwell_conf_error(ngx_conf_t *cf, const char *text)
{
    ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, "%V: %s",
                       (ngx_str_t *) cf->args->elts, text);

    return NGX_CONF_ERROR;
}


static struct hw_str
ngx_http_hookwell_arg(ngx_conf_t *cf, ngx_uint_t n)
{
    ngx_str_t *value = cf->args->elts;

    return n < cf->args->nelts ? ngx_hookwell_str(value[n]) : hw_str(NULL, 0);
}


static char *
ngx_http_hookwell_invalid(ngx_conf_t *cf, ngx_uint_t n, const char *expected)
{
    struct hw_error err;
    struct hw_str   arg = ngx_http_hookwell_arg(cf, n);

    hw_fail(&err, "invalid value \"%.*s\"; expected %s", HW_SHOW(arg),
            expected);

    return ngx_http_hookwell_conf_error(cf, err.text);
}


static ngx_int_t
ngx_http_hookwell_number(struct hw_str text)
{
    return ngx_atoi((u_char *) text.data, text.len);
}


/* "hookwell QUEUE", or "hookwell_health". */

static char *
ngx_http_hookwell_take(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    struct hw_str                 name = ngx_http_hookwell_arg(cf, 1);
    ngx_http_hookwell_loc_conf_t *hlcf = conf;

    if (hlcf->name.data || hlcf->health) {
        return ngx_http_hookwell_conf_error(
            cf, "this location already has hookwell or hookwell_health");
    }

    if (name.data && !hw_queue_name_valid(name)) {
        return ngx_http_hookwell_invalid(
            cf, 1, "a queue name of 1 to 64 letters, digits, _ . and -");
    }

    hlcf->name = ngx_hookwell_ngx_str(name);
    hlcf->health = name.data == NULL;
    hlcf->place = ngx_http_hookwell_here(cf);

    return NGX_CONF_OK;
}


static char *
ngx_http_hookwell_verify(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_uint_t                    i, n = cf->args->nelts - 1;
    struct hw_str                *words;
    struct hw_error               err;
    struct hw_verifier            trial;
    struct hw_pool                pool = ngx_hookwell_pool(cf->temp_pool);
    ngx_http_hookwell_loc_conf_t *hlcf = conf;

    if (hlcf->verify) {
        return NGX_HTTP_HOOKWELL_DUPLICATE;
    }

    hlcf->verify = ngx_array_create(cf->pool, n, sizeof(struct hw_str));
    words = hlcf->verify ? ngx_array_push_n(hlcf->verify, n) : NULL;

    if (words == NULL) {
        return NGX_CONF_ERROR;
    }

    for (i = 0; i < n; i++) {
        words[i] = ngx_http_hookwell_arg(cf, i + 1);
    }

    /* Each location makes its own, with its secrets. This names the line. */
    if (!hw_verifier_init(&trial, words, n, &pool, &err)) {
        return ngx_http_hookwell_conf_error(cf, err.text);
    }

    return NGX_CONF_OK;
}


static char *
ngx_http_hookwell_tolerance(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_int_t                     ms = HW_TOLERANCE_OFF;
    ngx_str_t                    *value = cf->args->elts;
    ngx_http_hookwell_loc_conf_t *hlcf = conf;

    if (hlcf->tolerance_ms) {
        return NGX_HTTP_HOOKWELL_DUPLICATE;
    }

    if (!hw_str_is_nocase(ngx_hookwell_str(value[1]), "off")) {
        ms = ngx_parse_time(&value[1], 0);

        if (ms <= 0) {
            return ngx_http_hookwell_invalid(cf, 1,
                                             "a time such as 5m, or off");
        }
    }

    hlcf->tolerance_ms = ngx_palloc(cf->pool, sizeof(int64_t));
    if (hlcf->tolerance_ms == NULL) {
        return NGX_CONF_ERROR;
    }

    *hlcf->tolerance_ms = ms;

    return NGX_CONF_OK;
}


static char *
ngx_http_hookwell_bind(ngx_conf_t *cf, struct hw_selector *selector)
{
    ngx_int_t index;
    ngx_str_t name = ngx_hookwell_ngx_str(selector->name);

    if (selector->source == HW_SELECT_VARIABLE) {
        index = ngx_http_get_variable_index(cf, &name);
        if (index == NGX_ERROR) {
            return NGX_CONF_ERROR;
        }

        selector->index = index;
    }

    return NGX_CONF_OK;
}


static char *
ngx_http_hookwell_selectors(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_uint_t          i, n = cf->args->nelts - 1;
    struct hw_error     err;
    struct hw_selector *selectors;
    struct hw_pool      pool = ngx_hookwell_pool(cf->pool);
    ngx_array_t       **list = (ngx_array_t **) ((char *) conf + cmd->offset);

    if (*list) {
        return NGX_HTTP_HOOKWELL_DUPLICATE;
    }

    *list = ngx_array_create(cf->pool, n, sizeof(struct hw_selector));
    selectors = *list ? ngx_array_push_n(*list, n) : NULL;

    if (selectors == NULL) {
        return NGX_CONF_ERROR;
    }

    for (i = 0; i < n; i++) {
        if (!hw_selector_parse(&selectors[i], ngx_http_hookwell_arg(cf, i + 1),
                               &pool, &err))
        {
            return ngx_http_hookwell_conf_error(cf, err.text);
        }

        if (ngx_http_hookwell_bind(cf, &selectors[i]) != NGX_CONF_OK) {
            return NGX_CONF_ERROR;
        }
    }

    return NGX_CONF_OK;
}


static char *
ngx_http_hookwell_header(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    struct hw_kept               *kept;
    struct hw_error               err;
    struct hw_pool                pool = ngx_hookwell_pool(cf->pool);
    ngx_http_hookwell_loc_conf_t *hlcf = conf;

    if (hlcf->kept == NULL) {
        hlcf->kept = ngx_array_create(cf->pool, 2, sizeof(struct hw_kept));
    }

    kept = hlcf->kept ? ngx_array_push(hlcf->kept) : NULL;
    if (kept == NULL) {
        return NGX_CONF_ERROR;
    }

    if (!hw_kept_parse(kept, ngx_http_hookwell_arg(cf, 1),
                       ngx_http_hookwell_arg(cf, 2), &pool, &err))
    {
        return ngx_http_hookwell_conf_error(cf, err.text);
    }

    return ngx_http_hookwell_bind(cf, &kept->selector);
}


static char *
ngx_http_hookwell_set_reply(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_int_t status = ngx_http_hookwell_number(ngx_http_hookwell_arg(cf, 1));
    struct hw_str                 body = ngx_http_hookwell_arg(cf, 2);
    struct hw_str                 type = ngx_http_hookwell_arg(cf, 3);
    ngx_http_hookwell_loc_conf_t *hlcf = conf;

    if (hlcf->reply) {
        return NGX_HTTP_HOOKWELL_DUPLICATE;
    }

    if (status < NGX_HTTP_OK || status >= NGX_HTTP_SPECIAL_RESPONSE) {
        return ngx_http_hookwell_invalid(cf, 1, "a status from 200 to 299");
    }

    if (status == NGX_HTTP_NO_CONTENT && body.len > 0) {
        return ngx_http_hookwell_conf_error(cf, "204 has no body; use 200");
    }

    if (type.data && !hw_is_text(type)) {
        return ngx_http_hookwell_invalid(cf, 3, "a content type");
    }

    hlcf->reply = ngx_palloc(cf->pool, sizeof(struct hw_reply));
    if (hlcf->reply == NULL) {
        return NGX_CONF_ERROR;
    }

    *hlcf->reply = (struct hw_reply){
        .status = (int) status,
        .body = body.data ? body : hw_cstr(""),
        .content_type =
            type.data || body.len == 0 ? type : hw_cstr("text/plain"),
    };

    return NGX_CONF_OK;
}


static char *
ngx_http_hookwell_redis(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    const char                   *problem;
    struct hw_str                 text = ngx_http_hookwell_arg(cf, 1);
    struct hw_pool                pool = ngx_hookwell_pool(cf->pool);
    ngx_http_hookwell_loc_conf_t *hlcf = conf;

    if (hlcf->redis_url) {
        return NGX_HTTP_HOOKWELL_DUPLICATE;
    }

    hlcf->redis_url = ngx_pcalloc(cf->pool, sizeof(ngx_http_hookwell_url_t));
    if (hlcf->redis_url == NULL) {
        return NGX_CONF_ERROR;
    }

    hlcf->redis_url->text = ngx_hookwell_ngx_str(text);
    problem = hw_redis_url_parse(text, &pool, &hlcf->redis_url->parsed);

    return problem ? ngx_http_hookwell_conf_error(cf, problem) : NGX_CONF_OK;
}


static char *
ngx_http_hookwell_durability(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_int_t                     replicas = NGX_CONF_UNSET;
    struct hw_str                 mode = ngx_http_hookwell_arg(cf, 1);
    struct hw_str                 option = ngx_http_hookwell_arg(cf, 2);
    ngx_flag_t                    disk = hw_str_is_nocase(mode, "disk");
    ngx_http_hookwell_loc_conf_t *hlcf = conf;

    if (hlcf->durability) {
        return NGX_HTTP_HOOKWELL_DUPLICATE;
    }

    if (!disk && !hw_str_is_nocase(mode, "trust")) {
        return ngx_http_hookwell_invalid(cf, 1, "disk or trust");
    }

    if (option.data) {
        replicas = hw_str_skip(&option, "replicas=")
                       ? ngx_http_hookwell_number(option)
                       : NGX_ERROR;

        if (replicas == NGX_ERROR) {
            return ngx_http_hookwell_invalid(cf, 2, "replicas=N");
        }
    }

    hlcf->durability =
        ngx_palloc(cf->pool, sizeof(ngx_http_hookwell_durability_t));
    if (hlcf->durability == NULL) {
        return NGX_CONF_ERROR;
    }

    *hlcf->durability = (ngx_http_hookwell_durability_t){ disk, replicas };

    return NGX_CONF_OK;
}


static char *
ngx_http_hookwell_check_positive(ngx_conf_t *cf, void *post, void *field)
{
    /* ngx_msec_t, size_t and ngx_int_t are all of this width. */
    return *(ngx_uint_t *) field > 0 ? NGX_CONF_OK : "must be more than 0";
}


static ngx_conf_post_t ngx_http_hookwell_positive = {
    ngx_http_hookwell_check_positive
};


#define NGX_HTTP_HOOKWELL_ANYWHERE                                             \
    (NGX_HTTP_MAIN_CONF | NGX_HTTP_SRV_CONF | NGX_HTTP_LOC_CONF)

#define ngx_http_hookwell_field(name)                                          \
    offsetof(ngx_http_hookwell_loc_conf_t, name)


ngx_command_t ngx_http_hookwell_commands[] = {

    { ngx_string("hookwell"), NGX_HTTP_LOC_CONF | NGX_CONF_TAKE1,
      ngx_http_hookwell_take, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("hookwell_health"), NGX_HTTP_LOC_CONF | NGX_CONF_NOARGS,
      ngx_http_hookwell_take, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("hookwell_verify"),
      NGX_HTTP_HOOKWELL_ANYWHERE | NGX_CONF_1MORE, ngx_http_hookwell_verify,
      NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("hookwell_secret"),
      NGX_HTTP_HOOKWELL_ANYWHERE | NGX_CONF_TAKE1, ngx_http_hookwell_secret,
      NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("hookwell_secret_file"),
      NGX_HTTP_HOOKWELL_ANYWHERE | NGX_CONF_TAKE1,
      ngx_http_hookwell_secret_file, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("hookwell_secret_env"),
      NGX_HTTP_HOOKWELL_ANYWHERE | NGX_CONF_TAKE1, ngx_http_hookwell_secret_env,
      NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("hookwell_tolerance"),
      NGX_HTTP_HOOKWELL_ANYWHERE | NGX_CONF_TAKE1, ngx_http_hookwell_tolerance,
      NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("hookwell_url"), NGX_HTTP_HOOKWELL_ANYWHERE | NGX_CONF_TAKE1,
      ngx_http_set_complex_value_slot, NGX_HTTP_LOC_CONF_OFFSET,
      ngx_http_hookwell_field(url), NULL },

    { ngx_string("hookwell_id"), NGX_HTTP_HOOKWELL_ANYWHERE | NGX_CONF_1MORE,
      ngx_http_hookwell_selectors, NGX_HTTP_LOC_CONF_OFFSET,
      ngx_http_hookwell_field(id), NULL },

    { ngx_string("hookwell_type"), NGX_HTTP_HOOKWELL_ANYWHERE | NGX_CONF_TAKE1,
      ngx_http_hookwell_selectors, NGX_HTTP_LOC_CONF_OFFSET,
      ngx_http_hookwell_field(type), NULL },

    { ngx_string("hookwell_split"), NGX_HTTP_HOOKWELL_ANYWHERE | NGX_CONF_TAKE1,
      ngx_conf_set_str_slot, NGX_HTTP_LOC_CONF_OFFSET,
      ngx_http_hookwell_field(split), NULL },

    { ngx_string("hookwell_header"),
      NGX_HTTP_HOOKWELL_ANYWHERE | NGX_CONF_TAKE12, ngx_http_hookwell_header,
      NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("hookwell_reply"),
      NGX_HTTP_HOOKWELL_ANYWHERE | NGX_CONF_TAKE123,
      ngx_http_hookwell_set_reply, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("hookwell_jobs"), NGX_HTTP_HOOKWELL_ANYWHERE | NGX_CONF_FLAG,
      ngx_conf_set_flag_slot, NGX_HTTP_LOC_CONF_OFFSET,
      ngx_http_hookwell_field(jobs), NULL },

    { ngx_string("hookwell_redis"), NGX_HTTP_HOOKWELL_ANYWHERE | NGX_CONF_TAKE1,
      ngx_http_hookwell_redis, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("hookwell_durability"),
      NGX_HTTP_HOOKWELL_ANYWHERE | NGX_CONF_TAKE12,
      ngx_http_hookwell_durability, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("hookwell_timeout"),
      NGX_HTTP_HOOKWELL_ANYWHERE | NGX_CONF_TAKE1, ngx_conf_set_msec_slot,
      NGX_HTTP_LOC_CONF_OFFSET, ngx_http_hookwell_field(timeout),
      &ngx_http_hookwell_positive },

    { ngx_string("hookwell_buffer"),
      NGX_HTTP_HOOKWELL_ANYWHERE | NGX_CONF_TAKE1, ngx_conf_set_size_slot,
      NGX_HTTP_LOC_CONF_OFFSET, ngx_http_hookwell_field(buffer),
      &ngx_http_hookwell_positive },

    { ngx_string("hookwell_max_backlog"),
      NGX_HTTP_HOOKWELL_ANYWHERE | NGX_CONF_TAKE1, ngx_conf_set_num_slot,
      NGX_HTTP_LOC_CONF_OFFSET, ngx_http_hookwell_field(max_backlog),
      &ngx_http_hookwell_positive },

    ngx_null_command
};
