/* An operation's life: its deadline, and which link it goes through. */

#include "ngx_module/redis/ngx_hookwell_link.h"


#define NGX_HOOKWELL_REPEAT_SECONDS 60


const char *const ngx_hookwell_outcome_names[NGX_HOOKWELL_OUTCOMES] = {
    [NGX_HOOKWELL_QUEUED] = "queued",
    [NGX_HOOKWELL_REDIS_TIMEOUT] = "redis_timeout",
    [NGX_HOOKWELL_REDIS_UNAVAILABLE] = "redis_unavailable",
    [NGX_HOOKWELL_REDIS_FULL] = "redis_full",
    [NGX_HOOKWELL_REDIS_UNSAFE] = "redis_unsafe",
    [NGX_HOOKWELL_REDIS_ERROR] = "redis_error",
    [NGX_HOOKWELL_NOT_REPLICATED] = "not_replicated",
    [NGX_HOOKWELL_BACKLOG_FULL] = "backlog_full",
};


void
ngx_hookwell_trouble(ngx_hookwell_redis_t  *redis,
                     ngx_hookwell_outcome_e outcome, const char *fmt, ...)
{
    time_t                  quiet;
    u_char                 *text, *end;
    va_list                 args;
    uint32_t                hash;
    ngx_hookwell_trouble_t *trouble = &redis->troubles[outcome];

    text = (u_char *) trouble->reason;

    va_start(args, fmt);
    end = ngx_vslprintf(text, text + sizeof(trouble->reason) - 1, fmt, args);
    va_end(args);

    *end = '\0';

    hash = ngx_crc32_long(text, end - text);
    quiet = hash == trouble->logged_hash ? NGX_HOOKWELL_REPEAT_SECONDS : 1;

    if (ngx_abs(ngx_time() - trouble->logged_at) >= quiet) {
        trouble->logged_hash = hash;
        trouble->logged_at = ngx_time();

        ngx_log_error(NGX_LOG_ERR, ngx_cycle->log, 0, "hookwell: %s", text);
    }
}


void
ngx_hookwell_cancel(ngx_hookwell_op_t *op)
{
    if (!op->pending) {
        return;
    }

    op->pending = 0;
    ngx_hookwell_move(op, NULL);

    if (op->event.timer_set) {
        ngx_del_timer(&op->event);
    }

    if (op->event.posted) {
        ngx_delete_posted_event(&op->event);
    }

    /* The rest cannot be sent, and half of it must never be committed. */
    if (op->sending) {
        ngx_hookwell_link_reset(op->sending);
    }
}


static void
ngx_hookwell_op_handler(ngx_event_t *ev)
{
    ngx_hookwell_op_t *op = ev->data;

    ngx_hookwell_cancel(op);

    if (op->outcome == NGX_HOOKWELL_REDIS_TIMEOUT) {
        ngx_hookwell_trouble(op->redis, op->outcome,
                             "%s did not answer within hookwell_timeout",
                             op->redis->url.name);
    }

    op->done(op);
}


void
ngx_hookwell_submit(ngx_hookwell_op_t *op, ngx_msec_t timeout)
{
    op->pending = 1;
    op->asking = 0;
    op->submitted = op->redis->clock;
    op->redirects = 0;
    op->cuts = 0;
    op->outcome = NGX_HOOKWELL_REDIS_TIMEOUT;
    ngx_queue_init(&op->node);

    op->event.handler = ngx_hookwell_op_handler;
    op->event.data = op;
    op->event.log = ngx_cycle->log;
    ngx_add_timer(&op->event, timeout);

    ngx_hookwell_dispatch(op, NULL);
}


void
ngx_hookwell_finish(ngx_hookwell_op_t *op, ngx_hookwell_outcome_e outcome)
{
    op->outcome = outcome;
    ngx_hookwell_move(op, NULL);

    if (op->event.timer_set) {
        ngx_del_timer(&op->event);
    }

    ngx_post_event(&op->event, &ngx_posted_events);
}


static void
ngx_hookwell_park(ngx_hookwell_op_t *op)
{
    op->asking = 0;
    ngx_hookwell_move(op, &op->redis->parked);

    if (!op->redis->unpark.timer_set) {
        ngx_add_timer(&op->redis->unpark, NGX_HOOKWELL_RETRY_MS);
    }
}


void
ngx_hookwell_retry(ngx_hookwell_op_t *op, ngx_hookwell_outcome_e outcome)
{
    if (op->kind == NGX_HOOKWELL_OP_CHORE) {
        ngx_hookwell_finish(op, outcome);
        return;
    }

    op->outcome = outcome;
    ngx_hookwell_park(op);
}


