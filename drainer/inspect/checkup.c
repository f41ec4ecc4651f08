#include "drainer/inspect/checkup.h"

#include <stdio.h>

#include "common/redis_url.h"
#include "drainer/inspect/advice.h"
#include "drainer/inspect/diagnose.h"
#include "drainer/inspect/survey.h"
#include "drainer/schema/rules.h"
#include "drainer/schema/schema.h"
#include "drainer/stream/catalog.h"

/* Names to hash, so as to land on every shard of a Cluster. */
enum { SHARD_PROBES = 2000 };

extern const char inspect_rights_lua[], inspect_checkup_sql[];

static void report(struct findings *out, enum level level, const char *code,
                   const char *what, const struct error *err, const char *fix)
{
    finding(out, level, code, "%s", what);
    finding_error(out, err->message);
    finding_fix(out, "%s", err->hint[0] != '\0' ? err->hint : fix);
}

static void check_function(struct servers *servers, const struct queue *queue,
                           struct findings *out)
{
    struct error err;

    if (rules_check_function(servers->db, queue, &err) == 0) {
        finding(out, LEVEL_OK, "function", "%s can be called", queue->apply);
    } else {
        report(out, LEVEL_PROBLEM, "function", "its function cannot be called",
               &err, "check apply");
    }
}

static void check_rules(const struct config *config, const json_t *recorded,
                        struct findings *out)
{
    struct strings changed = { 0 };
    const char *name;
    json_t *rules;

    if (config->path != NULL) {
        changed = rules_differing(config->rules, recorded, &out->arena);
    }
    for (size_t i = 0; i < changed.count; i++) {
        out->subject = changed.items[i];
        finding(out, LEVEL_NOTE, "rules",
                "this file's rules differ from the recorded ones, as hookwell "
                "rules shows");
    }
    json_object_foreach (json_object_get(recorded, "queues"), name, rules) {
        if (json_object_get(rules, "destinations") != NULL
            && config_queue(config, name)->name == NULL) {
            out->subject = arena_string(&out->arena, hw_cstr(name));
            finding(out, LEVEL_WARNING, "rules",
                    "has destinations that these settings lack, so a drainer "
                    "with them would store its events but not deliver them");
            finding_fix(out, "pass the drainers' file with -c");
        }
    }
}

static int check_schema(struct servers *servers, struct findings *out,
                        struct error *err)
{
    const struct config *config = servers->config;
    struct schema_state state;
    json_t *recorded;

    if (schema_read(servers->db, &servers->policy, &state, err) != 0) {
        return -1;
    }
    if (!schema_is_current(state)) {
        finding(out, LEVEL_NOTE, "schema",
                "has an older schema; the first drainer upgrades it, if its "
                "role may");
        return 0;
    }
    if ((recorded = rules_read(servers->db, &servers->policy, err)) == NULL) {
        return -1;
    }
    check_rules(config, recorded, out);
    json_decref(recorded);
    for (size_t i = 0; i < config->queue_count; i++) {
        out->subject = config->queues[i].name;
        if (config->queues[i].apply != NULL) {
            check_function(servers, &config->queues[i], out);
        }
    }
    return 0;
}

void checkup_postgres(struct servers *servers, struct findings *out)
{
    int64_t before_ms;
    json_t *facts = NULL;
    struct error err;

    out->subject = "Postgres";
    if (servers_db(servers, &err) != NULL) {
        before_ms = wall_ms();
        facts = facts_of_result(
            servers_query(servers, &err, inspect_checkup_sql, ""));
    }
    if (facts != NULL) {
        advise_on_clock(out, before_ms, fact_int(facts, "now_ms"), wall_ms());
    }
    if (facts == NULL
        || (advise_on_postgres(out, facts)
            && check_schema(servers, out, &err) != 0)) {
        report(out, LEVEL_PROBLEM, "postgres", "cannot be used", &err,
               "check DATABASE_URL and the server");
    }
    json_decref(facts);
}

struct shard {
    struct redis *redis;
    const char *probe; /* a queue's name that would live there */
    struct strings followed;
    struct findings *out;
};

/* NULL where the user may not ask, which is no fault. */
static redisReply *ask(const struct shard *shard, const char *words)
{
    struct request request = shard_request(shard->probe, words);
    struct error ignored;

    return redis_call(shard->redis, &request, &ignored);
}

static void check_keeping(const struct shard *shard)
{
    struct request request = shard_request(shard->probe, "CONFIG GET");
    struct hw_durability facts = { 0 };
    redisReply *info = ask(shard, "INFO");
    struct error ignored;
    redisReply *pairs;

    for (size_t i = request.count; i < HW_DURABILITY_QUERY_WORDS; i++) {
        request_str(&request, hw_durability_query[i]);
    }
    pairs = redis_call(shard->redis, &request, &ignored);
    for (size_t i = 0; reply_at(pairs, i + 1) != NULL; i += 2) {
        hw_durability_note(&facts, reply_str(reply_at(pairs, i)),
                           reply_str(reply_at(pairs, i + 1)));
    }
    if (info != NULL) {
        hw_durability_note_info(&facts, reply_str(info));
        advise_on_memory(shard->out, info_number(info, "maxmemory"));
    }
    advise_on_durability(shard->out, &facts);
    freeReplyObject(pairs);
    freeReplyObject(info);
}

