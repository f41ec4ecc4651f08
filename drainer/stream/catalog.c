#include "drainer/stream/catalog.h"

#include <stdlib.h>

#include "common/entry.h"

enum { REDIS_TIMEOUT_MS = 5000 };

extern const char stream_bind_lua[], stream_enlist_lua[];

struct redis *catalog_client(const struct config *config, struct error *err)
{
    if (config->redis == NULL) {
        error_set(err, "no Redis is named");
        error_hint(err, "set REDIS_URL, or pass --redis URL or -c FILE");
        return NULL;
    }
    return redis_new(config->redis, REDIS_TIMEOUT_MS, err);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(const char *const *) a, *(const char *const *) b);
}

int catalog_queues(struct redis *redis, const struct config *config,
                   struct arena *arena, struct strings *names,
                   struct error *err)
{
    struct request request = { 0 };
    redisReply *reply;
    const char **all;
    size_t count = 0;

    request_words(&request, "SMEMBERS");
    request_key(&request, redis, NULL, "queues");
    reply = redis_call(redis, &request, err);
    if (reply == NULL) {
        return -1;
    }
    all = arena_calloc(arena, reply->elements + config->queue_count,
                       sizeof(*all));
    for (size_t i = 0; i < reply->elements; i++) {
        if (hw_queue_name_valid(reply_str(reply->element[i]))) {
            all[count++] = arena_string(arena, reply_str(reply->element[i]));
        }
    }
    freeReplyObject(reply);
    for (size_t i = 0; i < config->queue_count; i++) {
        all[count++] = config->queues[i].name;
    }

    qsort(all, count, sizeof(*all), by_name);
    *names = (struct strings){ all, 0 };
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || strcmp(all[i], all[names->count - 1]) != 0) {
            all[names->count++] = all[i];
        }
    }
    return 0;
}

int catalog_enlist(struct redis *redis, const char *queue, struct error *err)
{
    struct request request = { 0 };

    request_script(&request, stream_enlist_lua, 1);
    request_key(&request, redis, NULL, "queues");
    request_str(&request, hw_cstr(queue));
    return reply_done(redis_call(redis, &request, err));
}

int catalog_bind(struct redis *redis, const char *identity, bool adopt,
                 struct error *err)
{
    struct request request = { 0 };
    redisReply *reply;
    int rc = 0;

    request_script(&request, stream_bind_lua, 1);
    request_key(&request, redis, NULL, "database");
    request_str(&request, hw_cstr(identity));
    request_int(&request, adopt);
    reply = redis_call(redis, &request, err);
    if (reply == NULL) {
        return -1;
    }
    if (!hw_str_is(reply_str(reply), identity)) {
        error_set(err, "%s drains into the database %s, and this is %s",
                  redis_name(redis), reply->str, identity);
        strcpy(err->code, CATALOG_WRONG_DATABASE);
        rc = error_hint(err, "check both URLs; if the database has really "
                             "moved, run hookwell migrate --adopt");
    }
    freeReplyObject(reply);
    return rc;
}

const char *catalog_database(struct redis *redis, struct arena *arena)
{
    struct request request = { 0 };
    struct error ignored;
    struct hw_str identity;
    redisReply *reply;

    request_words(&request, "GET");
    request_key(&request, redis, NULL, "database");
    reply = redis_call(redis, &request, &ignored);
    identity = arena_copy(arena, reply_str(reply));
    reply_done(reply);
    return identity.data;
}
