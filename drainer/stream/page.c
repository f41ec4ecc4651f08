#include "drainer/stream/page.h"

#include "common/text.h"
#include "drainer/base/clock.h"

/* Returns false if a string was left out to keep the reply small. */
static bool read_fields(const redisReply *fields, struct hw_entry *content,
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
        for (int field = 0; field < HW_FIELD_COUNT; field++) {
            if (hw_str_equal(reply_str(fields->element[i]),
                             hw_field_names[field])) {
                content->fields[field] = reply_str(fields->element[i + 1]);
            }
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
        if (read_fields(fields, &entry->content, &page.bytes)
            && page.count == i) {
            page.count++;
        }
    }
    return page;
}

int64_t entry_time_us(struct hw_str id)
{
    const int64_t year_10000_ms = 253402300800000;
    struct hw_str first;
    int64_t ms;
    int64_t seq;

    /* An id that was given by hand need not be a time. */
    if (!hw_str_split(&id, '-', &first) || !hw_integer_parse(first, &ms)
        || !hw_integer_parse(id, &seq) || ms >= year_10000_ms) {
        return wall_ms() * 1000;
    }
    return ms * 1000 + (seq < 999 ? seq : 999);
}
