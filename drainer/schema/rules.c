#include "drainer/schema/rules.h"

#include <stdlib.h>

extern const char schema_callable_sql[];

int rules_check_function(struct db *db, const struct queue *queue,
                         struct error *err)
{
    PGresult *result = db_query(db, &queue->policy, err, schema_callable_sql,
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

json_t *rules_read(struct db *db, const struct policy *policy,
                   struct error *err)
{
    PGresult *row =
        db_query(db, policy, err, "SELECT hookwell.recorded_rules()::text", "");
    json_t *rules = row ? json_loads(db_text(row, 0, 0), 0, NULL) : NULL;

    PQclear(row);
    return rules;
}

static void log_outcome(const struct config *config, const char *before,
                        bool recorded)
{
    json_t *rules = json_loads(before, 0, NULL);
    struct arena arena = { 0 };
    struct strings names = rules_differing(config->rules, rules, &arena);

    for (size_t i = 0; i < names.count; i++) {
        log_line(recorded ? LOG_INFO : LOG_WARNING,
                 &(struct subject){ .queue = names.items[i] },
                 recorded ? "recorded new rules"
                          : "this drainer's rules have been replaced, so it "
                            "follows the recorded ones: " RULES_DIFFER_FIX);
    }
    arena_free(&arena);
    json_decref(rules);
}

int rules_record(struct db *db, const struct config *config, bool forced,
                 struct error *err)
{
    PGresult *row;
    char *text;

    if (config->path == NULL) {
        return 0;
    }
    for (size_t i = 0; i < config->queue_count; i++) {
        if (config->queues[i].apply != NULL
            && rules_check_function(db, &config->queues[i], err) != 0) {
            return -1;
        }
    }

    /* It waits for the batches that are being stored under the old rules. */
    text = json_dumps(config->rules, JSON_COMPACT);
    db_begin_patiently(db, &config->default_queue.policy);
    db_send(db, "SELECT pg_advisory_xact_lock(x'686b7700'::int, 0)", "");
    db_send(db,
            "SELECT hookwell.recorded_rules()::text,"
            " hookwell.record_rules($1, $2)",
            "sb", text, forced);
    free(text);
    if ((row = db_commit(db, err)) == NULL) {
        return error_prefix(err, "cannot record the rules");
    }
    log_outcome(config, db_text(row, 0, 0), db_int(row, 0, 1));
    return db_done(row);
}
