/*
 * Groups waiting operations into a round's batches and, when the round is
 * over, does with each what its verdict says.
 */

#include "ngx_module/redis/ngx_hookwell_link.h"


#define NGX_HOOKWELL_REDIRECTS_MAX 3


/* Returns NULL if the round has no room for another batch. */

static ngx_hookwell_batch_t *
ngx_hookwell_batch_for(ngx_hookwell_lane_t *lane, ngx_hookwell_op_t *op)
{
    ngx_flag_t            events = op->kind == NGX_HOOKWELL_OP_EVENTS;
    ngx_hookwell_batch_t *batch;

    if (events && op->queue->batch) {
        return op->queue->batch;
    }

    if (lane->nbatches == NGX_HOOKWELL_ROUND_BATCHES) {
        return NULL;
    }

    batch = &lane->batches[lane->nbatches++];

    ngx_memzero(batch, offsetof(ngx_hookwell_batch_t, redirect));
    ngx_queue_init(&batch->unsent);
    ngx_queue_init(&batch->sent);
    ngx_queue_init(&batch->held);

    batch->kind = op->kind;
    batch->queue = op->queue;

    if (events) {
        op->queue->batch = batch;

        /* In Cluster the set is on another shard, and left to the tick. */
        batch->lists = !ngx_hookwell_is_cluster(lane->link->redis);
    }

    lane->guarded |= op->kind != NGX_HOOKWELL_OP_CHORE;

    return batch;
}


/*
 * A length counts only if it was read after the request came. To a rehearsal,
 * reading it shows that the key is a stream.
 */

static void
ngx_hookwell_batch_admit(ngx_hookwell_link_t *link, ngx_hookwell_batch_t *batch,
                         ngx_hookwell_op_t *op)
{
    ngx_uint_t            limit = op->max_backlog;
    ngx_hookwell_queue_t *queue = op->queue;
    ngx_flag_t            rehearsal = op->kind == NGX_HOOKWELL_OP_REHEARSAL;
    ngx_flag_t            measures = limit || rehearsal;
    ngx_flag_t            known = !measures || queue->measured > op->submitted;

    batch->asking |= op->asking;

    if (op->kind == NGX_HOOKWELL_OP_CHORE) {
        ngx_hookwell_move(op, &batch->unsent);

    } else if (limit && known && queue->length >= limit) {
        ngx_hookwell_trouble(link->redis, NGX_HOOKWELL_BACKLOG_FULL,
                             "queue \"%*s\" has reached hookwell_max_backlog "
                             "(%ui); \"hookwell status\" tells why",
                             queue->name.len, queue->name.data, limit);
        ngx_hookwell_finish(op, NGX_HOOKWELL_BACKLOG_FULL);

    } else if (!link->safe || link->lagging || !known
               || (limit && queue->length + queue->sending >= limit))
    {
        batch->measures |= measures;
        ngx_hookwell_move(op, &batch->held);

    } else {
        /* A rehearsal has another key, and a moving slot allows only one. */
        if (limit && !rehearsal) {
            batch->measures = 1;
            batch->entries += op->commands;
            queue->sending += op->commands;
        }

        ngx_hookwell_move(op, &batch->unsent);
    }
}


size_t
ngx_hookwell_batches_make(ngx_hookwell_lane_t *lane, size_t limit)
{
    size_t                size = 0;
    ngx_uint_t            i;
    ngx_hookwell_op_t    *op;
    ngx_hookwell_batch_t *batch;

    lane->began = lane->link->redis->clock;
    lane->guarded = 0;
    lane->batch = 0;

    while ((op = ngx_hookwell_first(&lane->link->waiting)) != NULL
           && (lane->nbatches == 0 || size + op->size <= limit)
           && (batch = ngx_hookwell_batch_for(lane, op)) != NULL)
    {
        size += op->size;
        ngx_hookwell_batch_admit(lane->link, batch, op);
    }

    for (i = 0; i < lane->nbatches; i++) {
        if (lane->batches[i].queue) {
            lane->batches[i].queue->batch = NULL;
        }
    }

    return size;
}


void
ngx_hookwell_batches_recall(ngx_hookwell_lane_t *lane, ngx_queue_t *ops)
{
    ngx_uint_t            i;
    ngx_hookwell_batch_t *batch;

    if (lane->op) {
        lane->op->sending = NULL;
        lane->op = NULL;
    }

    for (i = 0; i < lane->nbatches; i++) {
        batch = &lane->batches[i];

        if (batch->entries) {
            batch->queue->sending -= batch->entries;
        }

        ngx_hookwell_move_all(&batch->sent, ops);
        ngx_hookwell_move_all(&batch->unsent, ops);
        ngx_hookwell_move_all(&batch->held, ops);
    }

    lane->nbatches = 0;
}


static void
ngx_hookwell_batch_redirect(ngx_hookwell_op_t *op, struct hw_redirect *redirect)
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
ngx_hookwell_batch_apply(ngx_hookwell_batch_t *batch, ngx_queue_t *ops,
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
            ngx_hookwell_batch_redirect(op, &batch->redirect);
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
ngx_hookwell_batches_settle(ngx_hookwell_lane_t *lane)
{
    ngx_uint_t             i;
    ngx_queue_t            again;
    ngx_flag_t             reconnect = 0;
    ngx_hookwell_batch_t  *batch;
    ngx_hookwell_verdict_t verdict;
    ngx_hookwell_link_t   *link = lane->link;

    /* First, so that Redis works on the next round while we reply. */
    ngx_post_event(&link->flush, &ngx_posted_events);

    ngx_queue_init(&again);

    for (i = 0; i < lane->nbatches; i++) {
        batch = &lane->batches[i];
        verdict = batch->verdict;

        if (verdict.action == NGX_HOOKWELL_PASS
            && batch->kind != NGX_HOOKWELL_OP_CHORE) {
            verdict = lane->verdict;
        }

        reconnect |= verdict.action == NGX_HOOKWELL_RECONNECT;
        ngx_hookwell_batch_apply(batch, &batch->sent, verdict, &again);

        if (verdict.action == NGX_HOOKWELL_PASS) {
            verdict.action = NGX_HOOKWELL_AGAIN;
        }

        ngx_hookwell_batch_apply(batch, &batch->held, verdict, &again);
    }

    ngx_hookwell_batches_recall(lane, &again);

    /* They keep their place at the front. */
    ngx_hookwell_move_all(&link->waiting, &again);
    ngx_hookwell_move_all(&again, &link->waiting);

    if (reconnect) {
        ngx_hookwell_link_reset(link);
    }
}
