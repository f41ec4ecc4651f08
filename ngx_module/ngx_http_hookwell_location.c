/* Turns a location's merged settings into its rules and its queue. */

#include "ngx_module/ngx_http_hookwell.h"


#define NGX_HTTP_HOOKWELL_DEFAULT_REDIS "redis://127.0.0.1:6379"


static void
ngx_http_hookwell_release(void *verifier)
{
    hw_verifier_release(verifier);
}


static bool
ngx_http_hookwell_init_secrets(ngx_http_hookwell_loc_conf_t *hlcf,
                               const struct hw_pool *pool, struct hw_error *err)
{
    ngx_uint_t                  i;
    struct hw_error             cause;
    ngx_http_hookwell_secret_t *secrets;

    if (hlcf->secrets == NULL) {
        return hw_fail(err,
                       "the scheme \"%s\" needs a secret; add hookwell_secret, "
                       "hookwell_secret_file or hookwell_secret_env",
                       hlcf->verifier.name);
    }

    secrets = hlcf->secrets->elts;

    for (i = 0; i < hlcf->secrets->nelts; i++) {
        if (secrets[i].value.data == NULL) {
            hlcf->rules.variable_secret = true;

        } else if (!hw_verifier_add_secret(&hlcf->verifier, secrets[i].value,
                                           pool, &cause))
        {
            hlcf->place = secrets[i].place;
            return hw_fail(err, "%s", cause.text);
        }
    }

    return true;
}


static bool
ngx_http_hookwell_init_verifier(ngx_conf_t                   *cf,
                                ngx_http_hookwell_loc_conf_t *hlcf,
                                struct hw_error              *err)
{
    struct hw_pool      pool = ngx_hookwell_pool(cf->pool);
    ngx_pool_cleanup_t *cln;

    if (hlcf->verify == NULL) {
        return hw_fail(err, "hookwell_verify is missing; name the sender's "
                            "scheme, or \"none\" to accept anyone's requests");
    }

    cln = ngx_pool_cleanup_add(cf->pool, 0);
    if (cln == NULL) {
        return hw_fail(err, HW_OUT_OF_MEMORY);
    }

    if (!hw_verifier_init(&hlcf->verifier, hlcf->verify->elts,
                          hlcf->verify->nelts, &pool, err))
    {
        return false;
    }

    cln->handler = ngx_http_hookwell_release;
    cln->data = &hlcf->verifier;

    if (hlcf->tolerance_ms) {
        hlcf->verifier.tolerance_ms = *hlcf->tolerance_ms;
    }

    return !hlcf->verifier.needs_secret
           || ngx_http_hookwell_init_secrets(hlcf, &pool, err);
}


static bool
ngx_http_hookwell_init_rules(ngx_conf_t *cf, ngx_http_hookwell_loc_conf_t *hlcf,
                             struct hw_error *err)
{
    struct hw_pool   pool = ngx_hookwell_pool(cf->pool);
    struct hw_rules *rules = &hlcf->rules;

    rules->verifier = &hlcf->verifier;
    rules->split = ngx_hookwell_str(hlcf->split);
    rules->jobs = hlcf->jobs;

    if (hlcf->id) {
        rules->id = (struct hw_selectors){ hlcf->id->elts, hlcf->id->nelts };
    }

    if (hlcf->type) {
        rules->type = hlcf->type->elts;
    }

    if (hlcf->kept) {
        rules->kept = hlcf->kept->elts;
        rules->kept_count = hlcf->kept->nelts;
    }

    if (hlcf->reply) {
        rules->reply = *hlcf->reply;
    }

    return hw_rules_prepare(rules, &pool, err);
}


/* One sender could otherwise use up the other's ids, and so hide its events. */

static bool
ngx_http_hookwell_check_namespace(ngx_http_hookwell_main_conf_t *hmcf,
                                  ngx_http_hookwell_loc_conf_t  *hlcf,
                                  struct hw_error               *err)
{
    ngx_uint_t                     i;
    ngx_http_hookwell_loc_conf_t **others = hmcf->locations.elts;

    for (i = 0; i < hmcf->locations.nelts; i++) {
        if (hw_str_equal(ngx_hookwell_str(others[i]->name),
                         ngx_hookwell_str(hlcf->name))
            && ngx_strcmp(others[i]->verifier.name, hlcf->verifier.name) != 0)
        {
            return hw_fail(err,
                           "the schemes \"%s\" and \"%s\" share this queue, so "
                           "their ids could collide; give each its own",
                           others[i]->verifier.name, hlcf->verifier.name);
        }
    }

    return true;
}


/* Fills in what tells one Redis, and one way of using it, from another. */

static bool
ngx_http_hookwell_describe_redis(ngx_conf_t                   *cf,
                                 ngx_http_hookwell_loc_conf_t *hlcf,
                                 ngx_hookwell_redis_t         *redis,
                                 struct hw_error              *err)
{
    const char    *problem;
    struct hw_pool pool = ngx_hookwell_pool(cf->pool);
    ngx_int_t      replicas =
        hlcf->durability ? hlcf->durability->replicas : NGX_CONF_UNSET;

    if (hlcf->redis_url) {
        redis->url_text = hlcf->redis_url->text;
        redis->url = hlcf->redis_url->parsed;

    } else {
        ngx_str_set(&redis->url_text, NGX_HTTP_HOOKWELL_DEFAULT_REDIS);
        problem = hw_redis_url_parse(ngx_hookwell_str(redis->url_text), &pool,
                                     &redis->url);
        if (problem) {
            return hw_fail(err, "%s", problem);
        }
    }

    if (redis->url.mode != HW_REDIS_SINGLE && replicas == NGX_CONF_UNSET) {
        return hw_fail(err, "a failover loses what no replica has; add "
                            "\"hookwell_durability disk replicas=1\", or "
                            "replicas=0 to accept that");
    }

