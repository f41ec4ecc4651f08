#include "drainer/recover/record.h"

#include <fnmatch.h>

#include "common/id.h"

static const char *const standings[] = {
    [STANDING_DEAD] = "dead",       [STANDING_UNROUTED] = "unrouted",
    [STANDING_ORPHAN] = "orphan",   [STANDING_WAITING] = "waiting",
    [STANDING_DONE] = "done",       [STANDING_CANCELLED] = "cancelled",
    [STANDING_MISSING] = "missing", [STANDING_UNWANTED] = "unwanted",
};

static enum standing standing_of(struct hw_str name)
{
    enum standing standing = STANDING_DEAD;

    while (standing < STANDING_UNWANTED
           && !hw_str_is(name, standings[standing])) {
        standing++;
    }
    return standing;
}

struct records records_of_rows(const PGresult *rows, struct arena *arena)
{
    enum { TO, ID, TYPE, STANDING, ATTEMPTS, ERROR, HISTORY, AT, BOOKMARK };
    int count = PQntuples(rows);
    struct record *items = arena_calloc(arena, count + 1, sizeof(*items));

    for (int i = 0; i < count; i++) {
        items[i] = (struct record){
            .standing = standing_of(db_str(rows, i, STANDING)),
            .destination = db_str(rows, i, TO),
            .id = db_str(rows, i, ID),
            .type = db_str(rows, i, TYPE),
            .error = db_str(rows, i, ERROR),
            .history = db_str(rows, i, HISTORY),
            .bookmark = db_str(rows, i, BOOKMARK),
            .attempts = db_int(rows, i, ATTEMPTS),
            .at_ms = db_int(rows, i, AT),
        };
    }
    return (struct records){ items, (size_t) count };
}

struct array records_ids(struct records records)
{
    struct array ids = { 0 };

    for (size_t i = 0; i < records.count; i++) {
        array_add(&ids, records.items[i].id);
    }
    return ids;
}

struct records records_take_run(struct records *rest)
{
    struct records run = { rest->items, 0 };

    while (run.count < rest->count
           && run.items[run.count].standing == run.items->standing
           && hw_str_equal(run.items[run.count].destination,
                           run.items->destination)) {
        run.count++;
    }
    *rest =
        (struct records){ rest->items + run.count, rest->count - run.count };
    return run;
}

void filter_add_id(struct filter *filter, const char *id)
{
    struct arena arena = { 0 };
    struct hw_pool pool = arena_pool(&arena);

    /* As the store would have named it. */
    struct hw_str safe = hw_id_safe(&pool, hw_cstr(id));

    if (filter->ids == NULL) {
        filter->ids = json_object();
    }
    json_object_setn_new(filter->ids, safe.data, safe.len, json_false());
    arena_free(&arena);
}

struct array filter_ids(const struct filter *filter)
{
    struct array ids = { 0 };

    for (void *at = json_object_iter(filter->ids); at != NULL;
         at = json_object_iter_next(filter->ids, at)) {
        array_add(&ids, hw_cstr(json_object_iter_key(at)));
    }
    return ids;
}

const char *filter_unmet(const struct filter *filter)
{
    for (void *at = json_object_iter(filter->ids); at != NULL;
         at = json_object_iter_next(filter->ids, at)) {
        if (json_is_false(json_object_iter_value(at))) {
            return json_object_iter_key(at);
        }
    }
    return NULL;
}

/* Texts from hiredis and libpq end with a NUL. */
static const char *terminated(struct hw_str text)
{
    return text.data != NULL ? text.data : "";
}

bool filter_takes_type(const struct filter *filter, struct hw_str type)
{
    for (size_t i = 0; i < filter->types.count; i++) {
        if (fnmatch(filter->types.items[i], terminated(type), 0) == 0) {
            return true;
        }
    }
    return filter->types.count == 0;
}

static bool takes(const struct filter *filter, const struct record *record)
{
    const char *destination = filter->target.destination;

    return (destination == NULL || hw_str_is(record->destination, destination))
           && (filter->ids == NULL
               || json_object_getn(filter->ids, record->id.data,
                                   record->id.len))
           && filter_takes_type(filter, record->type)
           && (filter->error == NULL
               || strcasestr(terminated(record->error), filter->error) != NULL)
           && record->at_ms >= filter->since_ms
           && (filter->until_ms == 0 || record->at_ms < filter->until_ms);
}

void filter_apply(struct filter *filter, struct records *page)
{
    size_t kept = 0;

    for (size_t i = 0; i < page->count; i++) {
        struct record record = page->items[i];

        if (!takes(filter, &record)) {
            continue;
        }
        page->items[kept++] = record;
        if (filter->ids != NULL) {
            json_object_setn_new(filter->ids, record.id.data, record.id.len,
                                 json_true());
        }
    }
    page->count = kept;
}
