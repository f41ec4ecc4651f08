/*
 * The questions that end each round: would the server keep what it has just
 * been sent, and do its replicas have it? No success is reported before them.
 */

#include "ngx_module/redis/ngx_hookwell_link.h"


/* The first verdict stands. */

static void
ngx_hookwell_fitness_object(ngx_hookwell_lane_t   *lane,
                            ngx_hookwell_action_e  action,
                            ngx_hookwell_outcome_e outcome)
{
    if (lane->verdict.action == NGX_HOOKWELL_PASS) {
        lane->verdict = (ngx_hookwell_verdict_t){ action, outcome };
    }
}


static void
ngx_hookwell_fitness_judge(ngx_hookwell_lane_t *lane)
{
    char problem[HW_DURABILITY_TEXT_MAX], fix[HW_DURABILITY_TEXT_MAX];
    ngx_hookwell_link_t  *link = lane->link;
    ngx_hookwell_redis_t *redis = link->redis;
    struct hw_durability *facts = &lane->facts;
    ngx_hookwell_action_e action = NGX_HOOKWELL_REFUSE;

    if (facts->replica) {
        lane->verdict =
            ngx_hookwell_error_note(link, hw_cstr("READONLY it is a replica"));
        return;
    }

    link->new_aof = facts->wrong[HW_APPENDONLY]
                    || (facts->rewriting && (link->new_aof || facts->no_base));

    switch (hw_durability_judge(facts, redis->disk)) {

    case HW_UNSAFE:
        ngx_hookwell_trouble(redis, NGX_HOOKWELL_REDIS_UNSAFE,
                             "Redis at %s could lose events: %s; "
                             "run these in redis-cli: %s",
                             link->name,
                             hw_durability_problem(facts, redis->disk, problem),
                             hw_durability_fix(facts, redis->disk, fix));
        break;

    case HW_SAFETY_UNKNOWN:
        ngx_hookwell_trouble(redis, NGX_HOOKWELL_REDIS_UNSAFE,
                             "Redis at %s will not say whether it syncs to "
                             "disk; allow CONFIG GET, or set "
                             "\"hookwell_durability trust\"",
                             link->name);
        break;

    case HW_SAFE:
        if (!link->new_aof) {
            link->safe = 1;
            return;
        }

        ngx_hookwell_trouble(redis, NGX_HOOKWELL_REDIS_UNSAFE,
                             "Redis at %s is still writing its first "
                             "append-only file",
                             link->name);
        action = NGX_HOOKWELL_RETRY;
        break;
    }

    ngx_hookwell_fitness_object(lane, action, NGX_HOOKWELL_REDIS_UNSAFE);
}


static void
ngx_hookwell_fitness_note(ngx_hookwell_lane_t *lane, redisReply *reply)
{
    size_t                 i;
    struct hw_str          error;
    ngx_hookwell_verdict_t verdict;

    if (reply->type == REDIS_REPLY_STRING) {
        hw_durability_note_info(&lane->facts, ngx_hookwell_reply_text(reply));

    } else if (reply->type == REDIS_REPLY_ARRAY) {
        for (i = 0; i + 1 < reply->elements; i += 2) {
            hw_durability_note(&lane->facts,
                               ngx_hookwell_reply_text(reply->element[i]),
                               ngx_hookwell_reply_text(reply->element[i + 1]));
        }

    } else {
        error = ngx_hookwell_reply_error(reply);
        verdict = ngx_hookwell_error_verdict(error);

        /* A server that cannot answer just now, not one that will not. */
        if (verdict.outcome == NGX_HOOKWELL_REDIS_UNAVAILABLE) {
            lane->verdict = ngx_hookwell_error_note(lane->link, error);
        }
    }
}


static ngx_flag_t
ngx_hookwell_fitness_waits(ngx_hookwell_lane_t *lane)
{
    return lane->link->redis->replicas > 0 && lane->guarded;
}


