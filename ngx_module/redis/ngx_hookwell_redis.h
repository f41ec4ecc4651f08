/*
 * What the HTTP side sees of Redis, be it one server, Sentinel or Cluster:
 * submit an operation, and hear once how it ended.
 */

#ifndef _NGX_HOOKWELL_REDIS_H_INCLUDED_
#define _NGX_HOOKWELL_REDIS_H_INCLUDED_


#include "ngx_module/ngx_hookwell_glue.h"
#include "ngx_module/redis/ngx_hookwell_conn.h"


#define NGX_HOOKWELL_REASON_MAX 768
#define NGX_HOOKWELL_TALLIES_MAX 24


typedef struct ngx_hookwell_redis_s ngx_hookwell_redis_t;
typedef struct ngx_hookwell_queue_s ngx_hookwell_queue_t;
typedef struct ngx_hookwell_op_s    ngx_hookwell_op_t;
typedef struct ngx_hookwell_link_s  ngx_hookwell_link_t;
typedef struct ngx_hookwell_batch_s ngx_hookwell_batch_t;
typedef struct ngx_hookwell_watch_s ngx_hookwell_watch_t;


typedef enum {
    NGX_HOOKWELL_QUEUED = 0,
    NGX_HOOKWELL_REDIS_TIMEOUT,
    NGX_HOOKWELL_REDIS_UNAVAILABLE,
    NGX_HOOKWELL_REDIS_FULL,
    NGX_HOOKWELL_REDIS_UNSAFE,
    NGX_HOOKWELL_REDIS_ERROR,
    NGX_HOOKWELL_NOT_REPLICATED,
    NGX_HOOKWELL_BACKLOG_FULL,
    NGX_HOOKWELL_OUTCOMES
} ngx_hookwell_outcome_e;


typedef enum {
    /* XADDs, retried until the deadline. Each must return an id. */
    NGX_HOOKWELL_OP_EVENTS,

    /* An XADD that adds nothing, and is otherwise treated as events are. */
    NGX_HOOKWELL_OP_REHEARSAL,

    /* Bookkeeping, which is tried once and needs no durability. */
    NGX_HOOKWELL_OP_CHORE
} ngx_hookwell_op_kind_e;


#define NGX_HOOKWELL_WORDS_MAX (3 + 2 * HW_FIELD_COUNT)

/* Commands on keys of one slot, which go whole into one transaction. */

struct ngx_hookwell_op_s {
    ngx_hookwell_op_kind_e kind;
    ngx_hookwell_redis_t  *redis;
    ngx_hookwell_queue_t  *queue; /* NULL for a chore */
    ngx_uint_t             slot;
    ngx_uint_t             commands;
    size_t                 size;        /* as sent; a little over will do */
    ngx_uint_t             max_backlog; /* 0: none */

    /* Gives the words of command n, which last until done(), and how many. */
    ngx_uint_t (*command)(ngx_hookwell_op_t *op, ngx_uint_t n,
                          struct hw_str words[NGX_HOOKWELL_WORDS_MAX]);

    /* Called from the event loop, never from within another call. */
    void (*done)(ngx_hookwell_op_t *op);

    void *data;

    ngx_hookwell_outcome_e outcome;

    ngx_queue_t          node;
    ngx_event_t          event; /* the deadline, and then the call to done() */
    ngx_hookwell_link_t *sending;   /* while it is partly sent there */
    ngx_uint_t           submitted; /* on redis->clock */
    ngx_uint_t           redirects;
    ngx_uint_t           cuts; /* connections lost while sending it */
    unsigned             pending : 1;
    unsigned             asking : 1;
};


typedef struct {
    const char *result;
    uint64_t    count;
    uint64_t    last_ms; /* 0 unless the result is a refusal */

    /* The report on its way. */
    uint64_t reported;
    u_char   count_text[NGX_INT64_LEN];
    u_char   last_text[NGX_INT64_LEN];
    char     last_field[32];
} ngx_hookwell_tally_t;


