#include "drainer/deliver/agenda.h"

#include "drainer/base/number.h"
#include "drainer/store/rules.h"

enum column { QUEUE, NAME, RULES, DUE, WAIT_MS, GATED, DOWN };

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

static bool has_destinations(const struct config *config, enum kinds kinds)
{
    for (size_t i = 0; i < config->queue_count; i++) {
        const struct queue *queue = &config->queues[i];

        if (((kinds & KIND_APPLY) && queue->apply != NULL)
            || ((kinds & KIND_ENDPOINT) && queue->endpoint_count > 0)) {
            return true;
        }
    }
    return false;
}

int agenda_read(struct drainer *drainer, enum kinds kinds, struct arena *arena,
                struct agenda *agenda, struct error *err)
{
    const struct config *config = drainer->config;
    PGresult *rows;

    *agenda = (struct agenda){ 0 };
    if (!has_destinations(config, kinds)) {
        return 0;
    }
    rows = pool_query(drainer->pool, &config->default_queue.policy, err,
                      "SELECT * FROM hookwell.agenda($1, $2)", "bb",
                      (kinds & KIND_APPLY) != 0, (kinds & KIND_ENDPOINT) != 0);
    agenda->errands =
        arena_calloc(arena, PQntuples(rows), sizeof(struct errand));
    for (int i = 0; i < PQntuples(rows); i++) {
        const struct queue *queue =
            config_queue(config, db_text(rows, i, QUEUE));

        if (rules_agree(queue, db_str(rows, i, RULES))) {
            agenda->errands[agenda->count++] = (struct errand){
                .to = destination_of(queue, db_text(rows, i, NAME)),
                .due = db_int(rows, i, DUE),
                .wait_ms =
                    PQgetisnull(rows, i, WAIT_MS)
                        ? AGENDA_IDLE_MS
                        : min_i64(db_int(rows, i, WAIT_MS), AGENDA_IDLE_MS),
                .gated = db_int(rows, i, GATED),
                .down = db_int(rows, i, DOWN),
            };
        }
    }
    return db_done(rows);
}
