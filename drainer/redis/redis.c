/* Sending requests to the right servers, and again where a server says so. */

#include "drainer/redis/redis.h"

#include <poll.h>
#include <stdlib.h>

#include "common/slots.h"
#include "drainer/base/clock.h"
#include "drainer/redis/topology.h"

/* A slot that stays on the move must not keep the caller from other queues. */
enum { ROUNDS_MAX = 12, ROUNDS_WITHOUT_PAUSE = 3, ROUND_PAUSE_MS = 20 };

struct redis {
    struct hw_redis_url url;
    struct topology topology;
    int64_t timeout_ms;
    struct arena arena;
};

/* One request on its way. */
struct trip {
    const struct request *request;
    redisReply *reply;
    struct node *node;
    bool asking; /* ASK named the node */
    bool done;
};

struct pipeline {
    struct topology *topology;
    struct trip *trips;
    struct trip *end;
    int64_t deadline_ms; /* for replies, plus the time they may block */
};

struct redis *redis_new(const char *url, int64_t timeout_ms, struct error *err)
{
    struct redis *redis = xcalloc(1, sizeof(*redis));
    struct hw_pool pool = arena_pool(&redis->arena);
    const char *problem = hw_redis_url_parse(hw_cstr(url), &pool, &redis->url);

    redis->timeout_ms = timeout_ms;
    if (problem != NULL) {
        error_set(err, "bad Redis URL: %s", problem);
    } else if (topology_init(&redis->topology, &redis->url, err) == 0) {
        return redis;
    }
    redis_free(redis);
    return NULL;
}

void redis_free(struct redis *redis)
{
    if (redis != NULL) {
        topology_free(&redis->topology);
        arena_free(&redis->arena);
        free(redis);
    }
}

bool redis_is_one_shard(const struct redis *redis)
{
    return redis->url.mode != HW_REDIS_CLUSTER;
}

const char *redis_name(const struct redis *redis)
{
    return redis->url.name;
}

const char *redis_shard(struct redis *redis, const char *queue)
{
    struct error ignored;
    const struct node *node =
        topology_owner(&redis->topology, hw_slot(hw_cstr(queue)),
                       monotonic_ms() + redis->timeout_ms, &ignored);

    return node == NULL ? redis_name(redis) : node->name;
}

uint64_t redis_epoch(const struct redis *redis)
{
    return redis->topology.epoch;
}

void request_key(struct request *request, const struct redis *redis,
                 const char *queue, const char *suffix)
{
    char text[HW_REDIS_KEY_MAX];
    struct hw_str key = hw_redis_key(&redis->url, hw_cstr(queue),
                                     suffix == NULL ? "" : suffix, text);

    if (request->slot == 0) {
        request->slot = (int) hw_slot(key) + 1;
    }
    request_str(request, key);
}

static int node_failed(struct pipeline *pipeline, struct node *node,
                       struct error *err)
{
    topology_distrust(pipeline->topology, node);
    error_prefix(err, "Redis at %s", node->name);
    return -1;
}

/* Finds and connects the nodes of all requests, before any is sent. */
static int route(struct pipeline *pipeline, struct error *err)
{
    struct topology *topology = pipeline->topology;
    const struct node *connected = NULL;

    for (struct trip *trip = pipeline->trips; trip < pipeline->end; trip++) {
        int slot = trip->request->slot;

        if (!trip->done && !trip->asking) {
            trip->node = topology_owner(topology, slot == 0 ? 0 : slot - 1,
                                        pipeline->deadline_ms, err);
            if (trip->node == NULL) {
                return -1;
            }
        }
    }
    for (struct trip *trip = pipeline->trips; trip < pipeline->end; trip++) {
        if (trip->done || trip->node == connected) {
            continue;
        }
        if (topology_connect(topology, trip->node, pipeline->deadline_ms, err)
            != 0) {
            return node_failed(pipeline, trip->node, err);
        }
        connected = trip->node;
    }
    for (struct trip *trip = pipeline->trips; trip < pipeline->end; trip++) {
        uint64_t epoch = trip->request->epoch;

        if (!trip->done && epoch != 0 && epoch != topology->epoch) {
            return error_set(err, "the connection to Redis was replaced");
        }
    }
    return 0;
}

static int send_all(struct pipeline *pipeline, struct error *err)
{
    struct request asking = { 0 };

    for (struct trip *trip = pipeline->trips; trip < pipeline->end; trip++) {
        if (trip->done) {
            continue;
        }
        if (trip->asking) {
            request_words(&asking, "ASKING");
            link_queue(trip->node->link, &asking);
            request_free(&asking);
        }
        link_queue(trip->node->link, trip->request);
    }
    for (struct trip *trip = pipeline->trips; trip < pipeline->end; trip++) {
        if (!trip->done
            && link_flush(trip->node->link, pipeline->deadline_ms, err) != 0) {
            return node_failed(pipeline, trip->node, err);
        }
    }
    return 0;
}

static void discard_reply(struct trip *trip)
{
    if (trip->reply != NULL) {
        freeReplyObject(trip->reply);
        trip->reply = NULL;
    }
}

/* Waits in slices, so that a frozen primary is left once it is replaced. */
static bool receive(struct pipeline *pipeline, struct trip *trip,
                    struct error *err)
{
    discard_reply(trip);
    while (trip->node->link != NULL) {
        int64_t until_ms = monotonic_ms() + TOPOLOGY_CHECK_MS;
        bool last = until_ms >= pipeline->deadline_ms;

        if (link_receive(trip->node->link, trip->request->reply_bytes_max,
                         last ? pipeline->deadline_ms : until_ms, &trip->reply,
                         err)
            != 0) {
            return false;
        }
        if (trip->reply != NULL) {
            return true;
        }
        if (last) {
            error_set(err, "no reply in time");
            return false;
        }
        topology_check(pipeline->topology);
    }
    error_set(err, "another server has taken its place");
    return false;
}

