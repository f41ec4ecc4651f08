#include "drainer/store/worksheet.h"

#include "drainer/store/recent.h"

static void refuse(struct worksheet *sheet, size_t origin,
                   struct hw_str event_id, const struct event *event,
                   const struct error *why)
{
    size_t n = sheet->refusal_count++;

    sheet->refusals =
        arena_grow(sheet->arena, sheet->refusals, n, sizeof(struct refusal));
    sheet->refused =
        arena_grow(sheet->arena, sheet->refused, n, sizeof(struct event *));
    sheet->refusals[n] = (struct refusal){
        .entry = &sheet->page->entries[origin],
        .event_id = event_id,
        .error = *why,
    };
    sheet->refused[n] = event;
}

struct worksheet worksheet_read(const struct lane *lane,
                                const struct page *page, struct arena *arena)
{
    struct worksheet sheet = {
        .lane = lane,
        .page = page,
        .arena = arena,
        .finished = arena_calloc(arena, page->count, sizeof(bool)),
        .events = arena_calloc(arena, page->count, sizeof(struct event)),
        .origins = arena_calloc(arena, page->count, sizeof(size_t)),
    };

    for (size_t i = 0; i < page->count; i++) {
        const struct entry *entry = &page->entries[i];
        struct event *event = &sheet.events[sheet.count];
        struct error why;

        if (entry->deleted) {
            sheet.finished[i] = true;
            sheet.tally.lost++;
        } else if (event_read(event, &entry->content, entry->id, lane->queue,
                              arena, &why)
                   != 0) {
            refuse(&sheet, i, event->id, NULL, &why);
        } else {
            event->received_us = entry_received_us(entry);
            sheet.origins[sheet.count++] = i;
        }
    }
    return sheet;
}

size_t worksheet_defer_repeats(struct worksheet *sheet)
{
    struct event *repeats =
        arena_alloc(sheet->arena, sheet->count * sizeof(*repeats));
    size_t *origins =
        arena_alloc(sheet->arena, sheet->count * sizeof(*origins));
    size_t firsts = 0;

    for (size_t i = 0; i < sheet->count; i++) {
        if (recent_note(sheet->lane->name, sheet->events[i].id)) {
            repeats[i - firsts] = sheet->events[i];
            origins[i - firsts] = sheet->origins[i];
        } else {
            sheet->events[firsts] = sheet->events[i];
            sheet->origins[firsts++] = sheet->origins[i];
        }
    }
    for (size_t i = firsts; i < sheet->count; i++) {
        sheet->events[i] = repeats[i - firsts];
        sheet->origins[i] = origins[i - firsts];
    }
    return firsts;
}

void worksheet_committed(struct worksheet *sheet, size_t start, size_t count)
{
    for (size_t i = start; i < start + count; i++) {
        const struct event *event = &sheet->events[i];
        struct subject subject = { .queue = sheet->lane->name,
                                   .id = event->id };

        sheet->finished[sheet->origins[i]] = true;
        sheet->tally.stored += event->novelty == EVENT_NEW;
        sheet->tally.duplicates += event->novelty != EVENT_NEW;
        if (event->novelty == EVENT_CONFLICT) {
            sheet->tally.conflicts++;
            log_line(LOG_WARNING, &subject,
                     "this id came again with another body; the first is kept");
        } else if (event->novelty == EVENT_NEW
                   && event_is_unversioned(event, sheet->lane->queue)) {
            sheet->tally.unversioned++;
            log_line(LOG_WARNING, &subject,
                     "the version is unreadable (not a number or an RFC 3339 "
                     "time), so latest stays as it is");
        }
    }
}

void worksheet_refused(struct worksheet *sheet, size_t index,
                       const struct error *why)
{
    const struct event *event = &sheet->events[index];

    refuse(sheet, sheet->origins[index], event->id, event, why);
}

void worksheet_finished_ids(const struct worksheet *sheet, struct buffer *ids)
{
    for (size_t i = 0; i < sheet->page->count; i++) {
        if (sheet->finished[i]) {
            struct hw_str id = sheet->page->entries[i].id;

            buffer_append(ids, id.data, id.len);
            buffer_append(ids, " ", 1);
        }
    }
}
