/* The lanes to one server: when a round starts, and what a lost lane means. */

#include "ngx_module/redis/ngx_hookwell_link.h"


/* A firewall may have forgotten a connection that was idle for this long. */
#define NGX_HOOKWELL_LANE_IDLE_MS 60000

/* After a failure no lanes are added for a while: Redis may be out of them. */
#define NGX_HOOKWELL_LANE_CAUTION_MS 5000

/* Redis hangs up on a word over proto-max-bulk-len, which is at least this. */
#define NGX_HOOKWELL_SUSPECT_BYTES (1024 * 1024)
#define NGX_HOOKWELL_CUTS_MAX 3


typedef struct {
    ngx_uint_t ready;
    ngx_flag_t idle; /* whether any of those is */
    ngx_flag_t opening;
    ngx_flag_t partial; /* whether a round that is not full is in flight */
} ngx_hookwell_lanes_t;


static ngx_hookwell_lanes_t
ngx_hookwell_link_survey(ngx_hookwell_link_t *link)
{
    ngx_uint_t           i;
    ngx_hookwell_lane_t *lane;
    ngx_hookwell_lanes_t lanes = { 0 };

    for (i = 0; i < link->nlanes; i++) {
        lane = link->lanes[i];

        if (lane->conn.state != NGX_HOOKWELL_READY) {
            lanes.opening |= lane->conn.state != NGX_HOOKWELL_CLOSED;

        } else if (lane->nbatches > 0) {
            lanes.ready++;
            lanes.partial |= lane->partial;

        } else if (ngx_current_msec - lane->used > NGX_HOOKWELL_LANE_IDLE_MS) {
            ngx_hookwell_conn_close(&lane->conn);

        } else {
            lanes.ready++;
            lanes.idle = 1;
        }
    }

    return lanes;
}


void
ngx_hookwell_link_recall(ngx_hookwell_link_t *link, ngx_queue_t *ops)
{
    ngx_uint_t i;

    link->safe = 0;

    for (i = 0; i < link->nlanes; i++) {
        ngx_hookwell_conn_close(&link->lanes[i]->conn);
        ngx_hookwell_batches_recall(link->lanes[i], ops);
    }

    ngx_hookwell_move_all(&link->waiting, ops);
}


void
ngx_hookwell_link_reset(ngx_hookwell_link_t *link)
{
    ngx_queue_t        ops;
    ngx_hookwell_op_t *op;

    ngx_queue_init(&ops);
    ngx_hookwell_link_recall(link, &ops);

    while ((op = ngx_hookwell_first(&ops)) != NULL) {
        ngx_hookwell_dispatch(op, NULL);
    }
}


void
ngx_hookwell_link_destroy(ngx_hookwell_link_t *link)
{
    ngx_hookwell_link_reset(link);

    if (link->flush.posted) {
        ngx_delete_posted_event(&link->flush);
    }

    while (link->nlanes > 0) {
        ngx_free(link->lanes[--link->nlanes]);
    }

    ngx_queue_remove(&link->node);
    ngx_free(link);
}


/* One oversized body must not cut every new connection. */

static void
ngx_hookwell_link_blame(ngx_hookwell_link_t *link, ngx_queue_t *ops)
{
    ngx_queue_t       *q, *next;
    ngx_hookwell_op_t *op;

    for (q = ngx_queue_head(ops); q != ngx_queue_sentinel(ops); q = next) {
        next = ngx_queue_next(q);
        op = ngx_queue_data(q, ngx_hookwell_op_t, node);

        if (op->size > NGX_HOOKWELL_SUSPECT_BYTES
            && ++op->cuts == NGX_HOOKWELL_CUTS_MAX)
        {
            ngx_hookwell_trouble(link->redis, NGX_HOOKWELL_REDIS_ERROR,
                                 "Redis at %s keeps hanging up on a request of "
                                 "%uz bytes; raise its proto-max-bulk-len and "
                                 "client-query-buffer-limit",
                                 link->name, op->size);
            ngx_hookwell_finish(op, NGX_HOOKWELL_REDIS_ERROR);
        }
    }
}


/* What was sent may have been stored. It goes again under the same ids. */

static void
ngx_hookwell_link_lost(ngx_hookwell_conn_t *conn, const char *why)
{
    ngx_uint_t           i;
    ngx_queue_t          ops;
    ngx_hookwell_op_t   *op;
    ngx_hookwell_lane_t *lane = conn->data;
    ngx_hookwell_link_t *link = lane->link;

    link->lost_at = ngx_current_msec;

    /* Servers close idle connections as a matter of course. */
    if (lane->nbatches == 0 && ngx_hookwell_link_survey(link).ready > 0) {
        return;
    }

    for (i = 0; i < lane->nbatches; i++) {
        ngx_hookwell_link_blame(link, &lane->batches[i].sent);
    }

    /* The other lanes go too, or each might take a timeout to prove dead. */
    ngx_queue_init(&ops);
    ngx_hookwell_link_recall(link, &ops);
    ngx_hookwell_watch_doubt(link->redis);

    if (ngx_queue_empty(&ops)) {
        return;
    }

    link->lost = 1;

    ngx_hookwell_trouble(link->redis, NGX_HOOKWELL_REDIS_UNAVAILABLE,
                         "Redis at %s: %s", link->name, why);

    while ((op = ngx_hookwell_first(&ops)) != NULL) {
        ngx_hookwell_retry(op, NGX_HOOKWELL_REDIS_UNAVAILABLE);
    }
}


