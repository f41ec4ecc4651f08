/* Makes up each round from the waiting operations, and settles it. */

#include "ngx_module/redis/ngx_hookwell_link.h"


#define NGX_HOOKWELL_REDIRECTS_MAX 3

/* Redis hangs up on a word over proto-max-bulk-len, which is at least this. */
#define NGX_HOOKWELL_SUSPECT_BYTES (1024 * 1024)
#define NGX_HOOKWELL_CUTS_MAX 3


/* Returns NULL if the round has no room for another batch. */

static ngx_hookwell_batch_t *
ngx_hookwell_link_batch(ngx_hookwell_link_t *link, ngx_hookwell_op_t *op)
{
    ngx_flag_t            events = op->kind == NGX_HOOKWELL_OP_EVENTS;
    ngx_hookwell_batch_t *batch;

    if (events && op->queue->batch) {
        return op->queue->batch;
    }

    if (link->round.nbatches == NGX_HOOKWELL_ROUND_BATCHES) {
        return NULL;
    }

    batch = &link->round.batches[link->round.nbatches++];

    ngx_memzero(batch, offsetof(ngx_hookwell_batch_t, redirect));
    ngx_queue_init(&batch->unsent);
    ngx_queue_init(&batch->sent);
    ngx_queue_init(&batch->held);

    batch->kind = op->kind;
    batch->queue = op->queue;

    if (events) {
        op->queue->batch = batch;

        /* In Cluster the set is on another shard, and left to the tick. */
        batch->lists = !ngx_hookwell_is_cluster(link->redis);
    }

    link->round.guarded |= op->kind != NGX_HOOKWELL_OP_CHORE;

    return batch;
}


/*
 * A length counts only if the round that has just ended read it. To a
 * rehearsal, reading it shows that the key is a stream.
 */

static void
ngx_hookwell_link_admit(ngx_hookwell_link_t *link, ngx_hookwell_batch_t *batch,
                        ngx_hookwell_op_t *op, ngx_uint_t previous)
{
    ngx_hookwell_queue_t *queue = op->queue;
    ngx_flag_t            rehearsal = op->kind == NGX_HOOKWELL_OP_REHEARSAL;

    batch->asking |= op->asking;

    if (op->kind == NGX_HOOKWELL_OP_CHORE) {
        ngx_hookwell_move(op, &batch->unsent);

    } else if (!link->safe || link->lagging
               || ((op->max_backlog || rehearsal)
                   && queue->measured != previous))
    {
        batch->measures |= op->max_backlog || rehearsal;
        ngx_hookwell_move(op, &batch->held);

    } else if (op->max_backlog && queue->length >= op->max_backlog) {
        ngx_hookwell_trouble(link->redis, NGX_HOOKWELL_BACKLOG_FULL,
                             "queue \"%*s\" has reached hookwell_max_backlog "
                             "(%ui); \"hookwell status\" tells why",
                             queue->name.len, queue->name.data,
                             op->max_backlog);
        ngx_hookwell_finish(op, NGX_HOOKWELL_BACKLOG_FULL);

    } else {
        /* A rehearsal has another key, and a moving slot allows only one. */
        if (op->max_backlog && !rehearsal) {
            batch->measures = 1;
            queue->length += op->commands;
        }

        ngx_hookwell_move(op, &batch->unsent);
    }
}


static void
ngx_hookwell_link_begin(ngx_hookwell_link_t *link, ngx_uint_t previous)
{
    size_t                size = 0;
    ngx_uint_t            i, commands = 0;
    ngx_hookwell_op_t    *op;
    ngx_hookwell_batch_t *batch;
    ngx_hookwell_round_t *round = &link->round;

    round->guarded = 0;
    round->batch = 0;

    while ((op = ngx_hookwell_first(&link->waiting)) != NULL) {
        size += op->size;
        commands += op->commands;

        if (round->nbatches > 0
            && (size > NGX_HOOKWELL_ROUND_BYTES
                || commands > NGX_HOOKWELL_ROUND_COMMANDS))
        {
            break;
        }

        batch = ngx_hookwell_link_batch(link, op);
        if (batch == NULL) {
            break;
        }

        ngx_hookwell_link_admit(link, batch, op, previous);
    }

    for (i = 0; i < round->nbatches; i++) {
        if (round->batches[i].queue) {
            round->batches[i].queue->batch = NULL;
        }
    }

    ngx_hookwell_conn_send(&link->conn);
}


static void
ngx_hookwell_link_flush(ngx_event_t *ev)
{
    ngx_uint_t           previous;
    ngx_hookwell_link_t *link = ev->data;

    if (link->round.nbatches > 0) {
        return;
    }

    previous = link->round.number;
    link->round.number = ++link->redis->rounds;

    if (ngx_queue_empty(&link->waiting)) {
        return;
    }

    if (link->conn.state == NGX_HOOKWELL_READY) {
        ngx_hookwell_link_begin(link, previous);

    } else if (link->conn.state == NGX_HOOKWELL_CLOSED) {
        ngx_hookwell_conn_open(&link->conn);
    }
}


static void
ngx_hookwell_link_redirect(ngx_hookwell_op_t *op, struct hw_redirect *redirect)
{
    ngx_hookwell_link_t *to;

    to = ngx_hookwell_link_to(op->redis, &redirect->to);

    if (to == NULL || ++op->redirects > NGX_HOOKWELL_REDIRECTS_MAX) {
        op->redirects = 0;
        ngx_hookwell_trouble(op->redis, NGX_HOOKWELL_REDIS_UNAVAILABLE,
                             "the nodes of %s disagree on who owns slot %ui",
                             op->redis->url.name, op->slot);
        ngx_hookwell_retry(op, NGX_HOOKWELL_REDIS_UNAVAILABLE);
        return;
    }

    if (!redirect->ask) {
        ngx_hookwell_assign(to, op->slot, op->slot);
    }

    op->asking = redirect->ask;
    ngx_hookwell_dispatch(op, to);
}


