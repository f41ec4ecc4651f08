/* Prepares a Redis and its queues while the configuration loads. */

#include "ngx_module/redis/ngx_hookwell_link.h"

#include "common/secrets.h"


static struct hw_str
ngx_hookwell_key(ngx_hookwell_redis_t *redis, ngx_pool_t *pool,
                 struct hw_str queue, const char *suffix)
{
    char           key[HW_REDIS_KEY_MAX];
    struct hw_pool owner = ngx_hookwell_pool(pool);

    return hw_copy(&owner, hw_redis_key(&redis->url, queue, suffix, key));
}


static bool
ngx_hookwell_login_init(ngx_hookwell_access_t *access, ngx_conf_t *cf,
                        const struct hw_redis_login *login,
                        struct hw_error             *err)
{
    struct hw_str lines;

    access->user = hw_cstr(login->user);
    access->password = hw_cstr(login->password);

    return login->password_file == NULL
           || (ngx_hookwell_secret_file(cf, hw_cstr(login->password_file),
                                        &lines, err)
               && hw_secrets_next(&lines, &access->password));
}


static bool
ngx_hookwell_tls_init(ngx_hookwell_redis_t *redis, ngx_conf_t *cf,
                      struct hw_error *err)
{
    ngx_ssl_t          *ssl;
    const char         *ca = redis->url.ca;
    ngx_pool_cleanup_t *cln;

    ssl = ngx_pcalloc(cf->pool, sizeof(ngx_ssl_t));
    cln = ngx_pool_cleanup_add(cf->pool, 0);

    if (ssl == NULL || cln == NULL) {
        return hw_fail(err, HW_OUT_OF_MEMORY);
    }

    ssl->log = cf->log;

    if (ngx_ssl_create(ssl, NGX_SSL_TLSv1_2 | NGX_SSL_TLSv1_3, NULL) != NGX_OK)
    {
        return hw_fail(err, "cannot set up TLS for hookwell_redis");
    }

    cln->handler = ngx_ssl_cleanup_ctx;
    cln->data = ssl;
    redis->access.ssl = ssl;

    if ((ca ? SSL_CTX_load_verify_locations(ssl->ctx, ca, NULL)
            : SSL_CTX_set_default_verify_paths(ssl->ctx))
        != 1)
    {
        ERR_clear_error();

        return hw_fail(err,
                       "cannot read PEM certificates from \"%s\"; "
                       "check ca= in hookwell_redis",
                       ca ? ca : X509_get_default_cert_file());
    }

    return true;
}


bool
ngx_hookwell_redis_init(ngx_hookwell_redis_t *redis, ngx_conf_t *cf,
                        struct hw_error *err)
{
    struct hw_redis_url *url = &redis->url;

    ngx_queue_init(&redis->queues);

    redis->queues_key =
        ngx_hookwell_key(redis, cf->pool, hw_str(NULL, 0), "queues");

    if (redis->queues_key.data == NULL
        || ngx_array_init(&redis->listed, cf->pool, 4, sizeof(struct hw_str))
               != NGX_OK)
    {
        return hw_fail(err, HW_OUT_OF_MEMORY);
    }

    if ((url->tls && !ngx_hookwell_tls_init(redis, cf, err))
        || !ngx_hookwell_login_init(&redis->access, cf, &url->login, err))
    {
        return false;
    }

    redis->watch_access = redis->access;
    redis->access.db = url->db;

    if (url->mode != HW_REDIS_SENTINEL) {
        return true;
    }

    redis->watch_access.login_optional = 1;

    return ngx_hookwell_login_init(&redis->watch_access, cf,
                                   &url->sentinel_login, err);
}


ngx_hookwell_queue_t *
ngx_hookwell_queue_get(ngx_hookwell_redis_t *redis, ngx_pool_t *pool,
                       struct hw_str name, ngx_flag_t listed)
{
    ngx_queue_t          *q;
    struct hw_str        *entry;
    ngx_hookwell_queue_t *queue;

    for (q = ngx_queue_head(&redis->queues);
         q != ngx_queue_sentinel(&redis->queues); q = ngx_queue_next(q))
    {
        queue = ngx_queue_data(q, ngx_hookwell_queue_t, node);

        if (hw_str_equal(queue->name, name)) {
            return queue;
        }
    }

    queue = ngx_pcalloc(pool, sizeof(ngx_hookwell_queue_t));
    if (queue == NULL) {
        return NULL;
    }

    queue->redis = redis;
    queue->name = name;
    queue->slot = ngx_hookwell_slot(redis, name);
    queue->stream_key = ngx_hookwell_key(redis, pool, name, "");
    queue->requests_key = ngx_hookwell_key(redis, pool, name, ":requests");
    queue->unused_key = ngx_hookwell_key(redis, pool, name, ":health");

    if (queue->stream_key.data == NULL || queue->requests_key.data == NULL
        || queue->unused_key.data == NULL)
    {
        return NULL;
    }

    if (listed) {
        entry = ngx_array_push(&redis->listed);
        if (entry == NULL) {
            return NULL;
        }

        *entry = name;
    }

    ngx_queue_insert_tail(&redis->queues, &queue->node);

    return queue;
}
