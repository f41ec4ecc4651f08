#include "drainer/recover/dead.h"

#include "drainer/cli/output.h"
#include "drainer/recover/reroute.h"
#include "drainer/stream/catalog.h"
#include "drainer/stream/script.h"

extern const char recover_retry_lua[];

struct walk {
    struct graveyard *yard;
    record_visitor *visit;
    void *owner;
    struct progress progress;
    int64_t seen;
};

int dead_open(struct graveyard *yard, struct servers *servers,
              struct filter *filter, struct error *err)
{
    struct redis *redis;
    PGresult *row;

    *yard = (struct graveyard){
        .servers = servers,
        .filter = filter,
        .letters = { .queue = filter->target.queue, .suffix = DEAD_SUFFIX },
    };
    redis = servers_redis(servers, &yard->gap);
    yard->has_redis =
        redis != NULL
        && entries_measure(redis, &yard->letters, &yard->gap) == 0;
    if (!yard->has_redis) {
        error_prefix(&yard->gap, "dead letters are left out");
    }
    row = servers_query(servers, err,
                        "SELECT to_json(now()) #>> '{}', count(*)"
                        " FROM hookwell.deliveries"
                        " WHERE queue = $1 AND state = 'dead'"
                        " AND NOT reserved AND $2",
                        "sb", filter->target.queue, filter->ids == NULL);
    if (row == NULL) {
        yard->gap = *err;
        yard->size = yard->letters.length;
        error_prefix(&yard->gap, "dead deliveries are left out");
        return yard->has_redis ? 0 : -1;
    }
    if (yard->has_redis && servers_check_pair(servers, err) != 0) {
        PQclear(row);
        return -1;
    }
    yard->has_postgres = true;
    yard->until = arena_string(&servers->arena, db_str(row, 0, 0));
    yard->size = yard->letters.length + db_int(row, 0, 1);
    return db_done(row);
}

static int visit_page(void *owner, struct records page, struct error *err)
{
    struct walk *walk = owner;

    walk->seen += (int64_t) page.count;
    progress_update(&walk->progress, walk->seen);
    filter_apply(walk->yard->filter, &page);
    return page.count > 0 ? walk->visit(walk->owner, page, err) : 0;
}

static int visit_rows(struct walk *walk, const PGresult *rows,
                      struct error *err)
{
    struct arena arena = { 0 };
    int rc = visit_page(walk, records_of_rows(rows, &arena), err);

    arena_free(&arena);
    return rc;
}

static int walk_deliveries(struct walk *walk, struct error *err)
{
    struct graveyard *yard = walk->yard;
    const struct filter *filter = yard->filter;
    PGresult *rows = NULL;
    int rc = 0;

    do {
        int last = PQntuples(rows) - 1;
        struct array ids = filter_ids(filter);
        PGresult *next = servers_query(
            yard->servers, err,
            "SELECT * FROM hookwell.dead_page($1, $2, $3, $4, $5)", "sasss",
            filter->target.queue, &ids,
            rows ? db_text(rows, last, PQfnumber(rows, "destination")) : "",
            rows ? db_text(rows, last, PQfnumber(rows, "bookmark"))
                 : "-infinity",
            yard->until);

        buffer_free(&ids.text);
        PQclear(rows);
        rows = next;
        rc = rows != NULL ? visit_rows(walk, rows, err) : -1;
    } while (rc == 0 && PQntuples(rows) > 0 && filter->ids == NULL);
    PQclear(rows);
    return rc;
}

int dead_walk(struct graveyard *yard, const char *what, record_visitor *visit,
              void *owner, struct error *err)
{
    struct walk walk = {
        .yard = yard,
        .visit = visit,
        .owner = owner,
        .progress = progress_start(what, what != NULL ? yard->size : 0),
    };
    int rc = 0;

    if (yard->has_redis) {
        rc = entries_walk(yard->servers->redis, &yard->letters, visit_page,
                          &walk, err);
    }
    if (rc == 0 && yard->has_postgres) {
        rc = walk_deliveries(&walk, err);
    }
    progress_end(&walk.progress);
    return rc;
}