static int receive_all(struct pipeline *pipeline, struct error *err)
{
    for (struct trip *trip = pipeline->trips; trip < pipeline->end; trip++) {
        if (trip->done) {
            continue;
        }
        /* The reply to ASKING comes first. */
        if ((trip->asking && !receive(pipeline, trip, err))
            || !receive(pipeline, trip, err)) {
            return node_failed(pipeline, trip->node, err);
        }
    }
    return 0;
}

/* Acts on an error reply. Returns whether to send the request again. */
static bool heed(struct topology *topology, struct trip *trip)
{
    struct hw_str error = hw_str(trip->reply->str, trip->reply->len);
    struct hw_redirect redirect;

    if (hw_str_skip(&error, "NOSCRIPT ") && trip->request->script != NULL) {
        if (trip->node->link != NULL) {
            link_forget_scripts(trip->node->link);
        }
        return true;
    }
    trip->asking = false;
    if (topology->url->mode == HW_REDIS_CLUSTER
        && hw_redirect_parse(error, &trip->node->address, &redirect)) {
        trip->node = topology_redirect(topology, &redirect);
        trip->asking = redirect.ask;
        return true;
    }
    /* A demoted server keeps its connections: look for the primary afresh. */
    if (hw_str_skip(&error, "READONLY ") || hw_str_skip(&error, "UNBLOCKED ")
        || hw_str_skip(&error, "MASTERDOWN ")) {
        topology_distrust(topology, trip->node);
        return false;
    }
    return hw_str_skip(&error, "TRYAGAIN ");
}

/* Returns whether every request has its final reply. */
static bool settle(struct pipeline *pipeline)
{
    bool finished = true;

    for (struct trip *trip = pipeline->trips; trip < pipeline->end; trip++) {
        if (!trip->done) {
            trip->done = trip->reply->type != REDIS_REPLY_ERROR
                         || !heed(pipeline->topology, trip);
            finished = finished && trip->done;
        }
    }
    return finished;
}

/* Replies match requests by order alone, so unread ones spoil a connection. */
static void abandon(struct pipeline *pipeline)
{
    for (struct trip *trip = pipeline->trips; trip < pipeline->end; trip++) {
        if (!trip->done && trip->node->link != NULL) {
            topology_distrust(pipeline->topology, trip->node);
        }
    }
}

static int run(struct pipeline *pipeline, int64_t block_ms, struct error *err)
{
    for (int round = 1;; round++) {
        topology_check(pipeline->topology);
        if (route(pipeline, err) != 0) {
            return -1;
        }
        pipeline->deadline_ms += block_ms;
        if (send_all(pipeline, err) != 0 || receive_all(pipeline, err) != 0) {
            abandon(pipeline);
            return -1;
        }
        if (settle(pipeline) || round == ROUNDS_MAX) {
            return 0;
        }
        if (round >= ROUNDS_WITHOUT_PAUSE) {
            poll(NULL, 0, ROUND_PAUSE_MS);
        }
    }
}

int redis_pipeline(struct redis *redis, struct request *requests, size_t count,
                   redisReply **replies, struct error *err)
{
    struct trip *trips = xcalloc(count, sizeof(*trips));
    struct pipeline pipeline = { &redis->topology, trips, trips + count,
                                 monotonic_ms() + redis->timeout_ms };
    int64_t block_ms = 0;
    int rc;

    for (size_t i = 0; i < count; i++) {
        trips[i].request = &requests[i];
        block_ms += requests[i].block_ms > 0 ? requests[i].block_ms : 0;
    }
    rc = run(&pipeline, block_ms, err);
    for (size_t i = 0; i < count; i++) {
        if (rc != 0) {
            discard_reply(&trips[i]);
        }
        replies[i] = trips[i].reply;
        request_free(&requests[i]);
    }
    free(trips);
    return rc;
}

redisReply *redis_call(struct redis *redis, struct request *request,
                       struct error *err)
{
    redisReply *reply = NULL;

    redis_pipeline(redis, request, 1, &reply, err);
    return reply_unless_error(reply, err);
}

struct request shard_request(const char *queue, const char *words)
{
    struct request request = { .slot = (int) hw_slot(hw_cstr(queue)) + 1 };

    request_words(&request, words);
    return request;
}

int64_t info_number(const redisReply *info, const char *name)
{
    struct hw_str rest = reply_str(info);
    struct hw_str line;
    int64_t number = 0;

    while (hw_str_split(&rest, '\n', &line)) {
        if (hw_str_skip(&line, name) && hw_str_skip(&line, ":")) {
            hw_integer_parse(hw_str_trim(line), &number);
        }
    }
    return number;
}

int redis_await_replicas(struct redis *redis, const char *queue,
                         struct error *err)
{
    uint64_t epoch = redis_epoch(redis);
    struct request request = shard_request(queue, "INFO replication");
    redisReply *reply = redis_call(redis, &request, err);
    int64_t missing = info_number(reply, "connected_slaves");

    if (missing == 0) {
        return reply_done(reply);
    }
    freeReplyObject(reply);
    request = shard_request(queue, "WAIT");
    request.epoch = epoch; /* it covers only what this connection wrote */
    request_int(&request, missing);
    request_words(&request, "1000");
    if ((reply = redis_call(redis, &request, err)) == NULL) {
        return -1;
    }
    missing -= reply_int(reply);
    freeReplyObject(reply);
    return missing > 0 ? error_set(err, "a replica did not confirm a write")
                       : 0;
}
