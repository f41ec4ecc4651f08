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
ngx_hookwell_round_first(ngx_hookwell_link_t *link, ngx_hookwell_batch_t *batch)
{
    return ngx_hookwell_is_cluster(link->redis) ? batch : link->round.batches;
}


static ngx_hookwell_batch_t *
ngx_hookwell_round_last(ngx_hookwell_link_t *link, ngx_hookwell_batch_t *batch)
{
    return ngx_hookwell_is_cluster(link->redis)
               ? batch
               : &link->round.batches[link->round.nbatches - 1];
}


/* The first error is the cause of those that follow. */

static void
ngx_hookwell_round_reject(ngx_hookwell_link_t  *link,
                          ngx_hookwell_batch_t *batch, redisReply *reply)
{
    struct hw_str error;

    if (batch->verdict.action != NGX_HOOKWELL_PASS) {
        return;
    }

    error = ngx_hookwell_reply_error(reply);
    hw_str_skip(&error, "EXECABORT Transaction discarded because of: ");

    if (ngx_hookwell_is_cluster(link->redis)
        && hw_redirect_parse(error, &link->conn.address, &batch->redirect))
    {
        batch->verdict.action = NGX_HOOKWELL_REDIRECT;

    } else {
        batch->verdict = ngx_hookwell_error_note(link, error);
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


/* EXEC does not roll back, so each command has a result of its own. */

static redisReply **
ngx_hookwell_round_judge(ngx_hookwell_link_t *link, ngx_hookwell_batch_t *batch,
                         redisReply **result)
{
    int        type;
    ngx_uint_t i, n = batch->writes + batch->lists + batch->measures;

    for (i = 0; i < n; i++) {
        type = i < batch->writes ? ngx_hookwell_reply_types[batch->kind]
                                 : REDIS_REPLY_INTEGER;

        if (result[i]->type != type) {
            ngx_hookwell_round_reject(link, batch, result[i]);
        }
    }

    if (batch->measures && batch->verdict.action == NGX_HOOKWELL_PASS) {
        batch->queue->length = result[n - 1]->integer;
        batch->queue->measured = link->round.number;
    }

    return result + n;
}


static void
ngx_hookwell_round_executed(ngx_hookwell_conn_t *conn, redisReply *reply,
                            void *data)
{
    size_t                n = 0;
    redisReply          **result = reply->element;
    ngx_hookwell_link_t  *link = conn->data;
    ngx_hookwell_batch_t *batch, *last = data;
    ngx_hookwell_batch_t *first = ngx_hookwell_round_first(link, last);

    for (batch = first; batch <= last; batch++) {
        n += batch->writes + batch->lists + batch->measures;
    }

    for (batch = first; batch <= last; batch++) {
        if (reply->type == REDIS_REPLY_ARRAY && reply->elements == n) {
            result = ngx_hookwell_round_judge(link, batch, result);

        } else {
            ngx_hookwell_round_reject(link, batch, reply);
        }
    }
}


static void
ngx_hookwell_round_word(ngx_hookwell_link_t *link, const char *command,
                        ngx_hookwell_reply_pt handler,
                        ngx_hookwell_batch_t *batch)
{
    struct hw_str word = hw_cstr(command);

    ngx_hookwell_conn_command(&link->conn, &word, 1, handler, batch);
}


static void
ngx_hookwell_round_open(ngx_hookwell_link_t *link, ngx_hookwell_batch_t *batch)
{
    batch->opened = 1;

    /* Before MULTI, it lasts for the whole transaction. */
    if (batch->asking) {
        ngx_hookwell_round_word(link, "ASKING", ngx_hookwell_round_queued,
                                batch);
    }

    if (batch == ngx_hookwell_round_first(link, batch)) {
        ngx_hookwell_round_word(link, "MULTI", ngx_hookwell_round_queued,
                                batch);
    }
}


static void
ngx_hookwell_round_close(ngx_hookwell_link_t *link, ngx_hookwell_batch_t *batch)
{
    if (batch->lists) {
        struct hw_str sadd[] = { HW_LITERAL("SADD"), link->redis->queues_key,
                                 batch->queue->name };

        ngx_hookwell_conn_command(&link->conn, sadd, HW_COUNT(sadd),
                                  ngx_hookwell_round_queued, batch);
    }

    if (batch->measures) {
        struct hw_str xlen[] = { HW_LITERAL("XLEN"), batch->queue->stream_key };

        ngx_hookwell_conn_command(&link->conn, xlen, HW_COUNT(xlen),
                                  ngx_hookwell_round_queued, batch);
    }

    if (batch == ngx_hookwell_round_last(link, batch)) {
        ngx_hookwell_round_word(link, "EXEC", ngx_hookwell_round_executed,
                                batch);
    }

    if (++link->round.batch == link->round.nbatches) {
        ngx_hookwell_fitness_ask(link);
    }
}


void
ngx_hookwell_round_stage(ngx_hookwell_conn_t *conn)
{
    ngx_uint_t            n;
    struct hw_str         words[NGX_HOOKWELL_WORDS_MAX];
    ngx_hookwell_op_t    *op;
    ngx_hookwell_batch_t *batch;
    ngx_hookwell_link_t  *link = conn->data;
    ngx_hookwell_round_t *round = &link->round;

    while (round->batch < round->nbatches && ngx_hookwell_conn_has_room(conn)) {
        batch = &round->batches[round->batch];
        op = round->op;

        if (!batch->opened) {
            ngx_hookwell_round_open(link, batch);

        } else if (op && round->command < op->commands) {
            n = op->command(op, round->command++, words);
            ngx_hookwell_conn_command(conn, words, n, ngx_hookwell_round_queued,
                                      batch);
            batch->writes++;

        } else if (op) {
            op->sending = NULL;
            round->op = NULL;

        } else if ((op = ngx_hookwell_first(&batch->unsent)) != NULL) {
            ngx_hookwell_move(op, &batch->sent);
            op->sending = link;
            round->op = op;
            round->command = 0;

        } else {
            ngx_hookwell_round_close(link, batch);
        }
    }
}
