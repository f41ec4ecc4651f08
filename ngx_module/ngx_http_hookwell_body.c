/* Brings a body into one piece of memory, within hookwell_buffer. */

#include "ngx_module/ngx_http_hookwell.h"


/* After reading this much, other requests get their turn. */
#define NGX_HTTP_HOOKWELL_GATHER_SLICE_BYTES (256 * 1024)


ngx_http_hookwell_budget_t *
ngx_http_hookwell_budget_create(ngx_pool_t *pool, size_t size)
{
    ngx_http_hookwell_budget_t *budget;

    budget = ngx_pcalloc(pool, sizeof(ngx_http_hookwell_budget_t));
    if (budget == NULL) {
        return NULL;
    }

    budget->size = size;
    ngx_queue_init(&budget->waiting);

    return budget;
}


static void
ngx_http_hookwell_body_take(ngx_http_hookwell_ctx_t *ctx)
{
    ctx->held = ctx->size;
    ctx->conf->budget->held += ctx->held;
}


/* Bodies in files can wait, so they leave a quarter to those that cannot. */

static ngx_flag_t
ngx_http_hookwell_file_fits(ngx_http_hookwell_ctx_t *ctx)
{
    ngx_http_hookwell_budget_t *budget = ctx->conf->budget;
    size_t                      share = budget->size / 4 * 3;

    return budget->held + ctx->size
           <= (ctx->size > share ? budget->size : share);
}


/* A location that redirects here may have discarded it, or passed it on. */

static ngx_flag_t
ngx_http_hookwell_body_intact(ngx_http_request_t *r, off_t size)
{
    ngx_table_elt_t *declared = r->headers_in.content_length;

    if (r->request_body == NULL || r->request_body->rest > 0) {
        return 0;
    }

    if (declared) {
        return size == ngx_atoof(declared->value.data, declared->value.len);
    }

    /* HTTP/2 sets the length only for a body that it has kept whole. */
    return r->headers_in.content_length_n >= 0
               ? size >= r->headers_in.content_length_n
               : !r->headers_in.chunked;
}


ngx_int_t
ngx_http_hookwell_body_hold(ngx_http_hookwell_ctx_t *ctx)
{
    off_t                       size = 0;
    ngx_chain_t                *cl;
    ngx_flag_t                  in_file = 0;
    ngx_http_request_body_t    *rb = ctx->r->request_body;
    ngx_http_hookwell_budget_t *budget = ctx->conf->budget;

    ctx->rest = rb ? rb->bufs : NULL;

    for (cl = ctx->rest; cl; cl = cl->next) {
        size += ngx_buf_size(cl->buf);
        in_file |= cl->buf->in_file;
    }

    if (ctx->r->internal && !ngx_http_hookwell_body_intact(ctx->r, size)) {
        return NGX_ERROR;
    }

    if (size > (off_t) budget->size) {
        return NGX_DECLINED;
    }

    ctx->size = size;

    if (in_file
        && (!ngx_queue_empty(&budget->waiting)
            || !ngx_http_hookwell_file_fits(ctx)))
    {
        /* The other half of the time is left for Redis. */
        ctx->arrived = ngx_current_msec;
        ngx_add_timer(&ctx->step, ctx->conf->timeout / 2);
        ngx_queue_insert_tail(&budget->waiting, &ctx->waiting);
        return NGX_AGAIN;
    }

    if (budget->held + ctx->size > budget->size) {
        return NGX_BUSY;
    }

    ngx_http_hookwell_body_take(ctx);

    return NGX_OK;
}


static void
ngx_http_hookwell_body_stop_waiting(ngx_http_hookwell_ctx_t *ctx)
{
    ngx_queue_remove(&ctx->waiting);
    ngx_queue_init(&ctx->waiting);
    ctx->waited =
        ngx_min(ngx_current_msec - ctx->arrived, ctx->conf->timeout / 2);

    if (ctx->step.timer_set) {
        ngx_del_timer(&ctx->step);
    }
}


void
ngx_http_hookwell_body_release(ngx_http_hookwell_ctx_t *ctx)
{
    ngx_http_hookwell_ctx_t    *next;
    ngx_http_hookwell_budget_t *budget = ctx->conf->budget;

    if (!ngx_queue_empty(&ctx->waiting)) {
        ngx_http_hookwell_body_stop_waiting(ctx);
    }

    ngx_free(ctx->copy);
    ctx->copy = NULL;

    budget->held -= ctx->held;
    ctx->held = 0;

    while (!ngx_queue_empty(&budget->waiting)) {
        next = ngx_queue_data(ngx_queue_head(&budget->waiting),
                              ngx_http_hookwell_ctx_t, waiting);

        if (!ngx_http_hookwell_file_fits(next)) {
            break;
        }

        ngx_http_hookwell_body_stop_waiting(next);
        ngx_http_hookwell_body_take(next);
        ngx_http_hookwell_yield(next);
    }
}


/* Leaves the buffers as they are, for whoever else uses the body. */

static ngx_int_t
ngx_http_hookwell_body_copy(ngx_http_hookwell_ctx_t *ctx)
{
    size_t     n, budget = NGX_HTTP_HOOKWELL_GATHER_SLICE_BYTES;
    u_char    *to;
    ngx_buf_t *b;

    while (ctx->copied < ctx->size) {
        if (budget == 0) {
            return NGX_AGAIN;
        }

        b = ctx->rest->buf;
        to = ctx->copy + ctx->copied;
        n = ngx_min((size_t) (ngx_buf_size(b) - ctx->offset), budget);

        if (n == 0) {
            ctx->rest = ctx->rest->next;
            ctx->offset = 0;

        } else if (ngx_buf_in_memory(b)) {
            ngx_memcpy(to, b->pos + ctx->offset, n);

        } else if (ngx_read_file(b->file, to, n, b->file_pos + ctx->offset)
                   != (ssize_t) n)
        {
            return NGX_ERROR;
        }

        ctx->offset += (off_t) n;
        ctx->copied += n;
        budget -= n;
    }

    return NGX_OK;
}


ngx_int_t
ngx_http_hookwell_body_gather(ngx_http_hookwell_ctx_t *ctx)
{
    ngx_buf_t     *b;
    struct hw_str *body = &ctx->request.message.body;

    if (ctx->size == 0) {
        *body = hw_cstr("");
        return NGX_OK;
    }

    if (ctx->copy == NULL) {
        b = ctx->rest->buf;

        if (ngx_buf_in_memory(b) && (size_t) (b->last - b->pos) == ctx->size) {
            *body = hw_str((char *) b->pos, ctx->size);
            return NGX_OK;
        }

        ctx->copy = ngx_alloc(ctx->size, ctx->r->connection->log);
        if (ctx->copy == NULL) {
            return NGX_ERROR;
        }

        *body = hw_str((char *) ctx->copy, ctx->size);
    }

    return ngx_http_hookwell_body_copy(ctx);
}
