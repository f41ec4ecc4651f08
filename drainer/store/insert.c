#include "drainer/store/insert.h"

#include <stdlib.h>

#include "drainer/db/sqlstate.h"
#include "drainer/store/copy.h"
#include "drainer/store/rules.h"

struct events {
    struct event **items;
    size_t count;
};

void insert_enter(const struct insertion *in)
{
    db_send(in->db, "SELECT hookwell.enter($1, $2, $3, $4)", "ssbb", in->name,
            rules_text(in->queue, in->arena),
            in->exclusive || in->queue->key.count > 0, in->pausable);
    /* So that the COPY fails for a bad row, rather than the commit. */
    db_send(in->db, "SET CONSTRAINTS ALL IMMEDIATE", "");
}

/* Of equal ids, the earlier event comes first. */
static int by_id(const void *left, const void *right)
{
    const struct event *a = *(struct event *const *) left;
    const struct event *b = *(struct event *const *) right;
    int order = hw_str_compare(a->id, b->id);

    return order != 0 ? order : (a > b) - (a < b);
}

/* Finds the events that the table has already, and numbers the others. */
static int weed_stored(struct insertion *in, struct event *events, size_t count,
                       struct error *err)
{
    struct array ids = { 0 };
    PGresult *result;

    for (size_t i = 0; i < count; i++) {
        array_add(&ids, events[i].id);
    }
    db_send(in->db, "SELECT * FROM hookwell.weed($1, $2)", "sa", in->name,
            &ids);
    result = db_wait(in->db, err);
    if (result == NULL) {
        return -1;
    }
    for (size_t i = 0; i < count; i++) {
        struct hw_str known = db_str(result, (int) i, 1);

        events[i].seq = db_int(result, (int) i, 0);
        events[i].novelty = EVENT_NEW;
        if (known.data != NULL) {
            struct hw_digest own = hw_sha256(events[i].body);

            events[i].novelty =
                hw_digest_is(&own, known) ? EVENT_DUPLICATE : EVENT_CONFLICT;
        }
    }
    PQclear(result);
    return 0;
}

static struct events new_ones(struct event *events, size_t count,
                              struct arena *arena)
{
    struct events found = { arena_calloc(arena, count, sizeof(struct event *)),
                            0 };

    for (size_t i = 0; i < count; i++) {
        if (events[i].novelty == EVENT_NEW) {
            found.items[found.count++] = &events[i];
        }
    }
    return found;
}

/* Finds the repeats within a batch. Returns the rest, sorted by id. */
static struct events weed_repeats(struct event *events, size_t count,
                                  struct arena *arena)
{
    struct events sorted = new_ones(events, count, arena);
    size_t kept = 0;

    qsort(sorted.items, sorted.count, sizeof(struct event *), by_id);
    for (size_t i = 0; i < sorted.count; i++) {
        const struct event *first = kept > 0 ? sorted.items[kept - 1] : NULL;
        struct event *event = sorted.items[i];

        if (first == NULL || !hw_str_equal(event->id, first->id)) {
            sorted.items[kept++] = event;
        } else if (hw_str_equal(event->body, first->body)) {
            event->novelty = EVENT_DUPLICATE;
        } else {
            event->novelty = EVENT_CONFLICT;
        }
    }
    sorted.count = kept;
    return sorted;
}

struct versions {
    struct array keys;
    struct array numbers;
    struct array ranks;
    struct array arrivals;
};

static void add_version(struct versions *versions, const struct event *event)
{
    array_add(&versions->keys, event->key);
    array_add(&versions->numbers, event->version);
    array_add_int(&versions->ranks, event->rank);
    array_add_int(&versions->arrivals, event->received_us);
}

static int mark_stale(struct insertion *in, struct events fresh,
                      struct error *err)
{
    struct versions versions = { 0 };
    PGresult *result;
    int row = 0;

    for (size_t i = 0; i < fresh.count; i++) {
        if (fresh.items[i]->version.data != NULL) {
            add_version(&versions, fresh.items[i]);
        }
    }
    db_send(in->db, "SELECT hookwell.staleness($1, $2, $3, $4, $5)", "saaaa",
            in->name, &versions.keys, &versions.numbers, &versions.ranks,
            &versions.arrivals);
    result = db_wait(in->db, err);
    for (size_t i = 0; result != NULL && i < fresh.count; i++) {
        if (fresh.items[i]->version.data != NULL) {
            fresh.items[i]->stale = db_int(result, row++, 0);
        }
    }
    return db_done(result);
}

static void advance_latest(const struct insertion *in, struct events fresh)
{
    struct versions versions = { 0 };
    struct array ids = { 0 };

    for (size_t i = 0; i < fresh.count; i++) {
        if (fresh.items[i]->version.data != NULL && !fresh.items[i]->stale) {
            array_add(&ids, fresh.items[i]->id);
            add_version(&versions, fresh.items[i]);
        }
    }
    db_send(in->db, "SELECT hookwell.advance($1, $2, $3, $4, $5, $6)", "saaaaa",
            in->name, &ids, &versions.keys, &versions.numbers, &versions.ranks,
            &versions.arrivals);
}

