#include "drainer/inspect/find.h"

#include "drainer/cli/output.h"
#include "drainer/recover/entries.h"
#include "drainer/stream/catalog.h"
#include "drainer/stream/script.h"

extern const char inspect_entry_lua[], inspect_find_sql[];

struct search {
    struct redis *redis;
    struct filter *filter;
    struct extent extent;
    json_t *found;
    struct progress progress;
    int64_t seen;
};

static int add_state(const struct search *search, const struct record *entry,
                     json_t *place, struct error *err)
{
    struct request request = { 0 };
    const char *state = "queued";
    redisReply *reply;
    json_t *facts;

    stream_script(&request, search->redis, search->extent.queue,
                  inspect_entry_lua);
    request_str(&request, entry->bookmark);
    if ((reply = redis_call(search->redis, &request, err)) == NULL) {
        return -1;
    }
    facts = facts_of_reply(reply);
    if (fact_int(facts, "retry_at_ms") != 0) {
        state = "retrying";
        fact_set_time(place, "retry_at", fact_int(facts, "retry_at_ms"));
    } else if (fact_text(facts, "holder") != NULL) {
        state = "storing";
        json_object_set(place, "holder", json_object_get(facts, "holder"));
    } else if (fact_int(facts, "read")) {
        state = "acknowledged";
    }
    fact_set_text(place, "state", hw_cstr(state));
    fact_set_time(place, "received_at", entry->at_ms);
    if (fact_text(facts, "history") != NULL) {
        fact_set_int(place, "attempts", fact_int(facts, "attempts"));
        json_object_set_new(place, "history",
                            facts_parse(hw_cstr(fact_text(facts, "history"))));
    }
    json_decref(facts);
    freeReplyObject(reply);
    return 0;
}

static int visit(void *owner, struct records page, struct error *err)
{
    struct search *search = owner;

    search->seen += (int64_t) page.count;
    progress_update(&search->progress, search->seen);
    filter_apply(search->filter, &page);
    for (size_t i = 0; i < page.count; i++) {
        const struct record *entry = &page.items[i];
        json_t *place =
            json_pack("{ssss}", "queue", search->extent.queue, "state", "dead");

        json_array_append_new(search->found, place);
        fact_set_text(place, "id", entry->id);
        fact_set_text(place, "type", entry->type);
        fact_set_text(place, "entry", entry->bookmark);
        fact_set_contents(place, entry->headers, entry->body);
        if (strcmp(search->extent.suffix, DEAD_SUFFIX) == 0) {
            fact_set_time(place, "died_at", entry->at_ms);
            fact_set_int(place, "attempts", entry->attempts);
            json_object_set_new(place, "history", facts_parse(entry->history));
        } else if (add_state(search, entry, place, err) != 0) {
            return -1;
        }
    }
    return 0;
}

static int search_stream(struct search *search, const char *queue,
                         const char *suffix, struct error *err)
{
    int rc;

    search->extent = (struct extent){ .queue = queue, .suffix = suffix };
    if (entries_measure(search->redis, &search->extent, err) != 0) {
        return -1;
    }
    search->seen = 0;
    search->progress = progress_start(queue, search->extent.length);
    rc = entries_walk(search->redis, &search->extent, visit, search, err);
    progress_end(&search->progress);
    return rc;
}

int find_in_redis(struct servers *servers, struct filter *filter, json_t *found,
                  struct error *err)
{
    struct search search = { .redis = servers_redis(servers, err),
                             .filter = filter,
                             .found = found };
    struct strings names = { &filter->target.queue, 1 };

    if (search.redis == NULL
        || (filter->target.queue == NULL
            && catalog_queues(search.redis, servers->config, &servers->arena,
                              &names, err)
                   != 0)) {
        return -1;
    }
    for (size_t i = 0; i < names.count; i++) {
        if (search_stream(&search, names.items[i], "", err) != 0
            || search_stream(&search, names.items[i], DEAD_SUFFIX, err) != 0) {
            return -1;
        }
    }
    return 0;
}

static json_t *deliveries_of(struct hw_str text)
{
    json_t *all = facts_parse(text);
    json_t *one;

    for (size_t i = 0; (one = json_array_get(all, i)) != NULL; i++) {
        bool waits = strcmp(fact_text(one, "state"), "waiting") == 0;

        fact_set_time(one, waits ? "due_at" : "finished_at",
                      fact_int(one, "at_ms"));
        json_object_del(one, "at_ms");
    }
    return all;
}

int find_in_postgres(struct servers *servers, const struct filter *filter,
                     json_t *found, struct error *err)
{
    enum { QUEUE, TYPE, KEY, STALE, RECEIVED, STORED, HEADERS, BODY, SENT };
    const char *id = json_object_iter_key(json_object_iter(filter->ids));
    PGresult *rows = servers_query(servers, err, inspect_find_sql, "ss", id,
                                   filter->target.queue);

    for (int i = 0; i < PQntuples(rows); i++) {
        json_t *place = json_pack(
            "{sssssssb}", "queue", db_text(rows, i, QUEUE), "state", "stored",
            "id", id, "stale", (int) db_int(rows, i, STALE));

        fact_set_text(place, "type", db_str(rows, i, TYPE));
        fact_set_text(place, "key", db_str(rows, i, KEY));
        fact_set_time(place, "received_at", db_int(rows, i, RECEIVED));
        fact_set_time(place, "stored_at", db_int(rows, i, STORED));
        fact_set_contents(place, db_str(rows, i, HEADERS),
                          db_str(rows, i, BODY));
        json_object_set_new(place, "deliveries",
                            deliveries_of(db_str(rows, i, SENT)));
        json_array_append_new(found, place);
    }
    return db_done(rows);
}
