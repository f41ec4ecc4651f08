/*
 * Keeps asking a Sentinel, or any node of a Cluster, who the primaries are.
 * Waiting for errors is not enough: a deposed primary gives none for seconds.
 */

#include "ngx_module/redis/ngx_hookwell_link.h"


#define NGX_HOOKWELL_WATCH_MS 100

/* Cluster nodes redirect by themselves, so they are asked less often. */
#define NGX_HOOKWELL_WATCH_CALM_MS 1000

#define NGX_HOOKWELL_WATCH_NODES_MAX 64


struct ngx_hookwell_watch_s {
    ngx_hookwell_redis_t *redis;
    ngx_hookwell_conn_t   conn;
    ngx_event_t           timer;
    ngx_msec_t            asked;
    ngx_flag_t            doubted; /* since then */
    ngx_msec_t first_doubt; /* of this spell of trouble, with this server */
    ngx_msec_t last_doubt;

    /* The seeds are tried in turn, and then the nodes that they named. */
    ngx_uint_t              turn;
    ngx_uint_t              nnodes;
    struct hw_redis_address nodes[NGX_HOOKWELL_WATCH_NODES_MAX];
};


static ngx_int_t
ngx_hookwell_watch_sentinel(ngx_hookwell_watch_t *watch, redisReply *reply)
{
    struct hw_redis_address address;
    ngx_hookwell_link_t    *link;

    if (reply->elements != 2
        || !hw_redis_address_set(&address,
                                 ngx_hookwell_reply_text(reply->element[0]),
                                 ngx_hookwell_reply_text(reply->element[1])))
    {
        return NGX_DECLINED;
    }

    link = ngx_hookwell_link_to(watch->redis, &address);

    if (link && link->slots == 0) {
        ngx_log_error(NGX_LOG_NOTICE, ngx_cycle->log, 0,
                      "hookwell: the primary of %s is %s",
                      watch->redis->url.name, link->name);
        ngx_hookwell_assign(link, 0, 0);
    }

    return NGX_OK;
}


/* [host, port, ...]: no host means that of the node asked, "?" unknown. */

static ngx_flag_t
ngx_hookwell_watch_node(ngx_hookwell_watch_t *watch, redisReply *node,
                        struct hw_redis_address *address)
{
    u_char        port[NGX_INT64_LEN];
    struct hw_str host;

    if (node->elements < 2) {
        return 0;
    }

    host = ngx_hookwell_reply_text(node->element[0]);

    return !hw_str_is(host, "?")
           && hw_redis_address_set(
               address, host.len ? host : hw_cstr(watch->conn.address.host),
               ngx_hookwell_decimal(port, node->element[1]->integer));
}


static void
ngx_hookwell_watch_remember(ngx_hookwell_watch_t          *watch,
                            const struct hw_redis_address *address)
{
    ngx_uint_t i;

    for (i = 0; i < watch->nnodes; i++) {
        if (hw_redis_address_equal(&watch->nodes[i], address)) {
            return;
        }
    }

    if (watch->nnodes < NGX_HOOKWELL_WATCH_NODES_MAX) {
        watch->nodes[watch->nnodes++] = *address;
    }
}


/* [first slot, last slot, primary, replica...] */

static void
ngx_hookwell_watch_range(ngx_hookwell_watch_t *watch, redisReply *range)
{
    size_t                  i;
    ngx_uint_t              first, last;
    struct hw_redis_address address;
    ngx_hookwell_link_t    *link;

    for (i = 2; i < range->elements; i++) {
        if (!ngx_hookwell_watch_node(watch, range->element[i], &address)) {
            continue;
        }

        ngx_hookwell_watch_remember(watch, &address);

        first = range->element[0]->integer;
        last = range->element[1]->integer;

        if (i == 2 && last < HW_SLOTS) {
            link = ngx_hookwell_link_to(watch->redis, &address);

            if (link) {
                ngx_hookwell_assign(link, first, last);
            }
        }
    }
}


static ngx_int_t
ngx_hookwell_watch_cluster(ngx_hookwell_watch_t *watch, redisReply *reply)
{
    size_t i;

    if (reply->elements == 0) {
        return NGX_DECLINED;
    }

    watch->nnodes = 0;

    for (i = 0; i < reply->elements; i++) {
        ngx_hookwell_watch_range(watch, reply->element[i]);
    }

    return NGX_OK;
}


static void
ngx_hookwell_watch_answered(ngx_hookwell_conn_t *conn, redisReply *reply,
                            void *data)
{
    ngx_int_t             rc;
    struct hw_str         error;
    ngx_hookwell_watch_t *watch = conn->data;

    if (reply->type == REDIS_REPLY_ERROR) {
        error = ngx_hookwell_reply_error(reply);
        ngx_hookwell_conn_fail(conn, "it answered \"%*s\"", error.len,
                               error.data);
        return;
    }

    rc = ngx_hookwell_is_cluster(watch->redis)
             ? ngx_hookwell_watch_cluster(watch, reply)
             : ngx_hookwell_watch_sentinel(watch, reply);

    if (rc != NGX_OK) {
        ngx_hookwell_conn_fail(conn, "it knows of none; check hookwell_redis");
        return;
    }

    ngx_hookwell_reroute(watch->redis);
    ngx_add_timer(&watch->timer, NGX_HOOKWELL_WATCH_MS);
}


