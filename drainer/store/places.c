#include "drainer/store/places.h"

#include <stdio.h>

#include "drainer/base/number.h"
#include "drainer/store/event.h"
#include "drainer/stream/catalog.h"
#include "drainer/stream/stream.h"

enum { REST_MS_MIN = 1000, REST_PER_WORK = 5 };
enum column { QUEUE, ID, STATE, IS_NEW };

extern const char stream_locate_lua[], stream_index_lua[];

struct sync {
    struct drainer *drainer;
    struct stream stream;
    char queue[HW_QUEUE_NAME_MAX + 3];
    struct buffer after; /* the last id that was looked at */
    const PGresult *places;
    bool indexed; /* for the page that starts after that id */
    bool in_letters;
};

static bool is_sought(const struct sync *sync, struct hw_str id)
{
    for (int i = 0; i < PQntuples(sync->places); i++) {
        if (hw_str_equal(id, db_str(sync->places, i, ID))) {
            return true;
        }
    }
    return false;
}

static int index_page(void *owner, const struct page *page, struct arena *arena,
                      struct error *err)
{
    const struct sync *sync = owner;
    struct request request = stream_request(&sync->stream, stream_index_lua);

    request_int(&request, sync->in_letters);
    for (size_t i = 0; i < page->count; i++) {
        const struct entry *entry = &page->entries[i];
        struct event event;

        event_read(&event, &entry->content, entry->id,
                   &(struct store_rules){ 0 }, arena, err);
        request_str(&request, event.id);
        request_str(&request, entry->id);
        request_int(&request,
                    entry->first_id.data != NULL || is_sought(sync, event.id));
    }
    return reply_done(redis_call(sync->stream.redis, &request, err));
}

/*
 * Finds the entries that Redis has no note of, as after a crash or an upgrade.
 * Dead letters come first, since a retry moves them to the stream.
 */
static int index_queue(struct sync *sync, struct error *err)
{
    struct extent extent = { sync->queue, DEAD_SUFFIX, .last = "+" };

    sync->in_letters = true;
    if (pages_walk(sync->stream.redis, &extent, index_page, sync, err) != 0) {
        return -1;
    }
    sync->in_letters = false;
    extent.suffix = "";
    return pages_walk(sync->stream.redis, &extent, index_page, sync, err);
}

/* Compares places with what Redis says of their entries. */
static int compare(struct sync *sync, const PGresult *places,
                   const redisReply *entries, struct error *err)
{
    struct drainer *drainer = sync->drainer;
    struct request forget = { 0 };
    struct array ids = { 0 };
    struct array states = { 0 };
    bool must_index = false;
    int rc = 0;

    request_words(&forget, "HDEL");
    request_key(&forget, sync->stream.redis, sync->queue, ":places");
    for (int i = 0; i < (int) entries->elements; i++) {
        struct hw_str state = reply_str(entries->element[i]);
        struct hw_str id = db_str(places, i, ID);

        if (hw_str_is(state, "elsewhere")
            || (hw_str_is(state, "unknown") && db_int(places, i, IS_NEW))) {
            state = db_str(places, i, STATE);
        } else if (hw_str_is(state, "unknown") && !sync->indexed) {
            must_index = i == 0; /* so that the same page is read again */
            break;
        } else if (hw_str_is(state, "unknown")) {
            state = hw_cstr("gone");
        }
        if (hw_str_is(state, "gone")) {
            request_str(&forget, id);
        }
        if (!hw_str_equal(state, db_str(places, i, STATE))) {
            array_add(&ids, id);
            array_add(&states, state);
        }
        sync->after.len = 0;
        buffer_append(&sync->after, id.data, id.len);
    }
    /* Postgres comes first: cut short in between, the note is merely stale. */
    if (ids.count > 0) {
        rc = db_done(pool_query(drainer->pool,
                                &drainer->config->default_queue.policy, err,
                                "SELECT hookwell.move_places($1, $2, $3)",
                                "saa", sync->queue, &ids, &states));
        drainer_announce(drainer);
    }
    if (rc == 0 && forget.count > 2) {
        rc = reply_done(redis_call(sync->stream.redis, &forget, err));
    }
    request_free(&forget);
    sync->indexed = must_index;
    sync->places = places;
    return rc == 0 && must_index ? index_queue(sync, err) : rc;
}

static int sync_page(struct sync *sync, const PGresult *places,
                     struct error *err)
{
    struct request request;
    redisReply *entries;
    int rc;

    if (strcmp(sync->queue, db_text(places, 0, QUEUE)) != 0) {
        snprintf(sync->queue, HW_QUEUE_NAME_MAX + 1, "%s",
                 db_text(places, 0, QUEUE));
        sync->after.len = 0;
        sync->indexed = false;
    }
    request = stream_request(&sync->stream, stream_locate_lua);
    for (int i = 0; i < PQntuples(places); i++) {
        request_str(&request, db_str(places, i, ID));
    }
    entries = redis_call(sync->stream.redis, &request, err);
    rc = entries != NULL ? compare(sync, places, entries, err) : -1;
    freeReplyObject(entries);
    return rc;
}

int places_sync(struct drainer *drainer, struct redis *redis, struct error *err)
{
    struct sync sync = { .drainer = drainer, .stream = { .redis = redis } };
    bool more = true;
    int rc = 0;

    sync.stream.queue = sync.queue;
    while (more && !drainer->stopping) {
        PGresult *places =
            pool_query(drainer->pool, &drainer->config->default_queue.policy,
                       err, "SELECT * FROM hookwell.reserved_places($1, $2)",
                       "st", sync.queue, buffer_str(&sync.after));

        more = PQntuples(places) > 0;
        rc = places != NULL ? rc : -1;
        if (more && sync_page(&sync, places, err) != 0) {
            /* On to the next queue: a space sorts before any name's letter. */
            memcpy(strchr(sync.queue, '\0'), " ", 2);
            rc = -1;
        }
        PQclear(places);
    }
    buffer_free(&sync.after);
    return rc;
}

void places_run(struct worker *worker)
{
    struct drainer *drainer = worker->drainer;
    struct error err;
    struct redis *redis = catalog_client(drainer->config, &err);

    if (redis == NULL) {
        drainer_abort(drainer, &err);
    }
    while (worker_runs(worker)) {
        int64_t began = monotonic_ms();

        /* An error without a code is an outage, which the reader reports. */
        if (places_sync(drainer, redis, &err) != 0 && err.code[0] != '\0') {
            pool_report(drainer->pool, NULL, "cannot follow refused entries",
                        &err);
        }
        worker_pause(worker, max_i64(REST_MS_MIN,
                                     REST_PER_WORK * (monotonic_ms() - began)));
    }
    redis_free(redis);
}
