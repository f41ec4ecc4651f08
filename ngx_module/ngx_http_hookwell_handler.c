/* One request: its body, the verdict on it, Redis, and only then the reply. */

#include "ngx_module/ngx_http_hookwell.h"


/* An XADD's own words, its fields' names, and every word's length. */
#define NGX_HTTP_HOOKWELL_XADD_FRAMING_BYTES 120


static void
ngx_http_hookwell_cleanup(void *data)
{
    ngx_http_hookwell_ctx_t *ctx = data;

    ngx_hookwell_cancel(&ctx->op);
    ngx_http_hookwell_body_release(ctx);

    if (ctx->step.timer_set) {
        ngx_del_timer(&ctx->step);
    }

    if (ctx->step.posted) {
        ngx_delete_posted_event(&ctx->step);
    }
}


/* The reason is NULL unless the request is refused. */

static ngx_int_t
ngx_http_hookwell_answer(ngx_http_hookwell_ctx_t *ctx, const char *result,
                         const struct hw_reply *reply, const char *reason)
{
    ngx_int_t         rc;
    ngx_log_t         log;
    ngx_connection_t *c = ctx->r->connection;

    ctx->result = result;

    if (reason) {
        /* The handler would add the request line, and a token in its query. */
        log = *c->log;
        log.handler = NULL;

        ngx_log_error(NGX_LOG_ERR, &log, 0, "hookwell %V: %s: %s, client: %V",
                      &ctx->conf->name, result, reason, &c->addr_text);
    }

    rc = ngx_http_hookwell_reply(ctx->r, reply);

    /* Not left to the request's end, which a slow client can put off. */
    ngx_http_hookwell_body_release(ctx);

    return rc;
}


static ngx_int_t
ngx_http_hookwell_refuse(ngx_http_hookwell_ctx_t *ctx, int status,
                         const char *result, const char *reason)
{
    u_char          body[64];
    struct hw_reply reply = { .status = status,
                              .content_type = HW_LITERAL(HW_JSON_TYPE) };

    reply.body = hw_str(
        (char *) body,
        ngx_snprintf(body, sizeof(body), "{\"error\":\"%s\"}", result) - body);

    if (status == NGX_HTTP_NOT_ALLOWED) {
        reply.header.name = hw_cstr("Allow");
        reply.header.value = hw_cstr(ctx->conf->verifier.methods);
    }

    return ngx_http_hookwell_answer(ctx, result, &reply, reason);
}


static ngx_int_t
ngx_http_hookwell_give_up(ngx_http_hookwell_ctx_t *ctx)
{
    return ngx_http_hookwell_refuse(ctx, NGX_HTTP_SERVICE_UNAVAILABLE,
                                    ngx_http_hookwell_internal_error,
                                    "out of memory, or the body is unreadable");
}


static ngx_int_t
ngx_http_hookwell_no_room(ngx_http_hookwell_ctx_t *ctx)
{
    return ngx_http_hookwell_refuse(
        ctx, NGX_HTTP_SERVICE_UNAVAILABLE, ngx_http_hookwell_buffer_full,
        "requests that wait for Redis have filled hookwell_buffer");
}


static ngx_uint_t
ngx_http_hookwell_xadd(ngx_hookwell_op_t *op, ngx_uint_t n,
                       struct hw_str words[NGX_HOOKWELL_WORDS_MAX])
{
    ngx_uint_t               field, count = 0;
    ngx_http_hookwell_ctx_t *ctx = op->data;
    struct hw_entry         *entry = &ctx->intake->entries[n];

    words[count++] = hw_cstr("XADD");
    words[count++] = op->queue->stream_key;
    words[count++] = hw_cstr("*");

    /* The body comes last, so a large one is sent without a copy. */
    for (field = 0; field < HW_FIELD_COUNT; field++) {
        if (entry->fields[field].data) {
            words[count++] = hw_field_names[field];
            words[count++] = entry->fields[field];
        }
    }

    return count;
}


