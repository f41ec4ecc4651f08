#include "drainer/recover/reroute.h"

#include "drainer/store/event.h"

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

/* `contents` has a row for each of the events. */
static void send_backfill(struct db *db, const char *name,
                          const struct store_rules *rules,
                          struct records events, const PGresult *contents,
                          struct arena *arena)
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

        event_read(&event, &entry, events.items[i].id, rules, arena, &deleted);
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
    struct store_rules rules;
    PGresult *contents;
    PGresult *recorded;

    db_send(db, "SELECT hookwell.lock_queue($1, true)", "s", target.queue);
    db_send(db, "SELECT hookwell.store_rules($1)", "s", target.queue);
    if ((recorded = db_wait(db, err)) == NULL) {
        return -1;
    }
    rules = store_rules_parse(db_str(recorded, 0, 0), arena);
    PQclear(recorded);

    ids = records_ids(*events);
    db_send(db, "SELECT * FROM hookwell.contents($1, $2)", "sa", target.queue,
            &ids);
    if ((contents = db_wait(db, err)) == NULL) {
        return -1;
    }
    events->count = (size_t) PQntuples(contents);
    send_backfill(db, target.queue, &rules, *events, contents, arena);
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
