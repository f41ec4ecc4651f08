#include "drainer/stream/page.h"

#include "common/text.h"
#include "drainer/base/clock.h"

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
        entry->deleted = fields->type == REDIS_REPLY_NIL;
        if (read_fields(fields, entry, &page.bytes) && page.count == i) {
            page.count++;
        }
    }
    return page;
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