static size_t
ngx_http_hookwell_xadd_size(ngx_http_hookwell_ctx_t *ctx)
{
    size_t     i, size = 0;
    ngx_uint_t field;

    for (i = 0; i < ctx->intake->entry_count; i++) {
        size += NGX_HTTP_HOOKWELL_XADD_FRAMING_BYTES
                + ctx->conf->queue->stream_key.len;

        for (field = 0; field < HW_FIELD_COUNT; field++) {
            size += ctx->intake->entries[i].fields[field].len;
        }
    }

    return size;
}


static void
ngx_http_hookwell_enqueue_done(ngx_hookwell_op_t *op)
{
    ngx_int_t                rc;
    ngx_http_hookwell_ctx_t *ctx = op->data;
    ngx_connection_t        *c = ctx->r->connection;
    const char              *result = ngx_hookwell_outcome_names[op->outcome];

    ngx_http_set_log_request(c->log, ctx->r);

    if (op->outcome == NGX_HOOKWELL_QUEUED) {
        rc = ngx_http_hookwell_answer(ctx, result, &ctx->intake->reply, NULL);

    } else {
        rc = ngx_http_hookwell_refuse(ctx, NGX_HTTP_SERVICE_UNAVAILABLE, result,
                                      ngx_hookwell_reason(op));
    }

    ngx_http_finalize_request(ctx->r, rc);
    ngx_http_run_posted_requests(c);
}


static void
ngx_http_hookwell_enqueue(ngx_http_hookwell_ctx_t *ctx)
{
    ngx_hookwell_op_t *op = &ctx->op;
    struct hw_entry   *first = &ctx->intake->entries[0];

    ctx->id = first->fields[HW_FIELD_ID];
    ctx->type = first->fields[HW_FIELD_TYPE];

    /* They are logged after the copy that they may point into is freed. */
    if (ctx->copy) {
        ctx->id = hw_copy(&ctx->pool, ctx->id);
        ctx->type = hw_copy(&ctx->pool, ctx->type);
    }

    op->kind = NGX_HOOKWELL_OP_EVENTS;
    op->queue = ctx->conf->queue;
    op->redis = op->queue->redis;
    op->slot = op->queue->slot;
    op->commands = ctx->intake->entry_count;
    op->size = ngx_http_hookwell_xadd_size(ctx);
    op->max_backlog = ctx->conf->max_backlog;
    op->command = ngx_http_hookwell_xadd;
    op->done = ngx_http_hookwell_enqueue_done;
    op->data = ctx;

    ngx_hookwell_submit(op, ctx->conf->timeout - ctx->waited);
}


/* Does one slice of the work. Returns NGX_AGAIN if more is left. */

static ngx_int_t
ngx_http_hookwell_judge(ngx_http_hookwell_ctx_t *ctx)
{
    ngx_int_t    rc;
    enum hw_step step;

    if (ctx->intake == NULL) {
        rc = ngx_http_hookwell_body_gather(ctx);
        if (rc != NGX_OK) {
            return rc;
        }

        if (ngx_http_hookwell_describe(ctx) != NGX_OK) {
            return NGX_ERROR;
        }

        ctx->intake = hw_intake_start(&ctx->conf->rules, &ctx->request,
                                      ngx_http_hookwell_id_mint, &ctx->pool);
        if (ctx->intake == NULL) {
            return NGX_ERROR;
        }
    }

    step = hw_intake_run(ctx->intake);

    return step == HW_DONE ? NGX_OK : step == HW_AGAIN ? NGX_AGAIN : NGX_ERROR;
}


static void
ngx_http_hookwell_advance(ngx_http_hookwell_ctx_t *ctx)
{
    ngx_int_t         rc = ngx_http_hookwell_judge(ctx);
    struct hw_intake *intake = ctx->intake;

    if (rc == NGX_AGAIN) {
        ngx_http_hookwell_yield(ctx);
        return;
    }

    if (rc == NGX_OK && intake->result == HW_ACCEPTED) {
        ngx_http_hookwell_enqueue(ctx);
        return;
    }

    if (rc == NGX_OK) {
        rc = ngx_http_hookwell_answer(
            ctx, hw_result_name(intake->result), &intake->reply,
            intake->result == HW_HANDSHAKE ? NULL : intake->reason.text);

    } else {
        rc = ngx_http_hookwell_give_up(ctx);
    }

    ngx_http_finalize_request(ctx->r, rc);
}


