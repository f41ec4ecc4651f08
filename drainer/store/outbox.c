/*
 * Stores the jobs in hookwell.outbox, as if they were entries of a stream. Each
 * is deleted there by the transaction that stores it.
 */

#include "drainer/base/number.h"
#include "drainer/store/batch.h"
#include "drainer/store/store.h"

enum { POLL_MS = 1000 }; /* for jobs that another drainer left */

static struct page page_of(const PGresult *rows, struct arena *arena)
{
    enum { POSITION = HW_FIELD_COUNT, RECEIVED_US };
    struct page page = { .count = (size_t) PQntuples(rows) };

    page.entries = arena_calloc(arena, page.count, sizeof(struct entry));
    for (int i = 0; i < PQntuples(rows); i++) {
        struct entry *entry = &page.entries[i];
        int64_t us = db_int(rows, i, RECEIVED_US);

        for (int field = 0; field < HW_FIELD_COUNT; field++) {
            entry->content.fields[field] = db_str(rows, i, field);
        }
        entry->position = db_int(rows, i, POSITION);
        entry->id = entry->first_id = hw_cstr(
            arena_printf(arena, "%" PRId64 "-%" PRId64, us / 1000, us % 1000));
    }
    return page;
}

static int store_page(struct store *store, struct lane *lane, struct error *err)
{
    struct pool *pool = store->worker->drainer->pool;
    struct arena arena = { 0 };
    PGresult *rows = pool_query(
        pool, lane->policy, err,
        "SELECT * FROM hookwell.read_outbox($1, $2, $3)", "sii", lane->name,
        lane_batch_size(lane), (int64_t) BATCH_BYTES_MAX);
    struct page page = page_of(rows, &arena);
    int rc = 0;

    if (rows == NULL) {
        pool_report(pool, &(struct subject){ .queue = lane->name },
                    "cannot read the outbox", err);
        lane_rest(lane);
    } else if (page.count > 0
               && batch_store(store->worker, lane, &page, &arena, err) != 0) {
        rc = -1;
        lane_rest(lane); /* so that the other queues go on without Redis */
    }
    arena_free(&arena);
    PQclear(rows);
    return rc;
}

static int run_round(struct store *store, struct error *err)
{
    struct drainer *drainer = store->worker->drainer;
    int64_t wait_ms = POLL_MS;
    struct strings names = { 0 };
    PGresult *rows =
        pool_query(drainer->pool, &drainer->config->default_queue.policy, err,
                   "SELECT hookwell.outbox_queues()", "");

    if (rows == NULL) {
        pool_report(drainer->pool, NULL, "cannot read the outbox", err);
    }
    for (int i = 0; i < PQntuples(rows); i++) {
        strings_add(&names, &store->arena, db_str(rows, i, 0));
    }
    PQclear(rows);
    store_follow(store, names);

    for (size_t i = 0; i < store->lanes.count; i++) {
        struct lane *lane = store->lanes.items[i];

        if (!lane->listed || lane->gate != GATE_OPEN) {
            continue;
        }
        if (lane_is_ready(lane, monotonic_ms())
            && store_page(store, lane, err) != 0) {
            return -1;
        }
        wait_ms = min_i64(wait_ms, lane->rest_until - monotonic_ms());
    }
    bell_wait(&drainer->outbox_work, &store->heard, wait_ms);
    return 0;
}

void outbox_run(struct worker *worker)
{
    store_run(worker, run_round, false);
}
