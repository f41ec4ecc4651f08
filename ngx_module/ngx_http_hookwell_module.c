/* The module's life: settings and their defaults, and each worker's start. */

#include "ngx_module/ngx_http_hookwell.h"


#define NGX_HTTP_HOOKWELL_TIMEOUT_MS 2500
#define NGX_HTTP_HOOKWELL_BUFFER_BYTES (128 * 1024 * 1024)

#define ngx_http_hookwell_inherit(conf, prev)                                  \
    if ((conf) == NULL) {                                                      \
        (conf) = (prev);                                                       \
    }


static void *
ngx_http_hookwell_create_main_conf(ngx_conf_t *cf)
{
    ngx_http_hookwell_main_conf_t *hmcf;

    hmcf = ngx_pcalloc(cf->pool, sizeof(ngx_http_hookwell_main_conf_t));

    if (hmcf == NULL
        || ngx_array_init(&hmcf->redises, cf->pool, 1, sizeof(void *)) != NGX_OK
        || ngx_array_init(&hmcf->locations, cf->pool, 4, sizeof(void *))
               != NGX_OK)
    {
        return NULL;
    }

    return hmcf;
}


static void *
ngx_http_hookwell_create_loc_conf(ngx_conf_t *cf)
{
    ngx_http_hookwell_loc_conf_t *conf;

    conf = ngx_pcalloc(cf->pool, sizeof(ngx_http_hookwell_loc_conf_t));
    if (conf == NULL) {
        return NULL;
    }

    conf->jobs = NGX_CONF_UNSET;
    conf->timeout = NGX_CONF_UNSET_MSEC;
    conf->buffer = NGX_CONF_UNSET_SIZE;
    conf->max_backlog = NGX_CONF_UNSET;

    return conf;
}


static void
ngx_http_hookwell_merge_settings(ngx_http_hookwell_loc_conf_t *conf,
                                 ngx_http_hookwell_loc_conf_t *prev)
{
    ngx_http_hookwell_inherit(conf->verify, prev->verify);
    ngx_http_hookwell_inherit(conf->secrets, prev->secrets);
    ngx_http_hookwell_inherit(conf->id, prev->id);
    ngx_http_hookwell_inherit(conf->type, prev->type);
    ngx_http_hookwell_inherit(conf->kept, prev->kept);
    ngx_http_hookwell_inherit(conf->reply, prev->reply);
    ngx_http_hookwell_inherit(conf->tolerance_ms, prev->tolerance_ms);
    ngx_http_hookwell_inherit(conf->url, prev->url);
    ngx_http_hookwell_inherit(conf->redis_url, prev->redis_url);
    ngx_http_hookwell_inherit(conf->durability, prev->durability);

    if (conf->split.data == NULL) {
        conf->split = prev->split;
    }

    ngx_conf_merge_value(conf->jobs, prev->jobs, 0);
    ngx_conf_merge_value(conf->max_backlog, prev->max_backlog, 0);
    ngx_conf_merge_msec_value(conf->timeout, prev->timeout,
                              NGX_HTTP_HOOKWELL_TIMEOUT_MS);
}


static ngx_int_t
ngx_http_hookwell_merge_budget(ngx_conf_t                   *cf,
                               ngx_http_hookwell_loc_conf_t *conf,
                               ngx_http_hookwell_loc_conf_t *prev)
{
    /* The http level is never merged itself. */
    if (prev->budget == NULL) {
        ngx_conf_init_size_value(prev->buffer, NGX_HTTP_HOOKWELL_BUFFER_BYTES);
        prev->budget = ngx_http_hookwell_budget_create(cf->pool, prev->buffer);
    }

    conf->budget =
        conf->buffer == NGX_CONF_UNSET_SIZE
            ? prev->budget
            : ngx_http_hookwell_budget_create(cf->pool, conf->buffer);

    return conf->budget ? NGX_OK : NGX_ERROR;
}


