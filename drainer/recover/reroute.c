#include "drainer/recover/reroute.h"

#include "drainer/store/event.h"
#include "drainer/store/rules.h"

static int commit_count(struct db *db, int64_t *done, struct error *err)
{
    PGresult *count = db_commit(db, err);

    if (count != NULL) {
        *done += db_int(count, 0, 0);
    }
    return db_done(count);
}

int change_deliveries(struct servers *servers, const char *sql,
                      const char *queue, struct records run, int64_t *done,
                      struct error *err)
{
    struct db *db = servers_begin(servers, err);
    struct array ids;

    if (db == NULL) {
        return -1;
    }
    ids = records_ids(run);
    db_send(db, sql, "sta", queue, run.items->destination, &ids);
    return commit_count(db, done, err);
}

static struct selector_setting setting_of(const char *text, struct arena *arena)
{
    struct hw_pool pool = arena_pool(arena);
    struct hw_selectors list = { 0 };
    struct hw_error ignored; /* they were checked before they were recorded */

    if (text != NULL) {
        text = arena_string(arena, hw_cstr(text));
        hw_selectors_parse(&list, hw_cstr(text), &pool, &ignored);
    }
    return (struct selector_setting){ text, list.items, list.count };
}

/* As much of a queue's settings as event_read() needs. */
static struct queue queue_of(const json_t *rules, struct arena *arena)
{
    struct queue queue = {
        .key = setting_of(fact_text(rules, "key"), arena),
        .version = setting_of(fact_text(rules, "version"), arena),
        .policy.payload =
            json_object_get(json_object_get(rules, "destinations"), APPLY),
    };
    json_t *pattern;

    for (size_t i = 0; (pattern = fact_at(rules, "rank", i)) != NULL; i++) {
        strings_add(&queue.rank, arena, hw_cstr(json_string_value(pattern)));
    }
    return queue;
}

/* `contents` has a row for each of the events. */
static void send_backfill(struct db *db, const char *name,
                          const struct queue *queue, struct records events,
                          const PGresult *contents, struct arena *arena)
{
    struct array ids = records_ids(events);
    struct array keys = { 0 };
    struct array versions = { 0 };
    struct array ranks = { 0 };
    struct array payloads = { 0 };
    struct error deleted;

    for (int i = 0; i < (int) events.count; i++) {
        struct hw_entry entry = { {
            [HW_FIELD_ID] = events.items[i].id,
            [HW_FIELD_TYPE] = events.items[i].type,
            [HW_FIELD_HEADERS] = db_str(contents, i, 0),
            [HW_FIELD_BODY] = db_str(contents, i, 1),
        } };
        struct event event;

        event_read(&event, &entry, events.items[i].id, queue, arena, &deleted);
        array_add(&keys, event.key);
        array_add(&versions, event.version);
        array_add_int(&ranks, event.rank);
        array_add(&payloads,
                  db_int(contents, i, 2) ? event.payload : hw_str(NULL, 0));
    }
    db_send(db, "SELECT hookwell.backfill($1, $2, $3, $4, $5, $6)", "saaaaa",
            name, &ids, &keys, &versions, &ranks, &payloads);
}

/* Takes as many of the events as one transaction should, and says so. */
static int reroute_some(struct db *db, struct target target,
                        struct records *events, int64_t *done,
                        struct arena *arena, struct error *err)
{
    struct array ids;
    struct queue queue;
    PGresult *contents;
    json_t *rules;

    db_send(db, "SELECT hookwell.lock_queue($1, true)", "s", target.queue);
    db_send(db,
            "SELECT coalesce(max(rules), '{}') FROM hookwell.queues"
            " WHERE name = $1",
            "s", target.queue);
    if ((rules = facts_of_result(db_wait(db, err))) == NULL) {
        return -1;
    }
    queue = queue_of(rules, arena);
    json_decref(rules);

    ids = records_ids(*events);
    db_send(db, "SELECT * FROM hookwell.contents($1, $2)", "sa", target.queue,
            &ids);
    if ((contents = db_wait(db, err)) == NULL) {
        return -1;
    }
    events->count = (size_t) PQntuples(contents);
    send_backfill(db, target.queue, &queue, *events, contents, arena);
    PQclear(contents);

    ids = records_ids(*events);
    db_send(db, "SELECT hookwell.reroute($1, $2, $3)", "ssa", target.queue,
            target.destination, &ids);
    return commit_count(db, done, err);
}

int reroute(struct servers *servers, struct target target,
            struct records events, int64_t *done, struct error *err)
{
    int rc = 0;

    while (rc == 0 && events.count > 0) {
        struct db *db = servers_begin(servers, err);
        struct records some = events;
        struct arena arena = { 0 };

        rc = db ? reroute_some(db, target, &some, done, &arena, err) : -1;
        events.items += some.count;
        events.count -= some.count;
        arena_free(&arena);
    }
    return rc;
}
