#include "drainer/recover/replay.h"

#include <stdlib.h>

#include "drainer/base/number.h"
#include "drainer/cli/output.h"
#include "drainer/recover/reroute.h"

enum { PAGE_EVENTS = 1000 };

/*
 * A queue without a key is stored by several transactions at once, so seq is
 * not the order of arrival. The chosen events are listed first, and sorted.
 */
struct arrival {
    int64_t us;
    int64_t seq;
};

static int by_arrival(const void *left, const void *right)
{
    const struct arrival *a = left;
    const struct arrival *b = right;

    return a->us != b->us ? (a->us > b->us) - (a->us < b->us)
                          : (a->seq > b->seq) - (a->seq < b->seq);
}

static struct arrival arrival_of(const struct record *event)
{
    struct arrival arrival;
    char *rest;

    arrival.seq = strtoll(event->bookmark.data, &rest, 10);
    arrival.us = strtoll(rest, NULL, 10);
    return arrival;
}

/* Returns whether the event takes part, with its standing as what to do. */
static bool sort_out(const struct replay *replay, struct record *event)
{
    enum standing was = event->standing;

    /* One that the destination does not want may still be a key's latest. */
    if (was == STANDING_MISSING || was == STANDING_UNWANTED) {
        event->standing = STANDING_MISSING;
        return was == STANDING_MISSING
               || (replay->only_missing && !replay->dry_run);
    }
    /* Someone chose to cancel it, so only its own id brings it back. */
    event->standing = STANDING_DONE;
    return !replay->only_missing && was != STANDING_WAITING
           && (was != STANDING_CANCELLED || replay->filter->ids != NULL);
}

static struct records choose(const struct replay *replay, struct records all)
{
    struct records chosen = { all.items, 0 };

    filter_apply(replay->filter, &all);
    for (size_t i = 0; i < all.count; i++) {
        if (sort_out(replay, &all.items[i])) {
            chosen.items[chosen.count++] = all.items[i];
        }
    }
    return chosen;
}

static PGresult *read_page(const struct replay *replay, struct array ids,
                           struct array seqs, int64_t after, int64_t until,
                           struct error *err)
{
    const struct target *target = &replay->filter->target;
    PGresult *rows = servers_query(
        replay->servers, err,
        "SELECT * FROM hookwell.event_page($1, $2, $3, $4, $5, $6)", "ssaaii",
        target->queue, target->destination, &ids, &seqs, after, until);

    buffer_free(&ids.text);
    buffer_free(&seqs.text);
    return rows;
}

static int64_t *count_for(struct replay *replay, const struct record *event)
{
    return event->standing == STANDING_MISSING ? &replay->first_time
                                               : &replay->again;
}

/* Lists, or only counts, a page's chosen events. Moves *after past it. */
static int list_page(struct replay *replay, int64_t *after, int64_t end,
                     struct buffer *arrivals, struct error *err)
{
    PGresult *rows = read_page(replay, filter_ids(replay->filter),
                               (struct array){ 0 }, *after, end, err);
    struct arena arena = { 0 };
    struct records page = records_of_rows(rows, &arena);

    *after = page.count == 0 ? end : *after;
    for (size_t i = 0; i < page.count; i++) {
        *after = max_i64(*after, arrival_of(&page.items[i]).seq);
    }
    page = choose(replay, page);
    for (size_t i = 0; i < page.count; i++) {
        struct arrival arrival = arrival_of(&page.items[i]);

        if (replay->dry_run) {
            ++*count_for(replay, &page.items[i]);
        } else {
            buffer_append(arrivals, &arrival, sizeof(arrival));
        }
    }
    arena_free(&arena);
    return db_done(rows);
}

static int list_all(struct replay *replay, struct buffer *arrivals,
                    struct error *err)
{
    const struct filter *filter = replay->filter;
    PGresult *span =
        servers_query(replay->servers, err,
                      "SELECT hookwell.seq_before($1, to_timestamp($2 / 1e3)),"
                      " hookwell.last_seq($1)",
                      "si", filter->target.queue, filter->since_ms);
    struct progress progress;
    int64_t start;
    int64_t after;
    int64_t end;
    int rc;

    if (span == NULL) {
        return -1;
    }
    end = db_int(span, 0, 1);
    after = start = filter->ids == NULL ? db_int(span, 0, 0) : end;
    PQclear(span);
    progress = progress_start("Choosing", end - start);
    do {
        rc = list_page(replay, &after, end, arrivals, err);
        progress_update(&progress, after - start);
    } while (rc == 0 && after < end);
    progress_end(&progress);
    return rc;
}

static int replay_page(struct replay *replay, struct array seqs,
                       struct error *err)
{
    struct target target = replay->filter->target;
    PGresult *rows = read_page(replay, (struct array){ 0 }, seqs, 0, 0, err);
    struct arena arena = { 0 };
    struct records page = choose(replay, records_of_rows(rows, &arena));
    int rc = rows != NULL ? 0 : -1;

    /* Run by run, so that each key's events line up in their order. */
    while (rc == 0 && page.count > 0) {
        struct records run = records_take_run(&page);
        int64_t *done = count_for(replay, run.items);

        if (run.items->standing == STANDING_MISSING) {
            rc = reroute(replay->servers, target, run, done, err);
        } else {
            rc = change_deliveries(replay->servers,
                                   "SELECT hookwell.revive($1, $2, $3,"
                                   " '{done,dead,cancelled}', 'replay')",
                                   target.queue, run, done, err);
        }
    }
    arena_free(&arena);
    PQclear(rows);
    return rc;
}

int replay_run(struct replay *replay, struct error *err)
{
    struct buffer list = { 0 };
    int rc = list_all(replay, &list, err);
    struct arrival *arrivals = (struct arrival *) list.data;
    size_t count = list.len / sizeof(*arrivals);
    struct progress progress = progress_start("Replaying", (int64_t) count);

    if (count > 0) {
        qsort(arrivals, count, sizeof(*arrivals), by_arrival);
    }
    for (size_t next = 0; rc == 0 && next < count;) {
        struct array seqs = { 0 };

        while (next < count && seqs.count < PAGE_EVENTS) {
            array_add_int(&seqs, arrivals[next++].seq);
        }
        rc = replay_page(replay, seqs, err);
        progress_update(&progress, (int64_t) next);
    }
    progress_end(&progress);
    buffer_free(&list);
    return rc;
}
