/*
 * A round's transactions: staged a buffer at a time, straight from the
 * requests, and judged from their replies.
 */

#include "ngx_module/redis/ngx_hookwell_link.h"


/* What each of an operation's commands must return. */

static const int ngx_hookwell_reply_types[] = {
    [NGX_HOOKWELL_OP_EVENTS] = REDIS_REPLY_STRING,
    [NGX_HOOKWELL_OP_REHEARSAL] = REDIS_REPLY_NIL,
    [NGX_HOOKWELL_OP_CHORE] = REDIS_REPLY_INTEGER,
};


/* A transaction cannot span slots; elsewhere one serves the whole round. */

static ngx_hookwell_batch_t *
ngx_hookwell_round_first(ngx_hookwell_lane_t *lane, ngx_hookwell_batch_t *batch)
{
    return ngx_hookwell_is_cluster(lane->link->redis) ? batch : lane->batches;
}


static ngx_hookwell_batch_t *
ngx_hookwell_round_last(ngx_hookwell_lane_t *lane, ngx_hookwell_batch_t *batch)
{
    return ngx_hookwell_is_cluster(lane->link->redis)
               ? batch
               : &lane->batches[lane->nbatches - 1];
}


/* The first error is the cause of those that follow. */

static void
ngx_hookwell_round_reject(ngx_hookwell_lane_t  *lane,
                          ngx_hookwell_batch_t *batch, redisReply *reply)
{
    struct hw_str error;

    if (batch->verdict.action != NGX_HOOKWELL_PASS) {
        return;
    }

    error = ngx_hookwell_reply_error(reply);
    hw_str_skip(&error, "EXECABORT Transaction discarded because of: ");

    if (ngx_hookwell_is_cluster(lane->link->redis)
        && hw_redirect_parse(error, &lane->conn.address, &batch->redirect))
    {
        batch->verdict.action = NGX_HOOKWELL_REDIRECT;

    } else {
        batch->verdict = ngx_hookwell_error_note(lane->link, error);
    }
}


static void
ngx_hookwell_round_queued(ngx_hookwell_conn_t *conn, redisReply *reply,
                          void *batch)
{
    if (reply->type != REDIS_REPLY_STATUS) {
        ngx_hookwell_round_reject(conn->data, batch, reply);
    }
}


/* Lanes answer in any order, so a lower length may only be an older one. */

static void
ngx_hookwell_round_measure(ngx_hookwell_lane_t  *lane,
                           ngx_hookwell_queue_t *queue, ngx_uint_t length)
{
    queue->measured = ++lane->link->redis->clock;

    if (length > queue->length || lane->began >= queue->changed) {
        queue->length = length;
        queue->changed = queue->measured;
    }
}


/* EXEC does not roll back, so each command has a result of its own. */

static redisReply **
ngx_hookwell_round_judge(ngx_hookwell_lane_t *lane, ngx_hookwell_batch_t *batch,
                         redisReply **result)
{
    int        type;
    ngx_uint_t i, n = batch->writes + batch->lists + batch->measures;

    for (i = 0; i < n; i++) {
        type = i < batch->writes ? ngx_hookwell_reply_types[batch->kind]
                                 : REDIS_REPLY_INTEGER;

        if (result[i]->type != type) {
            ngx_hookwell_round_reject(lane, batch, result[i]);
        }
    }

    if (batch->measures && batch->verdict.action == NGX_HOOKWELL_PASS) {
        ngx_hookwell_round_measure(lane, batch->queue, result[n - 1]->integer);
    }

    return result + n;
}


static void
ngx_hookwell_round_executed(ngx_hookwell_conn_t *conn, redisReply *reply,
                            void *data)
{
    size_t                n = 0;
    redisReply          **result = reply->element;
    ngx_hookwell_lane_t  *lane = conn->data;
    ngx_hookwell_batch_t *batch, *last = data;
    ngx_hookwell_batch_t *first = ngx_hookwell_round_first(lane, last);

    for (batch = first; batch <= last; batch++) {
        n += batch->writes + batch->lists + batch->measures;
    }

    for (batch = first; batch <= last; batch++) {
        if (reply->type == REDIS_REPLY_ARRAY && reply->elements == n) {
            result = ngx_hookwell_round_judge(lane, batch, result);

        } else {
            ngx_hookwell_round_reject(lane, batch, reply);
        }
    }
}


static void
ngx_hookwell_round_word(ngx_hookwell_lane_t *lane, const char *command,
                        ngx_hookwell_reply_pt handler,
                        ngx_hookwell_batch_t *batch)
{
    struct hw_str word = hw_cstr(command);

    ngx_hookwell_conn_command(&lane->conn, &word, 1, handler, batch);
}


static void
ngx_hookwell_round_open(ngx_hookwell_lane_t *lane, ngx_hookwell_batch_t *batch)
{
    batch->opened = 1;

    /* Before MULTI, it lasts for the whole transaction. */
    if (batch->asking) {
        ngx_hookwell_round_word(lane, "ASKING", ngx_hookwell_round_queued,
                                batch);
    }

    if (batch == ngx_hookwell_round_first(lane, batch)) {
        ngx_hookwell_round_word(lane, "MULTI", ngx_hookwell_round_queued,
                                batch);
    }
}


static void
ngx_hookwell_round_close(ngx_hookwell_lane_t *lane, ngx_hookwell_batch_t *batch)
{
    if (batch->lists) {
        struct hw_str sadd[] = { HW_LITERAL("SADD"),
                                 lane->link->redis->queues_key,
                                 batch->queue->name };

        ngx_hookwell_conn_command(&lane->conn, sadd, HW_COUNT(sadd),
                                  ngx_hookwell_round_queued, batch);
    }

    if (batch->measures) {
        struct hw_str xlen[] = { HW_LITERAL("XLEN"), batch->queue->stream_key };

        ngx_hookwell_conn_command(&lane->conn, xlen, HW_COUNT(xlen),
                                  ngx_hookwell_round_queued, batch);
    }

    if (batch == ngx_hookwell_round_last(lane, batch)) {
        ngx_hookwell_round_word(lane, "EXEC", ngx_hookwell_round_executed,
                                batch);
    }

    if (++lane->batch == lane->nbatches) {
        ngx_hookwell_fitness_ask(lane);
    }
}


void
ngx_hookwell_round_stage(ngx_hookwell_conn_t *conn)
{
    ngx_uint_t            n;
    struct hw_str         words[NGX_HOOKWELL_WORDS_MAX];
    ngx_hookwell_op_t    *op;
    ngx_hookwell_batch_t *batch;
    ngx_hookwell_lane_t  *lane = conn->data;

    while (lane->batch < lane->nbatches && ngx_hookwell_conn_has_room(conn)) {
        batch = &lane->batches[lane->batch];
        op = lane->op;

        if (!batch->opened) {
            ngx_hookwell_round_open(lane, batch);

        } else if (op && lane->command < op->commands) {
            n = op->command(op, lane->command++, words);
            ngx_hookwell_conn_command(conn, words, n, ngx_hookwell_round_queued,
                                      batch);
            batch->writes++;

        } else if (op) {
            op->sending = NULL;
            lane->op = NULL;

        } else if ((op = ngx_hookwell_first(&batch->unsent)) != NULL) {
            ngx_hookwell_move(op, &batch->sent);
            op->sending = lane->link;
            lane->op = op;
            lane->command = 0;

        } else {
            ngx_hookwell_round_close(lane, batch);
        }
    }
}
