#include "drainer/recover/entries.h"

#include <stdio.h>

#include "common/id.h"
#include "drainer/base/number.h"

enum { PAGE_ENTRIES_MAX = 1000, PAGE_BYTES = 2 * 1024 * 1024 };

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
                               const struct entry *entry,
                               const redisReply *fields, struct arena *arena)
{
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

static redisReply *read_page(struct redis *redis, const struct extent *extent,
                             const char *from, int64_t count, struct error *err)
{
    struct request request = { .reply_bytes_max =
                                   count > 1 ? 2 * PAGE_BYTES : 0 };

    request_words(&request, "XRANGE");
    request_key(&request, redis, extent->queue, extent->suffix);
    request_str(&request, hw_cstr(from));
    request_str(&request, hw_cstr(extent->last));
    request_words(&request, "COUNT");
    request_int(&request, count);
    return redis_call(redis, &request, err);
}

/* As many as are likely to fit, growing by steps in case they will not. */
static int64_t next_count(const struct page *page)
{
    int64_t sent = (int64_t) page->sent;
    int64_t fitting = PAGE_BYTES * sent / ((int64_t) page->bytes + 1);

    return page->count == 0
               ? 1
               : max_i64(1,
                         min_i64(min_i64(4 * sent, PAGE_ENTRIES_MAX), fitting));
}

int entries_walk(struct redis *redis, const struct extent *extent,
                 record_visitor *visit, void *owner, struct error *err)
{
    char from[ENTRY_ID_MAX + 1] = "-";
    int64_t count = 1;
    bool more = true;
    int rc = 0;

    while (more && rc == 0) {
        redisReply *reply = read_page(redis, extent, from, count, err);
        struct arena arena = { 0 };
        struct record *records;
        struct page page;

        if (reply == NULL) {
            return -1;
        }
        page = page_read(reply, &arena);
        records = arena_calloc(&arena, page.count + 1, sizeof(*records));
        for (size_t i = 0; i < page.count; i++) {
            records[i] = record_of(extent, &page.entries[i],
                                   reply->element[i]->element[1], &arena);
        }
        if (page.count > 0) {
            snprintf(from, sizeof(from), "(%s",
                     page.entries[page.count - 1].id.data);
            rc = visit(owner, (struct records){ records, page.count }, err);
        }
        more = page.sent > 0 && strcmp(from + 1, extent->last) != 0;
        count = next_count(&page);
        arena_free(&arena);
        freeReplyObject(reply);
    }
    return rc;
}
