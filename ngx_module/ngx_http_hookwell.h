/*
 * A request's way: handler.c reads the body (body.c), has common/intake.h
 * judge it (message.c), submits the entries to redis/, and replies (reply.c).
 */

#ifndef _NGX_HTTP_HOOKWELL_H_INCLUDED_
#define _NGX_HTTP_HOOKWELL_H_INCLUDED_


#include "ngx_module/redis/ngx_hookwell_redis.h"

#include <ngx_http.h>

#include "common/intake.h"


/* One hookwell_buffer, which the locations that inherit it share. */

typedef struct {
    size_t      size;
    size_t      held;
    ngx_queue_t waiting;
} ngx_http_hookwell_budget_t;


/* Where a directive stands, for errors that show only after merging. */

typedef struct {
    u_char    *file;
    ngx_uint_t line;
} ngx_http_hookwell_place_t;


typedef struct {
    struct hw_str             value; /* absent for a variable */
    ngx_uint_t                variable;
    ngx_http_hookwell_place_t place;
} ngx_http_hookwell_secret_t;


typedef struct {
    ngx_str_t           text;
    struct hw_redis_url parsed;
} ngx_http_hookwell_url_t;


typedef struct {
    ngx_flag_t disk;
    ngx_int_t  replicas; /* NGX_CONF_UNSET if not given */
} ngx_http_hookwell_durability_t;


typedef struct {
    ngx_str_t                 name; /* the queue's */
    ngx_flag_t                health;
    ngx_http_hookwell_place_t place;

    /* NULL if not set here or above. */
    ngx_array_t                    *verify;  /* of struct hw_str */
    ngx_array_t                    *secrets; /* of ngx_http_hookwell_secret_t */
    ngx_array_t                    *id;      /* of struct hw_selector */
    ngx_array_t                    *type;    /* of one struct hw_selector */
    ngx_array_t                    *kept;    /* of struct hw_kept */
    struct hw_reply                *reply;
    int64_t                        *tolerance_ms;
    ngx_http_complex_value_t       *url;
    ngx_http_hookwell_url_t        *redis_url;
    ngx_http_hookwell_durability_t *durability;

    ngx_str_t  split;
    ngx_flag_t jobs;
    ngx_msec_t timeout;
    size_t     buffer;
    ngx_int_t  max_backlog;

    /* Made from the above. */
    ngx_http_hookwell_budget_t *budget;
    ngx_resolver_t             *resolver;
    struct hw_verifier          verifier;
    struct hw_rules             rules;
    ngx_hookwell_queue_t       *queue;
    ngx_array_t checked; /* hookwell_health's, of ngx_hookwell_queue_t * */
} ngx_http_hookwell_loc_conf_t;


typedef struct {
    ngx_array_t redises;   /* of ngx_hookwell_redis_t * */
    ngx_array_t locations; /* of ngx_http_hookwell_loc_conf_t * */
} ngx_http_hookwell_main_conf_t;


typedef struct {
    ngx_http_request_t           *r;
    ngx_http_hookwell_loc_conf_t *conf;

    const char   *result; /* NULL until it is known */
    struct hw_str id;
    struct hw_str type;

    /* The body on its way into one piece of memory. */
    size_t       size;
    size_t       held;    /* of hookwell_buffer */
    ngx_queue_t  waiting; /* for room there */
    ngx_msec_t   arrived;
    ngx_msec_t   waited;
    u_char      *copy;
    size_t       copied;
    ngx_chain_t *rest;
    off_t        offset; /* in rest's buffer */

    ngx_event_t       step; /* the next slice of work */
    struct hw_pool    pool;
    struct hw_request request;
    struct hw_intake *intake;
    ngx_hookwell_op_t op;
} ngx_http_hookwell_ctx_t;


extern ngx_module_t ngx_http_hookwell_module;

extern const char ngx_http_hookwell_bad_method[];
extern const char ngx_http_hookwell_too_large[];
extern const char ngx_http_hookwell_buffer_full[];
extern const char ngx_http_hookwell_internal_error[];