    redis->disk = hlcf->durability == NULL || hlcf->durability->disk;
    redis->replicas = ngx_max(replicas, 0);
    redis->access.resolver = hlcf->resolver;

    return true;
}


static ngx_hookwell_redis_t *
ngx_http_hookwell_find_redis(ngx_conf_t *cf, ngx_http_hookwell_loc_conf_t *hlcf,
                             struct hw_error *err)
{
    ngx_uint_t                     i;
    ngx_hookwell_redis_t           wanted = { 0 }, *redis, **known;
    ngx_http_hookwell_main_conf_t *hmcf;

    if (!ngx_http_hookwell_describe_redis(cf, hlcf, &wanted, err)) {
        return NULL;
    }

    hmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_hookwell_module);
    known = hmcf->redises.elts;

    for (i = 0; i < hmcf->redises.nelts; i++) {
        if (hw_str_equal(ngx_hookwell_str(known[i]->url_text),
                         ngx_hookwell_str(wanted.url_text))
            && known[i]->disk == wanted.disk
            && known[i]->replicas == wanted.replicas)
        {
            return known[i];
        }
    }

    redis = ngx_palloc(cf->pool, sizeof(ngx_hookwell_redis_t));
    known = ngx_array_push(&hmcf->redises);

    if (redis == NULL || known == NULL) {
        hw_fail(err, HW_OUT_OF_MEMORY);
        return NULL;
    }

    *redis = wanted;
    *known = redis;

    return ngx_hookwell_redis_init(redis, cf, err) ? redis : NULL;
}


static bool
ngx_http_hookwell_init_queue(ngx_conf_t *cf, ngx_http_hookwell_loc_conf_t *hlcf,
                             struct hw_str name, struct hw_error *err)
{
    ngx_uint_t            limit = hlcf->max_backlog;
    ngx_hookwell_redis_t *redis;
    ngx_hookwell_queue_t *queue;

    redis = ngx_http_hookwell_find_redis(cf, hlcf, err);
    if (redis == NULL) {
        return false;
    }

    /* A connection is given up only when nobody would wait any longer. */
    redis->access.timeout = ngx_max(redis->access.timeout, hlcf->timeout);

    queue = ngx_hookwell_queue_get(redis, cf->pool, name, !hlcf->health);
    if (queue == NULL) {
        return hw_fail(err, HW_OUT_OF_MEMORY);
    }

    if (limit > 0 && (queue->max_backlog == 0 || limit < queue->max_backlog)) {
        queue->max_backlog = limit;
    }

    hlcf->queue = queue;

    return true;
}


ngx_int_t
ngx_http_hookwell_location_init(ngx_conf_t                   *cf,
                                ngx_http_hookwell_loc_conf_t *hlcf)
{
    struct hw_error                err;
    ngx_http_hookwell_main_conf_t *hmcf;

    hmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_hookwell_module);

    if (ngx_http_hookwell_init_verifier(cf, hlcf, &err)
        && ngx_http_hookwell_init_rules(cf, hlcf, &err)
        && ngx_http_hookwell_check_namespace(hmcf, hlcf, &err)
        && ngx_http_hookwell_init_queue(cf, hlcf, ngx_hookwell_str(hlcf->name),
                                        &err))
    {
        return NGX_OK;
    }

    ngx_log_error(NGX_LOG_EMERG, cf->log, 0, "hookwell %V: %s in %s:%ui",
                  &hlcf->name, err.text, hlcf->place.file, hlcf->place.line);

    return NGX_ERROR;
}


static ngx_int_t
ngx_http_hookwell_add_checked(ngx_array_t *checked, ngx_hookwell_queue_t *queue)
{
    ngx_uint_t             i;
    ngx_hookwell_queue_t **queues = checked->elts;

    for (i = 0; i < checked->nelts; i++) {
        if (queues[i] == queue) {
            return NGX_OK;
        }
    }

    queues = ngx_array_push(checked);
    if (queues == NULL) {
        return NGX_ERROR;
    }

    *queues = queue;

    return NGX_OK;
}


ngx_int_t
ngx_http_hookwell_location_init_health(ngx_conf_t                   *cf,
                                       ngx_http_hookwell_loc_conf_t *hlcf)
{
    ngx_uint_t                     i;
    struct hw_error                err;
    ngx_hookwell_queue_t          *queue;
    ngx_http_hookwell_main_conf_t *hmcf;
    ngx_http_hookwell_loc_conf_t **others;

    hmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_hookwell_module);
    others = hmcf->locations.elts;

    if (ngx_array_init(&hlcf->checked, cf->pool, 4, sizeof(void *)) != NGX_OK) {
        return NGX_ERROR;
    }

    for (i = 0; i < hmcf->locations.nelts; i++) {
        queue = others[i]->queue;

        if (others[i]->health
            || (hlcf->redis_url
                && !hw_str_equal(ngx_hookwell_str(hlcf->redis_url->text),
                                 ngx_hookwell_str(queue->redis->url_text))))
        {
            continue;
        }

        if (ngx_http_hookwell_add_checked(&hlcf->checked, queue) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    if (hlcf->checked.nelts > 0) {
        return NGX_OK;
    }

    /* No location sends events to this Redis, but it can still be tried. */
    if (ngx_http_hookwell_init_queue(cf, hlcf, hw_cstr("health"), &err)) {
        return ngx_http_hookwell_add_checked(&hlcf->checked, hlcf->queue);
    }

    ngx_log_error(NGX_LOG_EMERG, cf->log, 0, "hookwell_health: %s in %s:%ui",
                  err.text, hlcf->place.file, hlcf->place.line);

    return NGX_ERROR;
}
