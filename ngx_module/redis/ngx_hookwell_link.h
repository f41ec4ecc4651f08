/*
 * Private to this folder. A link leads to one server. Each of its connections,
 * or lanes, carries one round at a time:
 *
 *     MULTI                  in Cluster, around each batch
 *       XADD...              a batch: the waiting requests of one queue
 *       SADD, XLEN
 *       XADD...              the next queue's
 *     EXEC
 *     CONFIG GET or INFO     was that durable?
 *     WAIT                   was it replicated?
 *
 * Redis reads 16 KB from a client in one loop, and syncs after each loop that
 * wrote. A transaction writes only at EXEC, so a round costs at most one fsync
 * however large it is, and rounds that each fit into one read share an fsync,
 * whichever workers they come from. So under load a link opens more lanes.
 */

#ifndef _NGX_HOOKWELL_LINK_H_INCLUDED_
#define _NGX_HOOKWELL_LINK_H_INCLUDED_


#include "ngx_module/redis/ngx_hookwell_redis.h"

#include "common/durability.h"
#include "common/slots.h"


/* Opened only under load, and only if Redis syncs. */
#define NGX_HOOKWELL_LANES 32

/* What Redis reads at once, less a round's own commands. */
#define NGX_HOOKWELL_LANE_BYTES (16 * 1024 - 384)

/* Rounds grow this far if lanes are short. A larger request goes alone. */
#define NGX_HOOKWELL_ROUND_BYTES (4 * 1024 * 1024)

#define NGX_HOOKWELL_ROUND_BATCHES 512

#define NGX_HOOKWELL_RETRY_MS 50


typedef enum {
    NGX_HOOKWELL_PASS = 0,
    NGX_HOOKWELL_AGAIN, /* at once: another batch spoiled the transaction */
    NGX_HOOKWELL_REDIRECT,
    NGX_HOOKWELL_RETRY, /* after a pause */
    NGX_HOOKWELL_RECONNECT,
    NGX_HOOKWELL_REFUSE
} ngx_hookwell_action_e;


typedef struct {
    ngx_hookwell_action_e  action;
    ngx_hookwell_outcome_e outcome; /* if refused, or if time runs out */
} ngx_hookwell_verdict_t;


/* Operations that share a key, and so a fate. */

struct ngx_hookwell_batch_s {
    ngx_hookwell_op_kind_e kind;
    ngx_hookwell_queue_t  *queue;

    ngx_queue_t unsent;
    ngx_queue_t sent;
    ngx_queue_t held; /* until this round has shown that they may be sent */

    ngx_uint_t writes;  /* the operations' commands that are staged */
    ngx_uint_t entries; /* its part of queue->sending */
    unsigned   opened : 1;
    unsigned   asking : 1;
    unsigned   lists : 1;    /* ends with SADD to the set of queues */
    unsigned   measures : 1; /* and with XLEN */

    ngx_hookwell_verdict_t verdict;
    struct hw_redirect     redirect;
};


typedef struct {
    ngx_hookwell_link_t *link;
    ngx_hookwell_conn_t  conn;
    ngx_msec_t           used;
    uint64_t             began; /* by redis->clock */

    /* The round. */
    ngx_uint_t nbatches; /* 0 between rounds */
    ngx_flag_t partial;  /* whether it had room for more */
    ngx_flag_t guarded;  /* whether it has more than chores */

    /* How far it is staged. */
    ngx_uint_t         batch;
    ngx_hookwell_op_t *op;
    ngx_uint_t         command;

    ngx_uint_t           questions; /* unanswered ones, of those that end it */
    struct hw_durability facts;
    ngx_hookwell_verdict_t verdict;

    ngx_hookwell_batch_t batches[NGX_HOOKWELL_ROUND_BATCHES];
} ngx_hookwell_lane_t;


struct ngx_hookwell_link_s {
    ngx_hookwell_redis_t   *redis;
    ngx_queue_t             node;
    struct hw_redis_address address;
    char                    name[HW_REDIS_ADDRESS_TEXT_MAX];

    ngx_uint_t slots;
    ngx_msec_t lost_at;     /* when a lane last failed */
    unsigned   lost : 1;    /* and no lane has opened since */
    unsigned   deposed : 1; /* it had slots once */

    /* What the last round showed. Events go only to a server that is fit. */
    unsigned safe : 1;
    unsigned lagging : 1;
    unsigned new_aof : 1;

    ngx_queue_t          waiting;
    ngx_event_t          flush;
    ngx_uint_t           nlanes;
    ngx_hookwell_lane_t *lanes[NGX_HOOKWELL_LANES];
};


/* ngx_hookwell_redis.c: each of the first three takes op out of its list. */

