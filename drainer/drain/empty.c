#include "drainer/drain/empty.h"

#include "drainer/deliver/agenda.h"
#include "drainer/store/places.h"
#include "drainer/stream/catalog.h"
#include "drainer/stream/stream.h"

static enum load worse(enum load a, enum load b)
{
    return a < b ? a : b;
}

static enum load stream_load(struct redis *redis, const char *queue,
                             bool has_jobs, struct error *err)
{
    struct stream stream = { .redis = redis, .queue = queue };
    bool busy;
    bool down;

    if (stream_peek(&stream, &busy, &down, err) != 0) {
        return LOAD_STUCK;
    }
    busy = busy || has_jobs;
    if (busy && down) {
        error_set(err, "queue %s: the store is down", queue);
        error_hint(err, "hookwell status shows why");
        return LOAD_STUCK;
    }
    return busy ? LOAD_BUSY : LOAD_EMPTY;
}

static enum load store_load(struct drainer *drainer, struct redis *redis,
                            struct arena *arena, struct error *err)
{
    const struct config *config = drainer->config;
    enum load load = LOAD_EMPTY;
    struct array asked = { 0 };
    struct strings names;
    PGresult *open;

    if (catalog_queues(redis, config, arena, &names, err) != 0) {
        return LOAD_STUCK;
    }
    for (size_t i = 0; i < names.count; i++) {
        array_add(&asked, hw_cstr(names.items[i]));
    }
    open = pool_query(drainer->pool, &config->default_queue.policy, err,
                      "SELECT unnest($1::text[]) EXCEPT"
                      " SELECT name FROM hookwell.queues WHERE paused",
                      "a", &asked);
    for (int i = 0; i < PQntuples(open) && load != LOAD_BUSY; i++) {
        load = worse(load, stream_load(redis, db_text(open, i, 0), false, err));
    }
    return db_done(open) == 0 ? load : LOAD_STUCK;
}

static enum load outbox_load(struct drainer *drainer, struct redis *redis,
                             struct error *err)
{
    PGresult *queues =
        pool_query(drainer->pool, &drainer->config->default_queue.policy, err,
                   "SELECT hookwell.outbox_queues()", "");
    enum load load = queues != NULL ? LOAD_EMPTY : LOAD_STUCK;

    for (int i = 0; i < PQntuples(queues); i++) {
        load =
            worse(load, stream_load(redis, db_text(queues, i, 0), true, err));
    }
    PQclear(queues);
    return load;
}

static enum load deliver_load(struct drainer *drainer, bool of_apply,
                              struct arena *arena, struct error *err)
{
    enum load load = LOAD_EMPTY;
    struct agenda agenda;

    if (agenda_read(drainer, of_apply, arena, &agenda, err) != 0) {
        return LOAD_STUCK;
    }
    for (size_t i = 0; i < agenda.count; i++) {
        const struct errand *errand = &agenda.errands[i];

        if (errand->due && errand->down) {
            error_set(err, "%s/%s is down", errand->to.queue->name,
                      errand->to.name);
            error_hint(err, "hookwell status shows why");
            load = worse(load, LOAD_STUCK);
        } else if (errand->due) {
            load = LOAD_BUSY;
        }
    }
    return load;
}

/* Looks in the order that work moves in, so that little slips between. */
static enum load look(struct drainer *drainer, struct redis *redis,
                      struct arena *arena, struct error *err)
{
    enum load load = store_load(drainer, redis, arena, err);

    if (load == LOAD_BUSY || drainer->retries_in_hand > 0) {
        return LOAD_BUSY;
    }
    if (places_sync(drainer, redis, err) != 0) {
        return LOAD_STUCK;
    }
    load = worse(load, outbox_load(drainer, redis, err));
    load = worse(load, deliver_load(drainer, true, arena, err));
    load = worse(load, deliver_load(drainer, false, arena, err));
    return worse(load, outbox_load(drainer, redis, err));
}

enum load drainer_load(struct drainer *drainer, struct redis *redis,
                       struct error *err)
{
    struct arena arena = { 0 };
    enum load load = LOAD_BUSY;
    uint64_t stored = 0;
    uint64_t moved = 0;

    /* Work that went back a stage meanwhile, as a chain does, rang a bell. */
    bell_wait(&drainer->apply_work, &stored, 0);
    bell_wait(&drainer->retry_work, &moved, 0);
    if (drainer->ticked) {
        load = look(drainer, redis, &arena, err);
    }
    arena_free(&arena);
    return bell_wait(&drainer->apply_work, &stored, 0)
                   || (load == LOAD_EMPTY
                       && bell_wait(&drainer->retry_work, &moved, 0))
               ? LOAD_BUSY
               : load;
}
