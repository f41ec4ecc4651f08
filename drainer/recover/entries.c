#include "drainer/recover/entries.h"

#include <stdio.h>

#include "common/id.h"

int entries_measure(struct redis *redis, struct extent *extent,
                    struct error *err)
{
    struct request request = { 0 };
    struct hw_str last;
    redisReply *reply;

    request_words(&request, "XLEN");
    request_key(&request, redis, extent->queue, extent->suffix);
    if ((reply = redis_call(redis, &request, err)) == NULL) {
        return -1;
    }
    extent->length = reply_int(reply);
    freeReplyObject(reply);

    request_words(&request, "XREVRANGE");
    request_key(&request, redis, extent->queue, extent->suffix);
    request_words(&request, "+ - COUNT 1");
    if ((reply = redis_call(redis, &request, err)) == NULL) {
        return -1;
    }
    last = reply_str(reply_at(reply_at(reply, 0), 0));
    snprintf(extent->last, sizeof(extent->last), "%s",
             last.data != NULL ? last.data : "0-0");
    freeReplyObject(reply);
    return 0;
}

static struct record record_of(const struct extent *extent,
                               const struct entry *entry, struct arena *arena)
{
    const redisReply *fields = entry->reply;
    const struct hw_str *own = entry->content.fields;
    struct hw_pool pool = arena_pool(arena);
    bool dead = strcmp(extent->suffix, DEAD_SUFFIX) == 0;

    return (struct record){
        .standing = STANDING_ENTRY,
        .id = own[HW_FIELD_ID].len > 0 ? hw_id_safe(&pool, own[HW_FIELD_ID])
                                       : entry->id,
        .type = own[HW_FIELD_TYPE],
        .error = reply_str(reply_field(fields, "error")),
        .history = reply_str(reply_field(fields, "history")),
        .bookmark = entry->id,
        .headers = own[HW_FIELD_HEADERS],
        .body = own[HW_FIELD_BODY],
        .job = own[HW_FIELD_JOB],
        .attempts = reply_int(reply_field(fields, "attempts")),
        .at_ms =
            (dead ? entry_time_us(entry->id) : entry_received_us(entry)) / 1000,
    };
}

struct walk {
    const struct extent *extent;
    record_visitor *visit;
    void *owner;
};

static int visit_page(void *owner, const struct page *page, struct arena *arena,
                      struct error *err)
{
    const struct walk *walk = owner;
    struct record *records = arena_calloc(arena, page->count, sizeof(*records));

    for (size_t i = 0; i < page->count; i++) {
        records[i] = record_of(walk->extent, &page->entries[i], arena);
    }
    return walk->visit(walk->owner, (struct records){ records, page->count },
                       err);
}

int entries_walk(struct redis *redis, const struct extent *extent,
                 record_visitor *visit, void *owner, struct error *err)
{
    return pages_walk(redis, extent, visit_page,
                      &(struct walk){ extent, visit, owner }, err);
}