static void
ngx_hookwell_link_ready(ngx_hookwell_conn_t *conn)
{
    ngx_hookwell_lane_t *lane = conn->data;

    lane->used = ngx_current_msec;
    lane->link->lost = 0;
    ngx_post_event(&lane->link->flush, &ngx_posted_events);
}


static void
ngx_hookwell_link_open_lane(ngx_hookwell_link_t *link)
{
    ngx_uint_t           i;
    ngx_hookwell_lane_t *lane;

    for (i = 0; i < link->nlanes; i++) {
        if (link->lanes[i]->conn.state == NGX_HOOKWELL_CLOSED) {
            ngx_hookwell_conn_open(&link->lanes[i]->conn);
            return;
        }
    }

    if (link->nlanes == NGX_HOOKWELL_LANES) {
        return;
    }

    lane = ngx_alloc(sizeof(ngx_hookwell_lane_t), ngx_cycle->log);
    if (lane == NULL) {
        return;
    }

    ngx_memzero(lane, offsetof(ngx_hookwell_lane_t, batches));

    lane->link = link;
    lane->conn.address = link->address;
    lane->conn.access = &link->redis->access;
    lane->conn.ready = ngx_hookwell_link_ready;
    lane->conn.drained = ngx_hookwell_round_stage;
    lane->conn.lost = ngx_hookwell_link_lost;
    lane->conn.data = lane;

    link->lanes[link->nlanes++] = lane;

    ngx_hookwell_conn_open(&lane->conn);
}


/* Stops counting once it has enough. */

static size_t
ngx_hookwell_link_waiting_bytes(ngx_hookwell_link_t *link, size_t enough)
{
    size_t             size = 0;
    ngx_queue_t       *q;
    ngx_hookwell_op_t *op;

    for (q = ngx_queue_head(&link->waiting);
         q != ngx_queue_sentinel(&link->waiting) && size < enough;
         q = ngx_queue_next(q))
    {
        op = ngx_queue_data(q, ngx_hookwell_op_t, node);
        size += op->size;
    }

    return size;
}


static ngx_flag_t
ngx_hookwell_link_may_widen(ngx_hookwell_link_t *link)
{
    return link->redis->disk && link->safe
           && ngx_current_msec - link->lost_at > NGX_HOOKWELL_LANE_CAUTION_MS;
}


/*
 * Full rounds leave at once. As in Nagle's algorithm only one that is not full
 * is in flight, and what comes meanwhile gathers for the next.
 */

static void
ngx_hookwell_link_flush(ngx_event_t *ev)
{
    size_t               size, limit;
    ngx_uint_t           i;
    ngx_hookwell_lane_t *lane;
    ngx_hookwell_link_t *link = ev->data;
    ngx_hookwell_lanes_t lanes = ngx_hookwell_link_survey(link);

    size = ngx_hookwell_link_waiting_bytes(
        link, lanes.idle ? NGX_MAX_SIZE_T_VALUE : NGX_HOOKWELL_LANE_BYTES);
    limit = ngx_max(size / ngx_max(lanes.ready, 1), NGX_HOOKWELL_LANE_BYTES);
    limit = ngx_min(limit, NGX_HOOKWELL_ROUND_BYTES);

    /* A failure to send empties the list. */
    for (i = 0; i < link->nlanes && !ngx_queue_empty(&link->waiting); i++) {
        lane = link->lanes[i];

        if (lane->conn.state != NGX_HOOKWELL_READY || lane->nbatches > 0) {
            continue;
        }

        lane->partial = size < NGX_HOOKWELL_LANE_BYTES;

        if (lane->partial && lanes.partial) {
            return;
        }

        lanes.partial |= lane->partial;
        lane->used = ngx_current_msec;

        size -= ngx_hookwell_batches_make(lane, limit);
        ngx_hookwell_conn_send(&lane->conn);
    }

    if (!lanes.opening && !ngx_queue_empty(&link->waiting)
        && (lanes.ready == 0
            || (size >= NGX_HOOKWELL_LANE_BYTES
                && ngx_hookwell_link_may_widen(link))))
    {
        ngx_hookwell_link_open_lane(link);
    }
}


ngx_hookwell_link_t *
ngx_hookwell_link_create(ngx_hookwell_redis_t          *redis,
                         const struct hw_redis_address *address)
{
    ngx_hookwell_link_t *link;

    link = ngx_calloc(sizeof(ngx_hookwell_link_t), ngx_cycle->log);
    if (link == NULL) {
        return NULL;
    }

    link->redis = redis;
    link->address = *address;
    hw_redis_address_text(address, link->name);

    link->flush.handler = ngx_hookwell_link_flush;
    link->flush.data = link;
    link->flush.log = ngx_cycle->log;

    ngx_queue_init(&link->waiting);
    ngx_queue_insert_tail(&redis->links, &link->node);

    return link;
}
