/*
 * The events of a page, and what has become of each entry: stored, refused,
 * lost, or nothing yet. It talks to neither server.
 */

#ifndef STORE_WORKSHEET_H
#define STORE_WORKSHEET_H

#include "drainer/store/event.h"
#include "drainer/store/lane.h"

struct worksheet {
    const struct lane *lane;
    const struct page *page;
    struct arena *arena;
    bool *finished; /* for each entry of the page */

    struct event *events;
    size_t *origins; /* each event's entry */
    size_t count;

    struct refusal *refusals;
    const struct event **refused; /* each refusal's event, or NULL */
    size_t refusal_count;
    struct tally tally;
};

/* Entries that were deleted, or can never be rows, get no event. */
struct worksheet worksheet_read(const struct lane *lane,
                                const struct page *page, struct arena *arena);

/*
 * Moves last the events that another worker may be storing too, so that losing
 * that race undoes only them. Returns how many come before those.
 */
size_t worksheet_defer_repeats(struct worksheet *sheet);

/* These take places in sheet->events. */
void worksheet_committed(struct worksheet *sheet, size_t start, size_t count);
void worksheet_refused(struct worksheet *sheet, size_t index,
                       const struct error *why);

/* Appends the ids of the entries that may be acknowledged, for stream_ack(). */
void worksheet_finished_ids(const struct worksheet *sheet, struct buffer *ids);

#endif
