/*
 * Once a second, tells Redis which queues there are, for the drainers, and how
 * their requests ended, for "hookwell status". That also keeps the connection
 * open and tested while no events come.
 */

#include "ngx_module/redis/ngx_hookwell_link.h"


#define NGX_HOOKWELL_REPORT_MS 1000

/* How soon a quitting worker notices that it has counts left to report. */
#define NGX_HOOKWELL_QUIT_POLL_MS 50

#define NGX_HOOKWELL_NAMES_PER_SADD (NGX_HOOKWELL_WORDS_MAX - 2)


static ngx_uint_t
ngx_hookwell_listing_command(ngx_hookwell_op_t *op, ngx_uint_t n,
                             struct hw_str words[NGX_HOOKWELL_WORDS_MAX])
{
    ngx_uint_t            first, count;
    ngx_hookwell_redis_t *redis = op->redis;
    struct hw_str        *names = redis->listed.elts;

    first = n * NGX_HOOKWELL_NAMES_PER_SADD;
    count = ngx_min(redis->listed.nelts - first, NGX_HOOKWELL_NAMES_PER_SADD);

    words[0] = hw_cstr("SADD");
    words[1] = redis->queues_key;
    ngx_memcpy(&words[2], names + first, count * sizeof(struct hw_str));

    return 2 + count;
}


static void
ngx_hookwell_listing_done(ngx_hookwell_op_t *op)
{
    /* Whatever became of it, the next tick sends it again. */
}


/* Each count is a command, and so is the time of each refusal. */

static ngx_uint_t
ngx_hookwell_report_command(ngx_hookwell_op_t *op, ngx_uint_t n,
                            struct hw_str words[NGX_HOOKWELL_WORDS_MAX])
{
    ngx_hookwell_tally_t *tally;
    ngx_hookwell_queue_t *queue = op->data;

    words[1] = queue->requests_key;

    for (tally = queue->tallies; /* void */; tally++) {
        if (tally->reported && n-- == 0) {
            words[0] = hw_cstr("HINCRBY");
            words[2] = hw_cstr(tally->result);
            words[3] = ngx_hookwell_decimal(tally->count_text, tally->reported);
            return 4;
        }

        if (tally->reported && tally->last_ms && n-- == 0) {
            words[0] = hw_cstr("HSET");
            words[2] = hw_cstr(tally->last_field);
            words[3] = ngx_hookwell_decimal(tally->last_text, tally->last_ms);
            return 4;
        }
    }
}


/* Keeps a quitting worker for one more tick. */

static void
ngx_hookwell_report_soon(ngx_hookwell_redis_t *redis)
{
    if (redis->tick.cancelable) {
        redis->tick.cancelable = 0;
        ngx_del_timer(&redis->tick);
        ngx_add_timer(&redis->tick, NGX_HOOKWELL_QUIT_POLL_MS);
    }
}


static void
ngx_hookwell_report_done(ngx_hookwell_op_t *op)
{
    ngx_uint_t            i;
    ngx_hookwell_queue_t *queue = op->data;

    /* Counts that Redis did not take are kept, unless the worker is leaving. */
    for (i = 0; i < queue->ntallies; i++) {
        if (op->outcome == NGX_HOOKWELL_QUEUED || ngx_exiting) {
            queue->tallies[i].count -= queue->tallies[i].reported;
        }

        if (queue->tallies[i].count > 0) {
            ngx_hookwell_report_soon(queue->redis);
        }
    }
}


static void
ngx_hookwell_report_queue(ngx_hookwell_queue_t *queue)
{
    ngx_uint_t            i;
    ngx_hookwell_tally_t *tally;
    ngx_hookwell_op_t    *op = &queue->report;

    if (op->pending) {
        return;
    }

    *op = (ngx_hookwell_op_t){ .kind = NGX_HOOKWELL_OP_CHORE,
                               .redis = queue->redis,
                               .slot = queue->slot,
                               .command = ngx_hookwell_report_command,
                               .done = ngx_hookwell_report_done,
                               .data = queue };

    for (i = 0; i < queue->ntallies; i++) {
        tally = &queue->tallies[i];
        tally->reported = tally->count;

        if (tally->count > 0) {
            op->commands += tally->last_ms ? 2 : 1;
        }
    }

    if (op->commands > 0) {
        ngx_hookwell_submit(op, queue->redis->access.timeout);
    }
}


static void
ngx_hookwell_report_tick(ngx_event_t *ev)
{
    ngx_queue_t          *q;
    ngx_hookwell_redis_t *redis = ev->data;

    if (!ev->cancelable && !ngx_exiting
        && ngx_current_msec - redis->ticked < NGX_HOOKWELL_REPORT_MS)
    {
        ngx_add_timer(ev, NGX_HOOKWELL_QUIT_POLL_MS);
        return;
    }

    /* A worker that took events stays until their queues are listed. */
    redis->listing.event.cancelable = ev->cancelable;

    if (!redis->listing.pending && redis->listed.nelts > 0) {
        ngx_hookwell_submit(&redis->listing, redis->access.timeout);
    }

    for (q = ngx_queue_head(&redis->queues);
         q != ngx_queue_sentinel(&redis->queues); q = ngx_queue_next(q))
    {
        ngx_hookwell_report_queue(
            ngx_queue_data(q, ngx_hookwell_queue_t, node));
    }

    redis->ticked = ngx_current_msec;
    ev->cancelable = 1;
    ngx_add_timer(ev, NGX_HOOKWELL_REPORT_MS);
}


static ngx_hookwell_tally_t *
ngx_hookwell_tally(ngx_hookwell_queue_t *queue, const char *result)
{
    ngx_uint_t            i;
    ngx_hookwell_tally_t *tally;

    for (i = 0; i < queue->ntallies; i++) {
        if (queue->tallies[i].result == result) {
            return &queue->tallies[i];
        }
    }

    if (queue->ntallies == NGX_HOOKWELL_TALLIES_MAX) {
        return NULL;
    }

    tally = &queue->tallies[queue->ntallies++];
    tally->result = result;
    ngx_snprintf((u_char *) tally->last_field, sizeof(tally->last_field) - 1,
                 "last:%s", result);

    return tally;
}


void
ngx_hookwell_count(ngx_hookwell_queue_t *queue, const char *result,
                   ngx_flag_t refused)
{
    ngx_hookwell_tally_t *tally = ngx_hookwell_tally(queue, result);

    if (tally == NULL) {
        return;
    }

    tally->count++;

    if (refused) {
        tally->last_ms = ngx_hookwell_now_ms();
    }

    ngx_hookwell_report_soon(queue->redis);
}


void
ngx_hookwell_report_start(ngx_hookwell_redis_t *redis)
{
    redis->listing = (ngx_hookwell_op_t){
        .kind = NGX_HOOKWELL_OP_CHORE,
        .redis = redis,
        .slot = ngx_hookwell_slot(redis, redis->queues_key),
        .commands = (redis->listed.nelts + NGX_HOOKWELL_NAMES_PER_SADD - 1)
                    / NGX_HOOKWELL_NAMES_PER_SADD,
        .command = ngx_hookwell_listing_command,
        .done = ngx_hookwell_listing_done,
    };

    redis->tick.handler = ngx_hookwell_report_tick;
    redis->tick.data = redis;
    redis->tick.log = ngx_cycle->log;
    redis->tick.cancelable = 1;

    ngx_add_timer(&redis->tick, 0);
}
