#include "drainer/deliver/agenda.h"

#include "drainer/base/number.h"
#include "drainer/config/rules.h"

enum column { QUEUE, NAME, RULES, DUE, WAIT_MS, ALONE_MS, GATED, DOWN };

static struct destination destination_of(const struct queue *queue,
                                         const char *name)
{
    for (size_t i = 0; i < queue->endpoint_count; i++) {
        const struct endpoint *endpoint = &queue->endpoints[i];

        if (strcmp(endpoint->name, name) == 0) {
            return (struct destination){ queue, endpoint->name,
                                         &endpoint->policy, endpoint };
        }
    }
    return (struct destination){ queue, APPLY, &queue->policy, NULL };
}

static bool has_destinations(const struct config *config, bool of_apply)
{
    for (size_t i = 0; i < config->queue_count; i++) {
        const struct queue *queue = &config->queues[i];

        if (of_apply ? queue->apply != NULL : queue->endpoint_count > 0) {
            return true;
        }
    }
    return false;
}

static bool is_described(const struct config *config, const PGresult *rows,
                         int row)
{
    json_t *recorded = json_loads(PQgetvalue(rows, row, RULES), 0, NULL);
    bool same = json_equal(
        recorded, rules_of_part(config->rules, db_text(rows, row, QUEUE),
                                "destinations", db_text(rows, row, NAME)));

    json_decref(recorded);
    return same;
}

static int64_t wait_of(const PGresult *rows, int row, enum column column)
{
    return PQgetisnull(rows, row, column)
               ? AGENDA_IDLE_MS
               : min_i64(db_int(rows, row, column), AGENDA_IDLE_MS);
}

int agenda_read(struct drainer *drainer, bool of_apply, struct arena *arena,
                struct agenda *agenda, struct error *err)
{
    const struct config *config = drainer->config;
    PGresult *rows;

    *agenda = (struct agenda){ 0 };
    if (!has_destinations(config, of_apply)) {
        return 0;
    }
    rows = pool_query(drainer->pool, &config->default_queue.policy, err,
                      "SELECT * FROM hookwell.agenda($1)", "b", of_apply);
    agenda->errands =
        arena_calloc(arena, PQntuples(rows), sizeof(struct errand));
    for (int i = 0; i < PQntuples(rows); i++) {
        if (is_described(config, rows, i)) {
            agenda->errands[agenda->count++] = (struct errand){
                .to = destination_of(
                    config_queue(config, db_text(rows, i, QUEUE)),
                    db_text(rows, i, NAME)),
                .due = db_int(rows, i, DUE),
                .wait_ms = wait_of(rows, i, WAIT_MS),
                .alone_ms = wait_of(rows, i, ALONE_MS),
                .gated = db_int(rows, i, GATED),
                .down = db_int(rows, i, DOWN),
            };
        }
    }
    return db_done(rows);
}