/* ngx_http_hookwell_directives.c */

extern ngx_command_t ngx_http_hookwell_commands[];

/* Logs the error at the directive being read. Returns NGX_CONF_ERROR. */
char *ngx_http_hookwell_conf_error(ngx_conf_t *cf, const char *text);


/* ngx_http_hookwell_secrets.c */

char *ngx_http_hookwell_secret(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);
char *ngx_http_hookwell_secret_file(ngx_conf_t *cf, ngx_command_t *cmd,
                                    void *conf);
char *ngx_http_hookwell_secret_env(ngx_conf_t *cf, ngx_command_t *cmd,
                                   void *conf);


/* ngx_http_hookwell_location.c */

/* Makes a location that takes events ready, once its settings are merged. */
ngx_int_t ngx_http_hookwell_location_init(ngx_conf_t                   *cf,
                                          ngx_http_hookwell_loc_conf_t *hlcf);

/* Makes a health location ready, once all others are. */
ngx_int_t
ngx_http_hookwell_location_init_health(ngx_conf_t                   *cf,
                                       ngx_http_hookwell_loc_conf_t *hlcf);


/* ngx_http_hookwell_handler.c and ngx_http_hookwell_health.c */

ngx_int_t ngx_http_hookwell_handler(ngx_http_request_t *r);
ngx_int_t ngx_http_hookwell_health_handler(ngx_http_request_t *r);


/* ngx_http_hookwell_body.c */

ngx_http_hookwell_budget_t *ngx_http_hookwell_budget_create(ngx_pool_t *pool,
                                                            size_t      size);

/*
 * Takes the body's share of hookwell_buffer. Returns NGX_OK; NGX_ERROR if some
 * of the body is gone; NGX_DECLINED if it could never fit; NGX_BUSY if it does
 * not now; or NGX_AGAIN: ctx->step will run, with the share or `timedout`.
 */
ngx_int_t ngx_http_hookwell_body_hold(ngx_http_hookwell_ctx_t *ctx);

/* Does a slice of making ctx->request.message.body. NGX_AGAIN: call again. */
ngx_int_t ngx_http_hookwell_body_gather(ngx_http_hookwell_ctx_t *ctx);

void ngx_http_hookwell_body_release(ngx_http_hookwell_ctx_t *ctx);


/* ngx_http_hookwell_message.c */

/* Fills in ctx->request, but for its body. */
ngx_int_t ngx_http_hookwell_describe(ngx_http_hookwell_ctx_t *ctx);


/* ngx_http_hookwell_id.c */

ngx_int_t ngx_http_hookwell_id_seed(ngx_log_t *log);

/* A hw_mint_fn, whose owner is a request. */
struct hw_str ngx_http_hookwell_id_mint(void *owner);


/* ngx_http_hookwell_reply.c */

/* Returns what to finalize the request with. */
ngx_int_t ngx_http_hookwell_reply(ngx_http_request_t    *r,
                                  const struct hw_reply *reply);


/* ngx_http_hookwell_results.c */

ngx_int_t ngx_http_hookwell_add_variables(ngx_conf_t *cf);
ngx_int_t ngx_http_hookwell_count_handler(ngx_http_request_t *r);


static ngx_inline ngx_http_hookwell_place_t
ngx_http_hookwell_here(ngx_conf_t *cf)
{
    return (ngx_http_hookwell_place_t){ cf->conf_file->file.name.data,
                                        cf->conf_file->line };
}


/* Runs ctx->step after the other connections have had their turn. */

static ngx_inline void
ngx_http_hookwell_yield(ngx_http_hookwell_ctx_t *ctx)
{
    ngx_post_event(&ctx->step, &ngx_posted_next_events);

    /* Never fires, but a quitting worker exits once it has no timers. */
    ngx_add_timer(&ctx->step, NGX_MAX_INT32_VALUE);
}


#endif /* _NGX_HTTP_HOOKWELL_H_INCLUDED_ */
