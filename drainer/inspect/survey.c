#include "drainer/inspect/survey.h"

#include "drainer/inspect/servers.h"
#include "drainer/stream/catalog.h"
#include "drainer/stream/script.h"

extern const char inspect_queue_lua[], inspect_drainers_lua[],
    inspect_survey_sql[];

const struct policy survey_policy = { .timeout_ms = SURVEY_TIMEOUT_MS,
                                      .claim_after_ms = SURVEY_TIMEOUT_MS };

json_t *survey_new(void)
{
    return json_pack("{s{}s{}s[]s[]s[]}", "redis", "postgres", "drainers",
                     "queues", "destinations");
}

void survey_failed(json_t *survey, const char *server, const struct error *err)
{
    fact_set_error(json_object_get(survey, server), err);
}

static void add_drainers(json_t *survey, const redisReply *reply)
{
    json_t *heard = facts_of_reply(reply);
    json_t *beat;

    fact_set_int(json_object_get(survey, "redis"), "now_ms",
                 fact_int(heard, "now_ms"));
    for (size_t i = 0; (beat = fact_at(heard, "drainers", i)) != NULL; i++) {
        int64_t silent_ms = fact_int(beat, "silent_ms");

        json_object_update_new(beat,
                               facts_parse(hw_cstr(fact_text(beat, "said"))));
        json_object_del(beat, "said");
        json_object_set_new(beat, "alive",
                            json_boolean(silent_ms < HEARTBEAT_MISSED_MS));
        if (silent_ms < HEARTBEAT_KEPT_MS) {
            json_array_append(json_object_get(survey, "drainers"), beat);
        }
    }
    json_decref(heard);
}

/* What belongs to no one queue. */
static int read_common(json_t *survey, struct redis *redis, struct error *err)
{
    enum { DRAINERS, DATABASE, SAMPLES, COUNT };
    json_t *facts = json_object_get(survey, "redis");
    struct request requests[COUNT] = { 0 };
    redisReply *replies[COUNT];
    struct hw_str sample;
    int rc = 0;

    request_script(&requests[DRAINERS], inspect_drainers_lua, 1);
    request_key(&requests[DRAINERS], redis, NULL, "drainers");
    request_words(&requests[DATABASE], "GET");
    request_key(&requests[DATABASE], redis, NULL, "database");
    request_words(&requests[SAMPLES], "HGET");
    request_key(&requests[SAMPLES], redis, NULL, "samples");
    request_words(&requests[SAMPLES], "older");
    if (redis_pipeline(redis, requests, COUNT, replies, err) != 0) {
        return -1;
    }
    add_drainers(survey, replies[DRAINERS]);
    fact_set_text(facts, "database", reply_str(replies[DATABASE]));
    sample = reply_str(replies[SAMPLES]);
    if (sample.data != NULL) {
        json_object_set_new(survey, "sample", facts_parse(sample));
    }
    for (size_t i = 0; i < COUNT; i++) {
        if (replies[i]->type == REDIS_REPLY_ERROR) {
            rc = redis_error(replies[i], err);
        }
        freeReplyObject(replies[i]);
    }
    return rc;
}

/* Adds the server that holds a queue, unless it is there. Returns its name. */
static const char *add_shard(json_t *shards, struct redis *redis,
                             const char *queue)
{
    const char *name = redis_shard(redis, queue);
    struct request request;
    redisReply *info;
    struct error err;
    json_t *shard;

    for (size_t i = 0; (shard = json_array_get(shards, i)) != NULL; i++) {
        if (hw_str_is(hw_cstr(fact_text(shard, "name")), name)) {
            return name;
        }
    }
    shard = json_object();
    fact_set_text(shard, "name", hw_cstr(name));
    json_array_append_new(shards, shard);

    /* A user without the right to INFO still learns the rest. */
    request = shard_request(queue, "INFO memory");
    info = redis_call(redis, &request, &err);
    if (info != NULL) {
        fact_set_int(shard, "used_bytes",
                     info_number(info, "used_memory")
                         - info_number(info, "mem_not_counted_for_evict"));
        fact_set_int(shard, "max_bytes", info_number(info, "maxmemory"));
        freeReplyObject(info);
    }
    return fact_text(shard, "name");
}

static int read_queues(json_t *survey, struct redis *redis,
                       struct strings names, struct arena *arena,
                       struct error *err)
{
    struct request *requests =
        arena_calloc(arena, names.count + 1, sizeof(*requests));
    redisReply **replies =
        arena_calloc(arena, names.count + 1, sizeof(redisReply *));
    json_t *shards = json_array();

    json_object_set_new(json_object_get(survey, "redis"), "shards", shards);
    if (names.count == 0) {
        add_shard(shards, redis, "");
        return 0;
    }
    for (size_t i = 0; i < names.count; i++) {
        stream_script(&requests[i], redis, names.items[i], inspect_queue_lua);
    }
    if (redis_pipeline(redis, requests, names.count, replies, err) != 0) {
        return -1;
    }
    for (size_t i = 0; i < names.count; i++) {
        json_t *queue = json_pack("{ss}", "name", names.items[i]);

        json_object_update_new(queue, facts_of_reply(replies[i]));
        if (replies[i]->type == REDIS_REPLY_ERROR) {
            redis_error(replies[i], err);
            fact_set_error(queue, err);
        }
        fact_set_text(queue, "shard",
                      hw_cstr(add_shard(shards, redis, names.items[i])));
        json_array_append_new(json_object_get(survey, "queues"), queue);
        freeReplyObject(replies[i]);
    }
    return 0;
}

void survey_redis(json_t *survey, struct redis *redis,
                  const struct config *config)
{
    struct arena arena = { 0 };
    struct strings names;
    struct error err;

    fact_set_text(json_object_get(survey, "redis"), "name",
                  hw_cstr(redis_name(redis)));
    if (read_common(survey, redis, &err) != 0
        || catalog_queues(redis, config, &arena, &names, &err) != 0
        || read_queues(survey, redis, names, &arena, &err) != 0) {
        survey_failed(survey, "redis", &err);
    }
    arena_free(&arena);
}

static void merge_queues(json_t *survey, const json_t *recorded)
{
    json_t *by_name = json_object();
    json_t *queue;

    for (size_t i = 0; (queue = fact_at(survey, "queues", i)) != NULL; i++) {
        json_object_set(by_name, fact_text(queue, "name"), queue);
        json_object_set_new(queue, "paused", json_false());
    }
    for (size_t i = 0; (queue = fact_at(recorded, "queues", i)) != NULL; i++) {
        json_t *known = json_object_get(by_name, fact_text(queue, "name"));

        if (known != NULL) {
            json_object_update(known, queue);
        } else {
            json_array_append(json_object_get(survey, "queues"), queue);
        }
    }
    json_decref(by_name);
}

void survey_postgres(json_t *survey, struct db *db, const char *identity,
                     int64_t count_max)
{
    json_t *facts = json_object_get(survey, "postgres");
    struct error err;
    json_t *recorded = facts_of_result(
        db_query(db, &survey_policy, &err, inspect_survey_sql, "i", count_max));

    fact_set_text(facts, "database", hw_cstr(identity));
    if (recorded == NULL) {
        explain_missing_schema(&err);
        survey_failed(survey, "postgres", &err);
        return;
    }
    fact_set_int(facts, "count_max", count_max);
    json_object_set(facts, "rules", json_object_get(recorded, "rules"));
    json_object_set(facts, "locks", json_object_get(recorded, "locks"));
    json_object_set(survey, "destinations",
                    json_object_get(recorded, "destinations"));
    merge_queues(survey, recorded);
    json_decref(recorded);
}
