#include "drainer/store/insert.h"

#include <stdlib.h>

#include "drainer/base/number.h"
#include "drainer/db/sqlstate.h"
#include "drainer/store/copy.h"

struct events {
    struct event **items;
    size_t count;
};

/* Queues the start of a transaction, and the check of the rules. */
static void begin(const struct insertion *in, bool locks)
{
    db_begin(in->db, in->policy);
    db_send(
        in->db,
        "SELECT hookwell.begin_store($1, $2, CASE WHEN $3 THEN $4::bool END)",
        "ssbb", in->queue, in->rules->text, locks,
        in->exclusive || in->rules->key.count > 0);
}

/* Queues their removal from the outbox. Returns whether they are from there. */
static bool take_outbox(const struct insertion *in, const struct event *events,
                        size_t count)
{
    struct array positions = { 0 };
    struct array ids = { 0 };

    if (events->position == 0) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        array_add_int(&positions, events[i].position);
        array_add(&ids, events[i].id);
    }
    db_send(in->db, "SELECT hookwell.take_outbox($1, $2, $3)", "saa", in->queue,
            &positions, &ids);
    return true;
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
    db_send(in->db, "SELECT * FROM hookwell.weed($1, $2)", "sa", in->queue,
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
            in->queue, &versions.keys, &versions.numbers, &versions.ranks,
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
            in->queue, &ids, &versions.keys, &versions.numbers, &versions.ranks,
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
            array_add(&keys, event->unordered ? hw_str(NULL, 0) : event->key);
            array_add_int(&dues, event->due_ms);
        }
    }
    db_send(in->db, "SELECT hookwell.route($1, $2, $3, $4, $5)", "saaaa",
            in->queue, &ids, &types, &keys, &dues);
}

static void record_jobs(struct insertion *in, struct events fresh)
{
    struct array ids = { 0 };
    struct array sequels = { 0 };
    struct array dues = { 0 };

    for (size_t i = 0; i < fresh.count; i++) {
        const struct event *event = fresh.items[i];

        if (event->is_job) {
            array_add(&ids, event->id);
            array_add(&sequels, event->sequel);
            in->queued_jobs |= event->sequel.data != NULL;
            array_add_int(&dues, event->due_ms);
        }
    }
    if (ids.count > 0) {
        db_send(in->db, "SELECT hookwell.record_jobs($1, $2, $3, $4)", "saaa",
                in->queue, &ids, &sequels, &dues);
    }
}

/* Queues all that follows from the new rows. */
static void finish(struct insertion *in, struct events fresh)
{
    if (in->rules->version.count > 0) {
        advance_latest(in, fresh);
    }
    if (in->rules->destinations > 0) {
        record_deliveries(in, fresh);
    }
    record_jobs(in, fresh);
}

/* A dry run takes no lock on the queue, and is undone after the COPY. */
static int transact(struct insertion *in, struct event *events, size_t count,
                    bool dry_run, struct error *err)
{
    int64_t began = monotonic_ms();
    struct events sorted;
    struct events fresh;

    in->blamed = false;
    in->suspect = NULL;
    begin(in, !dry_run);
    if (dry_run) {
        db_limit(in->db, "lock_timeout", 0);
    }
    /* So that the COPY fails for a bad row, rather than the commit. */
    db_send(in->db, "SET CONSTRAINTS ALL IMMEDIATE", "");
    if (weed_stored(in, events, count, err) != 0
        || (take_outbox(in, events, count)
            && db_done(db_wait(in->db, err)) != 0)) {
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
                "s", in->queue);
        return db_done(db_commit(in->db, err));
    }
    if ((in->rules->version.count > 0 && mark_stale(in, fresh, err) != 0)
        || copy_begin(in->db, in->timeout_ms, err) != 0) {
        return -1;
    }

    /* Two drainers that insert the same ids in one order cannot deadlock. */
    in->blamed = true;
    if (copy_events(in->db, in->queue,
                    in->rules->key.count > 0 ? fresh.items : sorted.items,
                    fresh.count, &in->suspect, err)
        != 0) {
        return -1;
    }
    if (dry_run) {
        db_rollback(in->db);
        in->timeout_ms = min_i64(in->timeout_ms,
                                 in->slack_ms + 2 * (monotonic_ms() - began));
        return 0;
    }
    finish(in, fresh);
    if (db_done(db_commit(in->db, err)) != 0) {
        in->blamed = !sqlstate_in(err, DB_UNREACHABLE);
        return -1;
    }
    return 0;
}

/* Whether another drainer stored one of the ids after they were weeded. */
static bool lost_race(const struct insertion *in, const struct error *err)
{
    return sqlstate_in(err, SQLSTATE_DUPLICATE_KEY)
           && strcmp(db_error_field(in->db, PG_DIAG_CONSTRAINT_NAME),
                     "events_pkey")
                  == 0;
}

int insert_events(struct insertion *in, struct event *events, size_t count,
                  struct error *err)
{
    /* A retry will likely fail or hang again, which must hold up no other. */
    if ((!in->retry || transact(in, events, count, true, err) == 0)
        && transact(in, events, count, false, err) == 0) {
        return 0;
    }
    if (in->exclusive || !lost_race(in, err)) {
        return -1;
    }
    in->exclusive = true;
    return insert_events(in, events, count, err);
}

bool insert_needs_place(const struct store_rules *rules,
                        const struct event *event)
{
    return rules->destinations > 0 && event->key.data != NULL && !event->cancels
           && !event->unordered;
}

bool insert_set_aside(struct insertion *in, const struct event *event,
                      bool dies)
{
    bool reserves = insert_needs_place(in->rules, event);

    in->queued_jobs = dies && event->sequel.data != NULL;
    if (event->position == 0 && !in->queued_jobs && !reserves) {
        return false;
    }
    begin(in, !in->retry);
    take_outbox(in, event, 1);
    if (reserves) {
        db_send(in->db, "SELECT hookwell.reserve($1, $2, $3, $4)", "sttt",
                in->queue, event->id, event->type, event->key);
    }
    if (in->queued_jobs) {
        db_send(in->db,
                "SELECT hookwell.queue_step($1, $2, $3, true, $4,"
                " timestamptz 'epoch' + $5 * interval '1 us')",
                "sttti", in->queue, event->id, event->sequel, event->headers,
                event->received_us);
    }
    return true;
}