static void
ngx_hookwell_watch_ask(ngx_hookwell_conn_t *conn)
{
    ngx_hookwell_watch_t *watch = conn->data;

    struct hw_str cluster[] = { HW_LITERAL("CLUSTER"), HW_LITERAL("SLOTS") };
    struct hw_str sentinel[] = { HW_LITERAL("SENTINEL"),
                                 HW_LITERAL("GET-MASTER-ADDR-BY-NAME"),
                                 hw_cstr(watch->redis->url.primary) };

    watch->asked = ngx_current_msec;
    watch->doubted = 0;

    if (ngx_hookwell_is_cluster(watch->redis)) {
        ngx_hookwell_conn_command(conn, cluster, HW_COUNT(cluster),
                                  ngx_hookwell_watch_answered, NULL);

    } else {
        ngx_hookwell_conn_command(conn, sentinel, HW_COUNT(sentinel),
                                  ngx_hookwell_watch_answered, NULL);
    }

    ngx_hookwell_conn_send(conn);
}


static void
ngx_hookwell_watch_next(ngx_hookwell_watch_t *watch)
{
    ngx_uint_t           n;
    struct hw_redis_url *url = &watch->redis->url;

    n = watch->turn++ % (url->seed_count + watch->nnodes);

    ngx_hookwell_conn_close(&watch->conn);

    watch->conn.address =
        n < url->seed_count ? url->seeds[n] : watch->nodes[n - url->seed_count];
    watch->first_doubt = ngx_current_msec;

    ngx_hookwell_conn_open(&watch->conn);
}


static void
ngx_hookwell_watch_tick(ngx_event_t *ev)
{
    ngx_hookwell_watch_t *watch = ev->data;

    /* If trouble lasts, the one that we ask may be cut off from the news. */
    if (watch->conn.state == NGX_HOOKWELL_CLOSED
        || (watch->doubted
            && ngx_current_msec - watch->first_doubt
                   >= NGX_HOOKWELL_WATCH_CALM_MS))
    {
        ngx_hookwell_watch_next(watch);

    } else if (watch->doubted || !ngx_hookwell_is_cluster(watch->redis)
               || ngx_current_msec - watch->asked >= NGX_HOOKWELL_WATCH_CALM_MS)
    {
        ngx_hookwell_watch_ask(&watch->conn);

    } else {
        ngx_add_timer(ev, NGX_HOOKWELL_WATCH_MS);
    }
}


static void
ngx_hookwell_watch_lost(ngx_hookwell_conn_t *conn, const char *why)
{
    char                  name[HW_REDIS_ADDRESS_TEXT_MAX];
    ngx_hookwell_watch_t *watch = conn->data;

    ngx_hookwell_trouble(watch->redis, NGX_HOOKWELL_REDIS_UNAVAILABLE,
                         "asking %s for the primary of %s: %s",
                         hw_redis_address_text(&conn->address, name),
                         watch->redis->url.name, why);

    ngx_add_timer(&watch->timer, NGX_HOOKWELL_WATCH_MS);
}


void
ngx_hookwell_watch_doubt(ngx_hookwell_redis_t *redis)
{
    ngx_hookwell_watch_t *watch = redis->watch;

    if (watch == NULL) {
        return;
    }

    if (ngx_current_msec - watch->last_doubt > 2 * redis->access.timeout) {
        watch->first_doubt = ngx_current_msec;
    }

    watch->last_doubt = ngx_current_msec;
    watch->doubted = 1;
}


ngx_int_t
ngx_hookwell_watch_start(ngx_hookwell_redis_t *redis, ngx_cycle_t *cycle)
{
    ngx_hookwell_watch_t *watch;

    watch = ngx_pcalloc(cycle->pool, sizeof(ngx_hookwell_watch_t));
    if (watch == NULL) {
        return NGX_ERROR;
    }

    /* A silent one must leave a request the time to ask the next. */
    redis->watch_access.timeout = redis->access.timeout / 3 + 1;
    redis->watch = watch;

    watch->redis = redis;
    watch->conn.access = &redis->watch_access;
    watch->conn.ready = ngx_hookwell_watch_ask;
    watch->conn.lost = ngx_hookwell_watch_lost;
    watch->conn.data = watch;

    watch->timer.handler = ngx_hookwell_watch_tick;
    watch->timer.data = watch;
    watch->timer.log = cycle->log;
    watch->timer.cancelable = 1;

    ngx_add_timer(&watch->timer, 0);

    return NGX_OK;
}


void
ngx_hookwell_watch_stop(ngx_hookwell_redis_t *redis)
{
    if (redis->watch) {
        ngx_hookwell_conn_close(&redis->watch->conn);
    }
}