static char *
ngx_http_hookwell_merge_loc_conf(ngx_conf_t *cf, void *parent, void *child)
{
    ngx_http_handler_pt            handler;
    ngx_http_core_loc_conf_t      *clcf;
    ngx_http_hookwell_main_conf_t *hmcf;
    ngx_http_hookwell_loc_conf_t **slot, *prev = parent, *conf = child;

    clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);
    hmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_hookwell_module);

    ngx_http_hookwell_merge_settings(conf, prev);

    if (ngx_http_hookwell_merge_budget(cf, conf, prev) != NGX_OK) {
        return NGX_CONF_ERROR;
    }

    /* "if" and "limit_except" are locations of their own. */
    if (clcf->noname && clcf->handler == NULL) {
        conf->name = prev->name;
        conf->health = prev->health;
        conf->place = prev->place;
    }

    if (conf->name.data == NULL && !conf->health) {
        return NGX_CONF_OK;
    }

    handler = conf->health ? ngx_http_hookwell_health_handler
                           : ngx_http_hookwell_handler;

    if (clcf->handler) {
        ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                      "hookwell cannot share a location with another handler, "
                      "such as proxy_pass, in %s:%ui",
                      conf->place.file, conf->place.line);
        return NGX_CONF_ERROR;
    }

    clcf->handler = handler;

    /* Whoever refuses a request here, a page must not make that a success. */
    clcf->error_pages = NULL;

    conf->resolver = clcf->resolver;

    if (!conf->health && ngx_http_hookwell_location_init(cf, conf) != NGX_OK) {
        return NGX_CONF_ERROR;
    }

    slot = ngx_array_push(&hmcf->locations);
    if (slot == NULL) {
        return NGX_CONF_ERROR;
    }

    *slot = conf;

    return NGX_CONF_OK;
}


static ngx_int_t
ngx_http_hookwell_postconfiguration(ngx_conf_t *cf)
{
    ngx_uint_t                     i;
    ngx_http_handler_pt           *h;
    ngx_http_core_main_conf_t     *cmcf;
    ngx_http_hookwell_main_conf_t *hmcf;
    ngx_http_hookwell_loc_conf_t **locations;

    cmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    hmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_hookwell_module);
    locations = hmcf->locations.elts;

    for (i = 0; i < hmcf->locations.nelts; i++) {
        if (locations[i]->health
            && ngx_http_hookwell_location_init_health(cf, locations[i])
                   != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    h = ngx_array_push(&cmcf->phases[NGX_HTTP_LOG_PHASE].handlers);
    if (h == NULL) {
        return NGX_ERROR;
    }

    *h = ngx_http_hookwell_count_handler;

    return NGX_OK;
}


static ngx_int_t
ngx_http_hookwell_init_process(ngx_cycle_t *cycle)
{
    ngx_uint_t                     i;
    ngx_hookwell_redis_t         **redises;
    ngx_http_hookwell_main_conf_t *hmcf;

    hmcf = ngx_http_cycle_get_module_main_conf(cycle, ngx_http_hookwell_module);

    if (hmcf == NULL || ngx_process == NGX_PROCESS_HELPER) {
        return NGX_OK;
    }

    redises = hmcf->redises.elts;

    for (i = 0; i < hmcf->redises.nelts; i++) {
        if (ngx_hookwell_redis_start(redises[i], cycle) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    return ngx_http_hookwell_id_seed(cycle->log);
}


static void
ngx_http_hookwell_exit_process(ngx_cycle_t *cycle)
{
    ngx_uint_t                     i;
    ngx_hookwell_redis_t         **redises;
    ngx_http_hookwell_main_conf_t *hmcf;

    hmcf = ngx_http_cycle_get_module_main_conf(cycle, ngx_http_hookwell_module);

    if (hmcf == NULL) {
        return;
    }

    redises = hmcf->redises.elts;

    for (i = 0; i < hmcf->redises.nelts; i++) {
        ngx_hookwell_redis_stop(redises[i]);
    }
}


static ngx_http_module_t ngx_http_hookwell_module_ctx = {
    .preconfiguration = ngx_http_hookwell_add_variables,
    .postconfiguration = ngx_http_hookwell_postconfiguration,
    .create_main_conf = ngx_http_hookwell_create_main_conf,
    .create_loc_conf = ngx_http_hookwell_create_loc_conf,
    .merge_loc_conf = ngx_http_hookwell_merge_loc_conf,
};


ngx_module_t ngx_http_hookwell_module = {
    NGX_MODULE_V1,
    .ctx = &ngx_http_hookwell_module_ctx,
    .commands = ngx_http_hookwell_commands,
    .type = NGX_HTTP_MODULE,
    .init_process = ngx_http_hookwell_init_process,
    .exit_process = ngx_http_hookwell_exit_process,
};