static void record_deliveries(const struct insertion *in, struct events fresh)
{
    struct array ids = { 0 };
    struct array types = { 0 };
    struct array keys = { 0 };
    struct array dues = { 0 };

    for (size_t i = 0; i < fresh.count; i++) {
        const struct event *event = fresh.items[i];

        if (!event->cancels) {
            array_add(&ids, event->id);
            array_add(&types, event->type);
            array_add(&keys, event->is_catch ? hw_str(NULL, 0) : event->key);
            array_add_int(&dues, event->due_ms);
        }
    }
    db_send(in->db, "SELECT hookwell.route($1, $2, $3, $4, $5)", "saaaa",
            in->name, &ids, &types, &keys, &dues);
}

/* Lists in *chained those with a catch, which they may need at once. */
static void record_jobs(const struct insertion *in, struct events fresh,
                        struct array *chained)
{
    struct array ids = { 0 };
    struct array sequels = { 0 };
    struct array dues = { 0 };

    for (size_t i = 0; i < fresh.count; i++) {
        const struct event *event = fresh.items[i];

        if (event->is_job) {
            array_add(&ids, event->id);
            array_add(&sequels, event->sequel);
            array_add_int(&dues, event->due_ms);
        }
        if (event->sequel.data != NULL
            && hw_json_get(event->sequel, "/catch").data != NULL) {
            array_add(chained, event->id);
        }
    }
    if (ids.count > 0) {
        db_send(in->db, "SELECT hookwell.record_jobs($1, $2, $3, $4)", "saaa",
                in->name, &ids, &sequels, &dues);
    }
}

/* Whether the table has a column that no event could ever fill. */
static bool table_is_broken(const struct insertion *in, const struct error *err)
{
    struct error ignored;
    PGresult *result;
    bool broken;

    /* Without a suspect, it came from a trigger, once the rows were in. */
    if (!sqlstate_in(err, SQLSTATE_NULL_REFUSED) || in->suspect == NULL) {
        return false;
    }
    result = db_query(in->db, &in->queue->policy, &ignored,
                      "SELECT hookwell.cannot_fill($1, $2, $3)", "sss",
                      db_error_field(in->db, PG_DIAG_SCHEMA_NAME),
                      db_error_field(in->db, PG_DIAG_TABLE_NAME),
                      db_error_field(in->db, PG_DIAG_COLUMN_NAME));
    broken = result == NULL || db_int(result, 0, 0);
    PQclear(result);
    return broken;
}

int insert_events(struct insertion *in, struct event *events, size_t count,
                  struct error *err)
{
    bool versioned = in->queue->version.count > 0;
    struct array chained = { 0 };
    struct events sorted;
    struct events fresh;

    if (weed_stored(in, events, count, err) != 0) {
        return -1;
    }
    sorted = weed_repeats(events, count, in->arena);
    fresh = new_ones(events, count, in->arena);
    if (fresh.count == 0) {
        /*
         * A commit that wrote nothing waits for no standby, yet the rows it
         * found may not have reached one. A row lock is a write.
         */
        db_send(in->db,
                "SELECT FROM hookwell.queues WHERE name = $1 FOR KEY SHARE",
                "s", in->name);
        return 0;
    }
    if (versioned && mark_stale(in, fresh, err) != 0) {
        return -1;
    }

    /* Two drainers that insert the same ids in one order cannot deadlock. */
    if (copy_events(in->db, in->name,
                    in->queue->key.count > 0 ? fresh.items : sorted.items,
                    fresh.count, &in->suspect, err)
        != 0) {
        if (table_is_broken(in, err)) {
            err->blame = BLAME_TABLE;
        }
        return -1;
    }
    if (versioned) {
        advance_latest(in, fresh);
    }
    if (rules_have_destinations(in->queue)) {
        record_deliveries(in, fresh);
    }
    record_jobs(in, fresh, &chained);
    return chained.count > 0 ? insert_next_steps(in, &chained, err) : 0;
}

int insert_next_steps(struct insertion *in, struct array *ids,
                      struct error *err)
{
    struct event *events;
    PGresult *steps;
    size_t count = 0;
    int rc;

    db_send(in->db, "SELECT * FROM hookwell.next_steps($1, $2)", "sa", in->name,
            ids);
    steps = db_wait(in->db, err);
    if (steps == NULL) {
        return -1;
    }
    events = arena_calloc(in->arena, PQntuples(steps), sizeof(*events));
    for (int row = 0; row < PQntuples(steps); row++) {
        struct hw_entry entry;

        for (int field = 0; field < HW_FIELD_COUNT; field++) {
            entry.fields[field] = db_str(steps, row, field);
        }
        if (event_read(&events[count], &entry, entry.fields[HW_FIELD_ID],
                       in->queue, in->arena, err)
            == 0) {
            events[count].received_us = db_int(steps, row, HW_FIELD_COUNT);
            events[count++].is_catch = db_int(steps, row, HW_FIELD_COUNT + 1);
        }
    }
    rc = count > 0 ? insert_events(in, events, count, err) : 0;
    in->suspect = NULL; /* it is none of the caller's events */
    PQclear(steps);
    return rc;
}