static void
ngx_http_hookwell_step_handler(ngx_event_t *ev)
{
    ngx_http_hookwell_ctx_t *ctx = ev->data;
    ngx_connection_t        *c = ctx->r->connection;

    ngx_http_set_log_request(c->log, ctx->r);

    if (ev->timer_set) {
        ngx_del_timer(ev);
    }

    if (ev->timedout) {
        ngx_http_finalize_request(ctx->r, ngx_http_hookwell_no_room(ctx));

    } else {
        ngx_http_hookwell_advance(ctx);
    }

    ngx_http_run_posted_requests(c);
}


/* A sender that hangs up from here on is not noticed: its event is queued. */

static void
ngx_http_hookwell_body_handler(ngx_http_request_t *r)
{
    ngx_int_t                rc;
    ngx_http_hookwell_ctx_t *ctx;

    ctx = ngx_http_get_module_ctx(r, ngx_http_hookwell_module);
    rc = ngx_http_hookwell_body_hold(ctx);

    if (rc == NGX_OK) {
        ngx_http_hookwell_advance(ctx);

    } else if (rc == NGX_ERROR) {
        rc = ngx_http_hookwell_refuse(
            ctx, NGX_HTTP_SERVICE_UNAVAILABLE, ngx_http_hookwell_internal_error,
            "the location that redirected here did not keep the body");
        ngx_http_finalize_request(r, rc);

    } else if (rc == NGX_BUSY) {
        ngx_http_finalize_request(r, ngx_http_hookwell_no_room(ctx));

    } else if (rc == NGX_DECLINED) {
        rc = ngx_http_hookwell_refuse(
            ctx, NGX_HTTP_REQUEST_ENTITY_TOO_LARGE, ngx_http_hookwell_too_large,
            "the body is larger than hookwell_buffer");
        ngx_http_finalize_request(r, rc);
    }
}


ngx_int_t
ngx_http_hookwell_handler(ngx_http_request_t *r)
{
    ngx_int_t                rc;
    ngx_http_cleanup_t      *cln;
    ngx_http_hookwell_ctx_t *ctx;

    ctx = ngx_pcalloc(r->pool, sizeof(ngx_http_hookwell_ctx_t));
    cln = ngx_http_cleanup_add(r, 0);

    if (ctx == NULL || cln == NULL) {
        return NGX_HTTP_SERVICE_UNAVAILABLE;
    }

    ctx->r = r;
    ctx->conf = ngx_http_get_module_loc_conf(r, ngx_http_hookwell_module);
    ctx->pool = ngx_hookwell_pool(r->pool);
    ctx->step.handler = ngx_http_hookwell_step_handler;
    ctx->step.data = ctx;
    ctx->step.log = r->connection->log;
    ngx_queue_init(&ctx->waiting);
    ngx_http_set_ctx(r, ctx, ngx_http_hookwell_module);

    cln->handler = ngx_http_hookwell_cleanup;
    cln->data = ctx;

    if (!hw_verifier_allows(&ctx->conf->verifier,
                            ngx_hookwell_str(r->method_name))) {
        return ngx_http_hookwell_refuse(ctx, NGX_HTTP_NOT_ALLOWED,
                                        ngx_http_hookwell_bad_method,
                                        "the scheme does not use this method");
    }

    r->request_body_in_single_buf = 1;

    /* A temporary file is nothing to warn of. */
    r->request_body_file_log_level = 0;

    rc = ngx_http_read_client_request_body(r, ngx_http_hookwell_body_handler);

    return rc >= NGX_HTTP_SPECIAL_RESPONSE ? rc : NGX_DONE;
}