int dead_with_contents(struct graveyard *yard, struct records page,
                       record_visitor *visit, void *owner, struct error *err)
{
    int rc = 0;

    if (page.items->standing == STANDING_ENTRY) {
        return visit(owner, page, err);
    }
    while (rc == 0 && page.count > 0) {
        struct array ids = records_ids(page);
        PGresult *rows = servers_query(
            yard->servers, err, "SELECT * FROM hookwell.contents($1, $2)", "sa",
            yard->filter->target.queue, &ids);
        struct records some = { page.items, (size_t) PQntuples(rows) };

        for (size_t i = 0; i < some.count; i++) {
            some.items[i].headers = db_str(rows, (int) i, 0);
            some.items[i].body = db_str(rows, (int) i, 1);
        }
        rc = rows != NULL ? visit(owner, some, err) : -1;
        page.items += some.count;
        page.count -= some.count;
        buffer_free(&ids.text);
        PQclear(rows);
    }
    return rc;
}

/* Adds the answer to *done. */
static int call_and_count(struct redis *redis, struct request *request,
                          int64_t *done, struct error *err)
{
    redisReply *reply = redis_call(redis, request, err);

    *done += reply_int(reply);
    return reply_done(reply);
}

static int retry_letters(struct graveyard *yard, struct records letters,
                         int64_t *done, struct error *err)
{
    struct redis *redis = yard->servers->redis;
    const char *queue = yard->filter->target.queue;
    struct request request = { 0 };

    if (catalog_enlist(redis, queue, err) != 0) {
        return -1;
    }
    stream_script(&request, redis, queue, recover_retry_lua);
    for (size_t i = 0; i < letters.count; i++) {
        request_str(&request, letters.items[i].id);
        request_str(&request, letters.items[i].bookmark);
    }
    return call_and_count(redis, &request, done, err);
}

bool dead_can_retry(const struct record *record)
{
    return record->standing != STANDING_ORPHAN;
}

int dead_retry(struct graveyard *yard, struct records page, int64_t *done,
               struct error *err)
{
    const char *queue = yard->filter->target.queue;
    int rc = 0;

    while (rc == 0 && page.count > 0) {
        struct records run = records_take_run(&page);

        if (run.items->standing == STANDING_ENTRY) {
            rc = retry_letters(yard, run, done, err);
        } else if (run.items->standing == STANDING_UNROUTED) {
            rc = reroute(yard->servers, (struct target){ queue, NULL }, run,
                         done, err);
        } else if (dead_can_retry(run.items)) {
            rc = change_deliveries(
                yard->servers,
                "SELECT hookwell.revive($1, $2, $3, '{dead}', 'retry')", queue,
                run, done, err);
        }
    }
    return rc;
}

static int drop_letters(struct graveyard *yard, struct records letters,
                        int64_t *done, struct error *err)
{
    struct redis *redis = yard->servers->redis;
    const char *queue = yard->filter->target.queue;
    struct request request = { 0 };

    request_words(&request, "XDEL");
    request_key(&request, redis, queue, DEAD_SUFFIX);
    for (size_t i = 0; i < letters.count; i++) {
        request_str(&request, letters.items[i].bookmark);
    }
    return call_and_count(redis, &request, done, err);
}

int dead_drop(struct graveyard *yard, struct records page, int64_t *done,
              struct error *err)
{
    int rc = 0;

    while (rc == 0 && page.count > 0) {
        struct records run = records_take_run(&page);

        rc = run.items->standing == STANDING_ENTRY
                 ? drop_letters(yard, run, done, err)
                 : change_deliveries(
                     yard->servers, "SELECT hookwell.drop_dead($1, $2, $3)",
                     yard->filter->target.queue, run, done, err);
    }
    return rc;
}