/* Sends op through link, or through its slot's owner if that is NULL. */
void ngx_hookwell_dispatch(ngx_hookwell_op_t *op, ngx_hookwell_link_t *link);
void ngx_hookwell_retry(ngx_hookwell_op_t *op, ngx_hookwell_outcome_e outcome);
void ngx_hookwell_finish(ngx_hookwell_op_t *op, ngx_hookwell_outcome_e outcome);

/* Finds the link to a server, or makes it. */
ngx_hookwell_link_t *
ngx_hookwell_link_to(ngx_hookwell_redis_t          *redis,
                     const struct hw_redis_address *address);

void ngx_hookwell_assign(ngx_hookwell_link_t *link, ngx_uint_t first_slot,
                         ngx_uint_t last_slot);

/* Drops the links that own nothing. Not to be called from one of them. */
void ngx_hookwell_reroute(ngx_hookwell_redis_t *redis);

/* Records why operations end in outcome, and logs it unless it is a repeat. */
void ngx_hookwell_trouble(ngx_hookwell_redis_t  *redis,
                          ngx_hookwell_outcome_e outcome, const char *fmt, ...);


/* ngx_hookwell_link.c */

ngx_hookwell_link_t *
ngx_hookwell_link_create(ngx_hookwell_redis_t          *redis,
                         const struct hw_redis_address *address);

/* Both close every lane, and send the link's operations elsewhere. */
void ngx_hookwell_link_reset(ngx_hookwell_link_t *link);
void ngx_hookwell_link_destroy(ngx_hookwell_link_t *link);

/* Closes every lane, and adds all the link's operations to the list. */
void ngx_hookwell_link_recall(ngx_hookwell_link_t *link, ngx_queue_t *ops);


/* ngx_hookwell_batch.c */

/* Makes up a round of about this size from the first of those that wait. */
size_t ngx_hookwell_batches_make(ngx_hookwell_lane_t *lane, size_t limit);

/* Acts on the verdicts, once the round's last reply is in. */
void ngx_hookwell_batches_settle(ngx_hookwell_lane_t *lane);

/* Ends the round, and adds the operations that are left to the list. */
void ngx_hookwell_batches_recall(ngx_hookwell_lane_t *lane, ngx_queue_t *ops);


/* ngx_hookwell_round.c */

void ngx_hookwell_round_stage(ngx_hookwell_conn_t *conn);


/* ngx_hookwell_fitness.c */

/* Stages the questions that end a round. */
void ngx_hookwell_fitness_ask(ngx_hookwell_lane_t *lane);


/* ngx_hookwell_errors.c */

/* What an error reply calls for, unless it is a Cluster's redirection. */
ngx_hookwell_verdict_t ngx_hookwell_error_verdict(struct hw_str error);

/* The same, and records the trouble. */
ngx_hookwell_verdict_t ngx_hookwell_error_note(ngx_hookwell_link_t *link,
                                               struct hw_str        error);


/* ngx_hookwell_watch.c */

ngx_int_t ngx_hookwell_watch_start(ngx_hookwell_redis_t *redis,
                                   ngx_cycle_t          *cycle);
void      ngx_hookwell_watch_stop(ngx_hookwell_redis_t *redis);

/* A server did not behave as an owner should: ask again soon. */
void ngx_hookwell_watch_doubt(ngx_hookwell_redis_t *redis);


/* ngx_hookwell_report.c */

void ngx_hookwell_report_start(ngx_hookwell_redis_t *redis);


static ngx_inline ngx_flag_t
ngx_hookwell_is_cluster(ngx_hookwell_redis_t *redis)
{
    return redis->url.mode == HW_REDIS_CLUSTER;
}


static ngx_inline ngx_uint_t
ngx_hookwell_slot(ngx_hookwell_redis_t *redis, struct hw_str key)
{
    return ngx_hookwell_is_cluster(redis) ? hw_slot(key) : 0;
}


/* The first of a list of operations, or NULL. */

static ngx_inline ngx_hookwell_op_t *
ngx_hookwell_first(ngx_queue_t *ops)
{
    if (ngx_queue_empty(ops)) {
        return NULL;
    }

    return ngx_queue_data(ngx_queue_head(ops), ngx_hookwell_op_t, node);
}


/* A pending operation is in one list, or is linked to itself. */

static ngx_inline void
ngx_hookwell_move(ngx_hookwell_op_t *op, ngx_queue_t *ops)
{
    ngx_queue_remove(&op->node);

    if (ops) {
        ngx_queue_insert_tail(ops, &op->node);

    } else {
        ngx_queue_init(&op->node);
    }
}


/* Appends a whole list to another. */

static ngx_inline void
ngx_hookwell_move_all(ngx_queue_t *from, ngx_queue_t *to)
{
    if (!ngx_queue_empty(from)) {
        ngx_queue_add(to, from);
        ngx_queue_init(from);
    }
}


#endif /* _NGX_HOOKWELL_LINK_H_INCLUDED_ */