void
ngx_hookwell_dispatch(ngx_hookwell_op_t *op, ngx_hookwell_link_t *link)
{
    if (link == NULL) {
        op->asking = 0;
        link = op->redis->owners[op->slot];
    }

    if (link == NULL) {
        /* The watch has said why, unless it is still waiting itself. */
        if (op->redis->troubles[NGX_HOOKWELL_REDIS_UNAVAILABLE].reason[0]) {
            op->outcome = NGX_HOOKWELL_REDIS_UNAVAILABLE;
        }

        ngx_hookwell_park(op);

    } else if (link->lost
               && ngx_current_msec - link->lost_at < NGX_HOOKWELL_RETRY_MS)
    {
        ngx_hookwell_retry(op, NGX_HOOKWELL_REDIS_UNAVAILABLE);

    } else {
        /* Posted, so that all requests of this loop share a round. */
        ngx_hookwell_move(op, &link->waiting);
        ngx_post_event(&link->flush, &ngx_posted_events);
    }
}


static void
ngx_hookwell_unpark(ngx_event_t *ev)
{
    ngx_queue_t           ops;
    ngx_hookwell_op_t    *op;
    ngx_hookwell_redis_t *redis = ev->data;

    ngx_queue_init(&ops);
    ngx_hookwell_move_all(&redis->parked, &ops);

    while ((op = ngx_hookwell_first(&ops)) != NULL) {
        ngx_hookwell_dispatch(op, NULL);
    }
}


ngx_hookwell_link_t *
ngx_hookwell_link_to(ngx_hookwell_redis_t          *redis,
                     const struct hw_redis_address *address)
{
    ngx_queue_t         *q;
    ngx_hookwell_link_t *link;

    for (q = ngx_queue_head(&redis->links);
         q != ngx_queue_sentinel(&redis->links); q = ngx_queue_next(q))
    {
        link = ngx_queue_data(q, ngx_hookwell_link_t, node);

        if (hw_redis_address_equal(&link->address, address)) {
            return link;
        }
    }

    return ngx_hookwell_link_create(redis, address);
}


void
ngx_hookwell_assign(ngx_hookwell_link_t *link, ngx_uint_t first_slot,
                    ngx_uint_t last_slot)
{
    ngx_uint_t            slot;
    ngx_hookwell_link_t **owners = link->redis->owners;

    for (slot = first_slot; slot <= last_slot; slot++) {
        if (owners[slot] == link) {
            continue;
        }

        if (owners[slot]) {
            owners[slot]->slots--;
            owners[slot]->deposed = 1;
        }

        owners[slot] = link;
        link->slots++;

        ngx_post_event(&link->redis->unpark, &ngx_posted_events);
    }
}


void
ngx_hookwell_reroute(ngx_hookwell_redis_t *redis)
{
    ngx_queue_t         *q, *next;
    ngx_hookwell_link_t *link;

    for (q = ngx_queue_head(&redis->links);
         q != ngx_queue_sentinel(&redis->links); q = next)
    {
        next = ngx_queue_next(q);
        link = ngx_queue_data(q, ngx_hookwell_link_t, node);

        /*
         * A deposed primary may go on acknowledging writes that will be lost.
         * A node that is importing its first slot is kept.
         */
        if (link->slots == 0 && (link->deposed || link->lost)) {
            ngx_hookwell_link_destroy(link);
        }
    }
}


ngx_int_t
ngx_hookwell_redis_start(ngx_hookwell_redis_t *redis, ngx_cycle_t *cycle)
{
    ngx_uint_t           slots = ngx_hookwell_is_cluster(redis) ? HW_SLOTS : 1;
    ngx_hookwell_link_t *link;

    ngx_queue_init(&redis->links);
    ngx_queue_init(&redis->parked);

    redis->unpark.handler = ngx_hookwell_unpark;
    redis->unpark.data = redis;
    redis->unpark.log = cycle->log;
    redis->unpark.cancelable = 1;

    redis->owners = ngx_pcalloc(cycle->pool, slots * sizeof(void *));
    if (redis->owners == NULL) {
        return NGX_ERROR;
    }

    if (redis->url.mode == HW_REDIS_SINGLE) {
        link = ngx_hookwell_link_create(redis, &redis->url.seeds[0]);
        if (link == NULL) {
            return NGX_ERROR;
        }

        ngx_hookwell_assign(link, 0, 0);

    } else if (ngx_hookwell_watch_start(redis, cycle) != NGX_OK) {
        return NGX_ERROR;
    }

    ngx_hookwell_report_start(redis);

    return NGX_OK;
}


void
ngx_hookwell_redis_stop(ngx_hookwell_redis_t *redis)
{
    ngx_queue_t *q;

    if (redis->owners == NULL) {
        return;
    }

    ngx_hookwell_watch_stop(redis);

    for (q = ngx_queue_head(&redis->links);
         q != ngx_queue_sentinel(&redis->links); q = ngx_queue_next(q))
    {
        ngx_hookwell_link_recall(ngx_queue_data(q, ngx_hookwell_link_t, node),
                                 &redis->parked);
    }
}
