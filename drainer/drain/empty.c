#include "drainer/drain/empty.h"

#include "drainer/deliver/agenda.h"
#include "drainer/store/rules.h"
#include "drainer/stream/catalog.h"
#include "drainer/stream/stream.h"

static enum load worse(enum load a, enum load b)
{
    return a < b ? a : b;
}

static enum load stream_load(struct redis *redis, const char *queue,
                             struct error *err)
{
    struct stream stream = { .redis = redis, .queue = queue };
    struct error why;
    bool busy;

    if (stream_peek(&stream, &busy, &why, err) != 0) {
        return LOAD_STUCK;
    }
    if (busy && why.message[0] != '\0') {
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
    struct strings names;
    enum gate *gates;

    if (catalog_queues(redis, config, arena, &names, err) != 0
        || (gates = rules_gates(drainer->pool, config, names, arena, err))
               == NULL) {
        return LOAD_STUCK;
    }
    for (size_t i = 0; i < names.count && load != LOAD_BUSY; i++) {
        if (gates[i] == GATE_OPEN) {
            load = worse(load, stream_load(redis, names.items[i], err));
        }
    }
    return load;
}

static enum load deliver_load(struct drainer *drainer, struct arena *arena,
                              struct error *err)
{
    enum load load = LOAD_EMPTY;
    struct agenda agenda;

    if (agenda_read(drainer, KIND_ANY, arena, &agenda, err) != 0) {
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

enum load drainer_load(struct drainer *drainer, struct redis *redis,
                       struct error *err)
{
    struct arena arena = { 0 };
    enum load load = LOAD_BUSY;

    /* In the order that work moves in, so that none slips between the looks. */
    if (drainer->ticked) {
        load = store_load(drainer, redis, &arena, err);
    }
    /* A dead letter leaves the stream before its key's line is told. */
    if (load == LOAD_EMPTY && drainer->batches_in_hand > 0) {
        load = LOAD_BUSY;
    }
    if (load != LOAD_BUSY) {
        load = worse(load, deliver_load(drainer, &arena, err));
    }
    arena_free(&arena);
    return load;
}