static void check_clock(const struct shard *shard)
{
    int64_t before_ms = wall_ms();
    redisReply *time = ask(shard, "TIME");

    if (time != NULL) {
        advise_on_clock(shard->out, before_ms,
                        reply_int(reply_at(time, 0)) * 1000
                            + reply_int(reply_at(time, 1)) / 1000,
                        wall_ms());
    }
    freeReplyObject(time);
}

static void check_rights(const struct shard *shard)
{
    struct request request = { 0 };
    struct error err;
    redisReply *denied;

    request_script(&request, inspect_rights_lua, 1);
    request_key(&request, shard->redis, shard->probe, "");
    denied = redis_call(shard->redis, &request, &err);
    if (denied == NULL) {
        report(shard->out, LEVEL_PROBLEM, "rights", "does not run our scripts",
               &err, "use Redis 7.0 or later, and allow +eval +evalsha");
    } else if (denied->len > 0) {
        finding(shard->out, LEVEL_PROBLEM, "rights",
                "this user lacks commands that a drainer needs");
        finding_fix(shard->out, "ACL SETUSER NAME %s", denied->str);
    }
    freeReplyObject(denied);
}

/* The key is PREFIX:{NAME}. */
static void check_stream(const struct shard *shard, struct hw_str key)
{
    struct hw_str name = hw_redis_key_queue(key);

    for (size_t i = 0; i < shard->followed.count; i++) {
        if (hw_str_is(name, shard->followed.items[i])) {
            return;
        }
    }
    finding(shard->out, LEVEL_PROBLEM, "unfollowed",
            "no drainer follows the stream %s", key.data);
    if (hw_queue_name_valid(name)) {
        finding_fix(shard->out, "SADD %.*squeues %.*s",
                    (int) (name.data - 1 - key.data), key.data, (int) name.len,
                    name.data);
    } else {
        finding_fix(shard->out, "a queue's name is 1 to 64 letters, digits, _, "
                                ". and -");
    }
}

static void check_streams(const struct shard *shard)
{
    char cursor[32] = "0";
    struct error err;

    do {
        struct request request = shard_request(shard->probe, "SCAN");
        const redisReply *key;
        redisReply *reply;

        request_words(&request, cursor);
        request_words(&request, "TYPE stream COUNT 5000 MATCH");
        request_key(&request, shard->redis, "*", "");
        if ((reply = redis_call(shard->redis, &request, &err)) == NULL) {
            finding(shard->out, LEVEL_NOTE, "unfollowed",
                    "cannot be searched for streams that no drainer follows");
            finding_error(shard->out, err.message);
            return;
        }
        for (size_t i = 0; (key = reply_at(reply->element[1], i)); i++) {
            check_stream(shard, reply_str(key));
        }
        snprintf(cursor, sizeof(cursor), "%s", reply->element[0]->str);
        freeReplyObject(reply);
    } while (strcmp(cursor, "0") != 0);
}

static void check_shards(struct shard *shard)
{
    int probes = redis_is_one_shard(shard->redis) ? 1 : SHARD_PROBES;
    struct findings *out = shard->out;
    json_t *seen = json_object();

    for (int i = 0; i < probes; i++) {
        const char *name;

        shard->probe = arena_printf(&out->arena, "%d", i);
        name = redis_shard(shard->redis, shard->probe);
        if (json_object_get(seen, name) != NULL) {
            continue;
        }
        json_object_set_new(seen, name, json_true());
        if (probes > 1) {
            out->subject = arena_printf(&out->arena, "Redis %s", name);
        }
        check_keeping(shard);
        check_clock(shard);
        check_rights(shard);
        check_streams(shard);
    }
    json_decref(seen);
}

void checkup_redis(struct servers *servers, struct findings *out)
{
    struct error err;
    struct shard shard = { .redis = servers_redis(servers, &err), .out = out };

    out->subject = "Redis";
    if (shard.redis == NULL
        || catalog_queues(shard.redis, servers->config, &servers->arena,
                          &shard.followed, &err)
               != 0) {
        report(out, LEVEL_PROBLEM, "redis", "cannot be used", &err,
               "check REDIS_URL and the server");
        return;
    }
    diagnose_binding(out, catalog_database(shard.redis, &servers->arena),
                     servers->identity[0] != '\0' ? servers->identity : NULL);
    check_shards(&shard);
}
