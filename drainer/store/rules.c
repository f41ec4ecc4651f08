#include "drainer/store/rules.h"

#include <jansson.h>
#include <stdlib.h>

extern const char store_function_sql[];

static void set_text(json_t *object, const char *name, const char *text)
{
    if (text != NULL) {
        json_object_set_new(object, name, json_string(text));
    }
}

static void set_list(json_t *object, const char *name, struct strings list)
{
    if (list.count > 0) {
        json_t *array = json_array();

        for (size_t i = 0; i < list.count; i++) {
            json_array_append_new(array, json_string(list.items[i]));
        }
        json_object_set_new(object, name, array);
    }
}

static json_t *add_destination(json_t *all, const char *name,
                               const struct policy *policy)
{
    json_t *destination = json_pack(
        "{ss}", "on_dead", policy->on_dead == ON_DEAD_HOLD ? "hold" : "skip");

    json_object_set_new(all, name, destination);
    return destination;
}

static json_t *destinations_of(const struct queue *queue)
{
    json_t *all = json_object();

    if (queue->apply != NULL) {
        set_text(add_destination(all, APPLY, &queue->policy), "function",
                 queue->apply);
    }
    for (size_t i = 0; i < queue->endpoint_count; i++) {
        const struct endpoint *endpoint = &queue->endpoints[i];
        json_t *one = add_destination(all, endpoint->name, &endpoint->policy);
        struct hw_digest digest = hw_sha256(hw_cstr(endpoint->url));
        const uint8_t *url = (const uint8_t *) digest.bytes;

        /* A URL may hold a token, so only a fingerprint is recorded. */
        json_object_set_new(
            one, "url",
            json_sprintf("%02x%02x%02x%02x", url[0], url[1], url[2], url[3]));
        set_list(one, "types", endpoint->types);
    }
    return all;
}

const char *rules_text(const struct queue *queue, struct arena *arena)
{
    json_t *rules = json_object();
    const char *kept;
    char *text;

    set_text(rules, "key", queue->key.text);
    set_text(rules, "version", queue->version.text);
    set_list(rules, "rank", queue->rank);
    if (rules_have_destinations(queue)) {
        json_object_set_new(rules, "destinations", destinations_of(queue));
    }
    text = json_dumps(rules, JSON_COMPACT | JSON_SORT_KEYS);
    kept = arena_string(arena, hw_cstr(text));
    free(text);
    json_decref(rules);
    return kept;
}

bool rules_agree(const struct queue *queue, struct hw_str recorded)
{
    struct arena arena = { 0 };
    bool same = hw_str_is(recorded, rules_text(queue, &arena));

    arena_free(&arena);
    return same;
}

int rules_check_function(struct db *db, const struct queue *queue,
                         struct error *err)
{
    PGresult *result = db_query(db, &queue->policy, err, store_function_sql,
                                "s", queue->apply);
    int rc = 0;

    if (result == NULL) {
        return error_prefix(err, "queue %s: cannot look up the function %s",
                            queue->name, queue->apply);
    }
    if (db_text(result, 0, 0) != NULL) {
        error_set(err, "queue %s: the function %s(hookwell.events) %s",
                  queue->name, queue->apply, db_text(result, 0, 0));
        rc = error_hint(err,
                        "apply needs CREATE FUNCTION %s(event hookwell.events) "
                        "RETURNS void, and the right to execute it",
                        queue->apply);
    }
    PQclear(result);
    return rc;
}

int rules_record(struct db *db, const struct config *config, struct error *err)
{
    struct array names = { 0 };
    struct array texts = { 0 };
    struct arena arena = { 0 };
    PGresult *changed;

    for (size_t i = 0; i < config->queue_count; i++) {
        if (config->queues[i].apply != NULL
            && rules_check_function(db, &config->queues[i], err) != 0) {
            return -1;
        }
    }
    for (size_t i = 0; i < config->queue_count; i++) {
        array_add(&names, hw_cstr(config->queues[i].name));
        array_add(&texts, hw_cstr(rules_text(&config->queues[i], &arena)));
    }
    arena_free(&arena);

    /* It waits for the batches that are being stored under the old rules. */
    db_begin_patiently(db, &config->default_queue.policy);
    db_send(db,
            "SELECT name, hookwell.record_rules(name, rules)"
            " FROM unnest($1::text[], $2::text[]) q (name, rules)"
            " ORDER BY name",
            "aa", &names, &texts);
    changed = db_commit(db, err);
    if (changed == NULL) {
        return error_prefix(err, "cannot record the queues' rules");
    }
    for (int i = 0; i < PQntuples(changed); i++) {
        if (db_int(changed, i, 1)) {
            log_line(LOG_INFO,
                     &(struct subject){ .queue = db_text(changed, i, 0) },
                     "recorded new rules");
        }
    }
    PQclear(changed);
    return 0;
}

enum gate *rules_gates(struct pool *pool, const struct config *config,
                       struct strings names, struct arena *arena,
                       struct error *err)
{
    enum gate *gates = arena_calloc(arena, names.count + 1, sizeof(*gates));
    struct db *db = pool_take(pool, err);
    struct array asked = { 0 };
    PGresult *result;

    if (db == NULL) {
        return NULL;
    }
    for (size_t i = 0; i < names.count; i++) {
        array_add(&asked, hw_cstr(names.items[i]));
    }
    result = db_query(db, &config->default_queue.policy, err,
                      "SELECT coalesce(rules, '{}'), paused"
                      " FROM unnest($1::text[]) WITH ORDINALITY a (name, n)"
                      " LEFT JOIN hookwell.queues USING (name) ORDER BY n",
                      "a", &asked);
    pool_give(pool, db);

    for (int i = 0; i < PQntuples(result); i++) {
        const struct queue *queue = config_queue(config, names.items[i]);

        gates[i] = db_int(result, i, 1) ? GATE_PAUSED : GATE_OPEN;
        if (!rules_agree(queue, db_str(result, i, 0))) {
            gates[i] = GATE_RULES_DIFFER;
        }
    }
    return db_done(result) == 0 ? gates : NULL;
}