/* What must go again at once is added to the list `again`. */

static void
ngx_hookwell_link_apply(ngx_hookwell_batch_t *batch, ngx_queue_t *ops,
                        ngx_hookwell_verdict_t verdict, ngx_queue_t *again)
{
    ngx_hookwell_op_t *op;

    while ((op = ngx_hookwell_first(ops)) != NULL) {
        switch (verdict.action) {

        case NGX_HOOKWELL_PASS:
        case NGX_HOOKWELL_REFUSE:
            ngx_hookwell_finish(op, verdict.outcome);
            break;

        case NGX_HOOKWELL_AGAIN:
            ngx_hookwell_move(op, again);
            break;

        case NGX_HOOKWELL_REDIRECT:
            ngx_hookwell_link_redirect(op, &batch->redirect);
            break;

        case NGX_HOOKWELL_RETRY:
        case NGX_HOOKWELL_RECONNECT:
            ngx_hookwell_watch_doubt(op->redis);
            ngx_hookwell_retry(op, verdict.outcome);
            break;
        }
    }
}


void
ngx_hookwell_link_settle(ngx_hookwell_link_t *link)
{
    ngx_uint_t             i;
    ngx_queue_t            again;
    ngx_flag_t             reconnect = 0;
    ngx_hookwell_batch_t  *batch;
    ngx_hookwell_verdict_t verdict;
    ngx_hookwell_round_t  *round = &link->round;

    /* First, so that Redis works on the next round while we reply. */
    ngx_post_event(&link->flush, &ngx_posted_events);

    ngx_queue_init(&again);

    for (i = 0; i < round->nbatches; i++) {
        batch = &round->batches[i];
        verdict = batch->verdict;

        if (verdict.action == NGX_HOOKWELL_PASS
            && batch->kind != NGX_HOOKWELL_OP_CHORE) {
            verdict = round->verdict;
        }

        reconnect |= verdict.action == NGX_HOOKWELL_RECONNECT;
        ngx_hookwell_link_apply(batch, &batch->sent, verdict, &again);

        if (verdict.action == NGX_HOOKWELL_PASS) {
            verdict.action = NGX_HOOKWELL_AGAIN;
        }

        ngx_hookwell_link_apply(batch, &batch->held, verdict, &again);
    }

    round->nbatches = 0;

    /* They keep their place at the front. */
    ngx_hookwell_move_all(&link->waiting, &again);
    ngx_hookwell_move_all(&again, &link->waiting);

    if (reconnect) {
        ngx_hookwell_link_reset(link);
    }
}


/* Closes the connection, and adds every operation to the list. */

static void
ngx_hookwell_link_recall(ngx_hookwell_link_t *link, ngx_queue_t *ops)
{
    ngx_uint_t            i;
    ngx_hookwell_round_t *round = &link->round;

    ngx_hookwell_conn_close(&link->conn);
    link->safe = 0;

    if (round->op) {
        round->op->sending = NULL;
        round->op = NULL;
    }

    for (i = 0; i < round->nbatches; i++) {
        ngx_hookwell_move_all(&round->batches[i].sent, ops);
        ngx_hookwell_move_all(&round->batches[i].unsent, ops);
        ngx_hookwell_move_all(&round->batches[i].held, ops);
    }

    round->nbatches = 0;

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
                                 "Redis at %s keeps hanging up on a body of "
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
    ngx_hookwell_link_t *link = conn->data;

    for (i = 0; i < link->round.nbatches; i++) {
        ngx_hookwell_link_blame(link, &link->round.batches[i].sent);
    }

    ngx_queue_init(&ops);
    ngx_hookwell_link_recall(link, &ops);

    ngx_hookwell_watch_doubt(link->redis);

    /* Servers close idle connections as a matter of course. */
    if (ngx_queue_empty(&ops)) {
        return;
    }

    link->lost = 1;
    link->lost_at = ngx_current_msec;

    ngx_hookwell_trouble(link->redis, NGX_HOOKWELL_REDIS_UNAVAILABLE,
                         "Redis at %s: %s", link->name, why);

    while ((op = ngx_hookwell_first(&ops)) != NULL) {
        ngx_hookwell_retry(op, NGX_HOOKWELL_REDIS_UNAVAILABLE);
    }
}


static void
ngx_hookwell_link_ready(ngx_hookwell_conn_t *conn)
{
    ngx_hookwell_link_t *link = conn->data;

    link->lost = 0;
    ngx_post_event(&link->flush, &ngx_posted_events);
}


ngx_hookwell_link_t *
ngx_hookwell_link_create(ngx_hookwell_redis_t          *redis,
                         const struct hw_redis_address *address)
{
    ngx_hookwell_link_t *link;

    link = ngx_alloc(sizeof(ngx_hookwell_link_t), ngx_cycle->log);
    if (link == NULL) {
        return NULL;
    }

    ngx_memzero(link, offsetof(ngx_hookwell_link_t, round.batches));

    link->redis = redis;
    hw_redis_address_text(address, link->name);

    link->conn.address = *address;
    link->conn.access = &redis->access;
    link->conn.ready = ngx_hookwell_link_ready;
    link->conn.drained = ngx_hookwell_round_stage;
    link->conn.lost = ngx_hookwell_link_lost;
    link->conn.data = link;

    link->flush.handler = ngx_hookwell_link_flush;
    link->flush.data = link;
    link->flush.log = ngx_cycle->log;

    ngx_queue_init(&link->waiting);
    ngx_queue_insert_tail(&redis->links, &link->node);

    return link;
}