static void
ngx_hookwell_fitness_answered(ngx_hookwell_conn_t *conn, redisReply *reply,
                              void *data)
{
    ngx_hookwell_lane_t *lane = conn->data;

    ngx_hookwell_fitness_note(lane, reply);

    if (--lane->questions > 0) {
        return;
    }

    lane->link->safe = 0;

    if (lane->verdict.action == NGX_HOOKWELL_PASS) {
        ngx_hookwell_fitness_judge(lane);
    }

    if (!ngx_hookwell_fitness_waits(lane)) {
        ngx_hookwell_batches_settle(lane);
    }
}


static void
ngx_hookwell_fitness_waited(ngx_hookwell_conn_t *conn, redisReply *reply,
                            void *data)
{
    struct hw_str         error;
    ngx_hookwell_lane_t  *lane = conn->data;
    ngx_hookwell_link_t  *link = lane->link;
    ngx_hookwell_redis_t *redis = link->redis;

    /* Running out of time is no error to WAIT: it returns a lower count. */
    link->lagging = reply->type != REDIS_REPLY_INTEGER
                    || reply->integer < (long long) redis->replicas;

    if (reply->type != REDIS_REPLY_INTEGER) {
        error = ngx_hookwell_reply_error(reply);
        ngx_hookwell_trouble(redis, NGX_HOOKWELL_NOT_REPLICATED,
                             "Redis at %s answered WAIT with: %*s", link->name,
                             error.len, error.data);

    } else if (link->lagging) {
        ngx_hookwell_trouble(redis, NGX_HOOKWELL_NOT_REPLICATED,
                             "%L replicas of Redis at %s confirmed, and "
                             "hookwell_durability asks for %ui",
                             (int64_t) reply->integer, link->name,
                             redis->replicas);
    }

    if (link->lagging) {
        ngx_hookwell_fitness_object(lane, NGX_HOOKWELL_RETRY,
                                    NGX_HOOKWELL_NOT_REPLICATED);
    }

    ngx_hookwell_batches_settle(lane);
}


static void
ngx_hookwell_fitness_info(ngx_hookwell_lane_t *lane, const char *section)
{
    struct hw_str info[] = { HW_LITERAL("INFO"), hw_cstr(section) };

    lane->questions++;
    ngx_hookwell_conn_command(&lane->conn, info, HW_COUNT(info),
                              ngx_hookwell_fitness_answered, NULL);
}


void
ngx_hookwell_fitness_ask(ngx_hookwell_lane_t *lane)
{
    u_char                count[NGX_INT64_LEN], ms[NGX_INT64_LEN];
    ngx_hookwell_redis_t *redis = lane->link->redis;

    lane->facts = (struct hw_durability){ 0 };
    lane->verdict = (ngx_hookwell_verdict_t){ 0 };
    lane->questions = 0;

    if (redis->disk) {
        lane->questions++;
        ngx_hookwell_conn_command(&lane->conn, hw_durability_query,
                                  HW_DURABILITY_QUERY_WORDS,
                                  ngx_hookwell_fitness_answered, NULL);

    } else {
        ngx_hookwell_fitness_info(lane, "memory");
        ngx_hookwell_fitness_info(lane, "replication");
    }

    /* It may have been switched on just before this worker came. */
    if (redis->disk && !lane->link->safe) {
        ngx_hookwell_fitness_info(lane, "persistence");
    }

    if (ngx_hookwell_fitness_waits(lane)) {
        /* Short enough to leave time for a failover; 0 would be for ever. */
        struct hw_str wait[] = {
            HW_LITERAL("WAIT"), ngx_hookwell_decimal(count, redis->replicas),
            ngx_hookwell_decimal(ms, redis->access.timeout / 3 + 1)
        };

        ngx_hookwell_conn_command(&lane->conn, wait, HW_COUNT(wait),
                                  ngx_hookwell_fitness_waited, NULL);
    }
}
