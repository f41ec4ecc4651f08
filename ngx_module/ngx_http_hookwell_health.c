/*
 * hookwell_health. A Redis that is full, read-only or short of replicas still
 * answers PING, so each queue rehearses an event instead.
 */

#include "ngx_module/ngx_http_hookwell.h"


typedef struct {
    ngx_http_request_t *r;
    ngx_uint_t          nops;
    ngx_uint_t          passed;
    ngx_hookwell_op_t   ops[];
} ngx_http_hookwell_health_t;


static void
ngx_http_hookwell_health_cancel(void *data)
{
    ngx_uint_t                  i;
    ngx_http_hookwell_health_t *health = data;

    for (i = 0; i < health->nops; i++) {
        ngx_hookwell_cancel(&health->ops[i]);
    }
}


/* Redis checks it as a write, finds no such stream, and returns nil. */

static ngx_uint_t
ngx_http_hookwell_health_xadd(ngx_hookwell_op_t *op, ngx_uint_t n,
                              struct hw_str words[NGX_HOOKWELL_WORDS_MAX])
{
    struct hw_str xadd[] = { HW_LITERAL("XADD"),       op->queue->unused_key,
                             HW_LITERAL("NOMKSTREAM"), HW_LITERAL("*"),
                             HW_LITERAL("body"),       HW_LITERAL("") };

    ngx_memcpy(words, xadd, sizeof(xadd));

    return HW_COUNT(xadd);
}


static void
ngx_http_hookwell_health_done(ngx_hookwell_op_t *op)
{
    u_char                      text[NGX_HOOKWELL_REASON_MAX + 32], *end;
    ngx_http_hookwell_health_t *health = op->data;
    ngx_http_request_t         *r = health->r;
    ngx_connection_t           *c = r->connection;
    struct hw_reply             reply = { .status = NGX_HTTP_OK,
                                          .content_type = HW_LITERAL("text/plain"),
                                          .body = HW_LITERAL("ok\n") };

    if (op->outcome != NGX_HOOKWELL_QUEUED) {
        end = ngx_snprintf(text, sizeof(text), "%s: %s\n",
                           ngx_hookwell_outcome_names[op->outcome],
                           ngx_hookwell_reason(op));

        reply.status = NGX_HTTP_SERVICE_UNAVAILABLE;
        reply.body = hw_str((char *) text, end - text);

        ngx_http_hookwell_health_cancel(health);

    } else if (++health->passed < health->nops) {
        return;
    }

    ngx_http_set_log_request(c->log, r);
    ngx_http_finalize_request(r, ngx_http_hookwell_reply(r, &reply));
    ngx_http_run_posted_requests(c);
}


ngx_int_t
ngx_http_hookwell_health_handler(ngx_http_request_t *r)
{
    ngx_uint_t                    i;
    ngx_http_cleanup_t           *cln;
    ngx_hookwell_queue_t        **queues;
    ngx_http_hookwell_health_t   *health;
    ngx_http_hookwell_loc_conf_t *hlcf;

    /* A webhook sent here by mistake must not look accepted. */
    if (!(r->method & (NGX_HTTP_GET | NGX_HTTP_HEAD))) {
        return NGX_HTTP_NOT_ALLOWED;
    }

    hlcf = ngx_http_get_module_loc_conf(r, ngx_http_hookwell_module);
    queues = hlcf->checked.elts;

    cln = ngx_http_cleanup_add(r, 0);
    health = ngx_palloc(r->pool,
                        sizeof(ngx_http_hookwell_health_t)
                            + hlcf->checked.nelts * sizeof(ngx_hookwell_op_t));

    if (cln == NULL || health == NULL) {
        return NGX_HTTP_SERVICE_UNAVAILABLE;
    }

    health->r = r;
    health->nops = hlcf->checked.nelts;
    health->passed = 0;

    cln->handler = ngx_http_hookwell_health_cancel;
    cln->data = health;

    for (i = 0; i < health->nops; i++) {
        health->ops[i] = (ngx_hookwell_op_t){
            .kind = NGX_HOOKWELL_OP_REHEARSAL,
            .redis = queues[i]->redis,
            .queue = queues[i],
            .slot = queues[i]->slot,
            .commands = 1,
            .max_backlog = queues[i]->max_backlog,
            .command = ngx_http_hookwell_health_xadd,
            .done = ngx_http_hookwell_health_done,
            .data = health,
        };

        ngx_hookwell_submit(&health->ops[i], hlcf->timeout);
    }

    r->main->count++;

    return NGX_DONE;
}
