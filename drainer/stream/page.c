#include "drainer/stream/page.h"

#include <stdio.h>

#include "common/text.h"
#include "drainer/base/number.h"

enum { PAGE_ENTRIES_MAX = 1000, PAGE_BYTES = 2 * 1024 * 1024 };

/* Returns false if a string was left out to keep the reply small. */
static bool read_fields(const redisReply *fields, struct entry *entry,
                        size_t *bytes)
{
    bool whole = true;

    for (size_t i = 0; i < fields->elements; i++) {
        const redisReply *part = fields->element[i];

        if (part->type == REDIS_REPLY_INTEGER) {
            whole = false;
            *bytes += (size_t) part->integer;
        } else {
            *bytes += part->len;
        }
    }
    for (size_t i = 0; i + 1 < fields->elements; i += 2) {
        struct hw_str name = reply_str(fields->element[i]);
        struct hw_str value = reply_str(fields->element[i + 1]);

        for (int field = 0; field < HW_FIELD_COUNT; field++) {
            if (hw_str_equal(name, hw_field_names[field])) {
                entry->content.fields[field] = value;
            }
        }
        if (hw_str_is(name, "entry")) {
            entry->first_id = value;
        }
    }
    return whole;
}

struct page page_read(const redisReply *list, struct arena *arena)
{
    struct page page = {
        .entries = arena_calloc(arena, list->elements, sizeof(struct entry)),
        .sent = list->elements,
    };

    for (size_t i = 0; i < list->elements; i++) {
        const redisReply *fields = list->element[i]->element[1];
        struct entry *entry = &page.entries[i];

        entry->id = reply_str(list->element[i]->element[0]);
        entry->reply = fields;
        entry->deleted = fields->type == REDIS_REPLY_NIL;
        if (read_fields(fields, entry, &page.bytes) && page.count == i) {
            page.count++;
        }
    }
    return page;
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

int pages_walk(struct redis *redis, const struct extent *extent,
               page_visitor *visit, void *owner, struct error *err)
{
    char from[ENTRY_ID_MAX + 1] = "-";
    int64_t count = 1;
    bool more = true;
    int rc = 0;

    while (more && rc == 0) {
        struct request request = { .reply_bytes_max =
                                       count > 1 ? 2 * PAGE_BYTES : 0 };
        struct arena arena = { 0 };
        redisReply *reply;
        struct page page;

        request_words(&request, "XRANGE");
        request_key(&request, redis, extent->queue, extent->suffix);
        request_words(&request, from);
        request_words(&request, extent->last);
        request_words(&request, "COUNT");
        request_int(&request, count);
        if ((reply = redis_call(redis, &request, err)) == NULL) {
            return -1;
        }
        page = page_read(reply, &arena);
        if (page.count > 0) {
            snprintf(from, sizeof(from), "(%s",
                     page.entries[page.count - 1].id.data);
            rc = visit(owner, &page, &arena, err);
        }
        more = page.sent > 0 && strcmp(from + 1, extent->last) != 0;
        count = next_count(&page);
        arena_free(&arena);
        freeReplyObject(reply);
    }
    return rc;
}

/* Returns -1 for an id that was given by hand, and is not a time. */
static int64_t time_in(struct hw_str id)
{
    const int64_t year_10000_ms = 253402300800000;
    struct hw_str first;
    int64_t ms;
    int64_t seq;

    if (!hw_str_split(&id, '-', &first) || !hw_integer_parse(first, &ms)
        || !hw_integer_parse(id, &seq) || ms >= year_10000_ms) {
        return -1;
    }
    return ms * 1000 + (seq < 999 ? seq : 999);
}

int64_t entry_time_us(struct hw_str id)
{
    int64_t us = time_in(id);

    return us >= 0 ? us : wall_ms() * 1000;
}

int64_t entry_received_us(const struct entry *entry)
{
    int64_t us = time_in(entry->first_id);

    return us >= 0 ? us : entry_time_us(entry->id);
}