struct ngx_hookwell_queue_s {
    ngx_hookwell_redis_t *redis;
    ngx_queue_t           node;
    struct hw_str         name;
    struct hw_str         stream_key;
    struct hw_str         requests_key;
    struct hw_str         unused_key; /* for rehearsals */
    ngx_uint_t            slot;
    ngx_uint_t            max_backlog; /* the lowest of its locations, or 0 */

    ngx_hookwell_batch_t *batch; /* while a round is being made up */
    ngx_uint_t            length;
    ngx_uint_t measured; /* when the length was read, on redis->clock */
    ngx_uint_t changed;  /* when `length` was last set, likewise */
    ngx_uint_t sending;  /* entries in flight, if there is a limit */

    ngx_hookwell_tally_t tallies[NGX_HOOKWELL_TALLIES_MAX];
    ngx_uint_t           ntallies;
    ngx_hookwell_op_t    report;
};


typedef struct {
    char     reason[NGX_HOOKWELL_REASON_MAX];
    uint32_t logged_hash;
    time_t   logged_at;
} ngx_hookwell_trouble_t;


struct ngx_hookwell_redis_s {
    ngx_str_t             url_text;
    struct hw_redis_url   url;
    ngx_flag_t            disk;
    ngx_uint_t            replicas;
    ngx_hookwell_access_t access;
    ngx_hookwell_access_t watch_access;

    ngx_queue_t   queues;
    struct hw_str queues_key;
    ngx_array_t   listed; /* the names of those that take events */

    /* The rest is each worker's own. */

    ngx_queue_t           links;
    ngx_hookwell_link_t **owners; /* by slot; outside Cluster all is slot 0 */
    ngx_hookwell_watch_t *watch;
    ngx_uint_t            clock; /* counts the lengths read */

    ngx_queue_t parked; /* operations that wait to be tried again */
    ngx_event_t unpark;

    ngx_event_t       tick;
    ngx_msec_t        ticked;
    ngx_hookwell_op_t listing;

    ngx_hookwell_trouble_t troubles[NGX_HOOKWELL_OUTCOMES];
};


extern const char *const ngx_hookwell_outcome_names[NGX_HOOKWELL_OUTCOMES];


/* ngx_hookwell_conf.c */

/* Completes one whose URL, disk, replicas and resolver are set. */
bool ngx_hookwell_redis_init(ngx_hookwell_redis_t *redis, ngx_conf_t *cf,
                             struct hw_error *err);

/* Finds the queue, or adds it. Drainers are told of one that is `listed`. */
ngx_hookwell_queue_t *ngx_hookwell_queue_get(ngx_hookwell_redis_t *redis,
                                             ngx_pool_t           *pool,
                                             struct hw_str         name,
                                             ngx_flag_t            listed);


/* ngx_hookwell_redis.c */

ngx_int_t ngx_hookwell_redis_start(ngx_hookwell_redis_t *redis,
                                   ngx_cycle_t          *cycle);
void      ngx_hookwell_redis_stop(ngx_hookwell_redis_t *redis);

void ngx_hookwell_submit(ngx_hookwell_op_t *op, ngx_msec_t timeout);

/* Afterwards nothing refers to op. It may still take effect in Redis. */
void ngx_hookwell_cancel(ngx_hookwell_op_t *op);


/* ngx_hookwell_report.c */

/* result is a static string, and the same one each time. */
void ngx_hookwell_count(ngx_hookwell_queue_t *queue, const char *result,
                        ngx_flag_t refused);


/* For done(): the cause and the fix, without secrets. */

static ngx_inline const char *
ngx_hookwell_reason(ngx_hookwell_op_t *op)
{
    return op->redis->troubles[op->outcome].reason;
}


#endif /* _NGX_HOOKWELL_REDIS_H_INCLUDED_ */
