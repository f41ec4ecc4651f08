#include "drainer/deliver/delivery.h"

#include <stdlib.h>

#include "drainer/db/sqlstate.h"

void delivery_read(struct delivery *delivery, const PGresult *result, int row,
                   struct arena *arena)
{
    enum { ID, KEY, ATTEMPTS, OTHERS_SUCCEEDED, CANCELLED, CHAINED };

    *delivery = (struct delivery){
        .id = arena_copy(arena, db_str(result, row, ID)),
        .key = arena_copy(arena, db_str(result, row, KEY)),
        .tries = { .spent = db_int(result, row, ATTEMPTS),
                   .others_succeeded = db_int(result, row, OTHERS_SUCCEEDED) },
        .chained = db_int(result, row, CHAINED),
        .outcome =
            db_int(result, row, CANCELLED) ? OUTCOME_CANCELLED : OUTCOME_NONE,
    };
}

void delivery_fail(struct delivery *delivery, const struct destination *to,
                   const char *cause, const struct error *reason)
{
    delivery->outcome = OUTCOME_FAILED;
    delivery->reason = reason;
    delivery->failure = failure_judge(
        to->endpoint != NULL ? IN_CALL : IN_APPLY, cause, delivery->tries,
        to->policy->attempts, to->policy->backoff);
}

void delivery_fail_sql(struct delivery *delivery, const struct destination *to,
                       const struct error *why, struct arena *arena)
{
    struct hw_pool pool = arena_pool(arena);
    struct hw_str message = hw_json_quote(&pool, hw_cstr(why->message));
    struct error *reason = arena_alloc(arena, sizeof(*reason));

    *reason = sqlstate_discreet(why);
    delivery_fail(delivery, to, why->code, reason);
    delivery->note = arena_printf(arena, "{\"code\":\"%s\",\"error\":%.*s}",
                                  why->code, (int) message.len, message.data);
}

/* The column of that name. What could not be sent keeps its turn. */
static const char *next_try(const struct failure *failure)
{
    if (failure->kind == FAILURE_UNREACHABLE) {
        return NULL;
    }
    if (failure->kind == FAILURE_DOUBTFUL && failure->attempt == 0) {
        return "free";
    }
    return failure->alone ? "alone" : "retry";
}

/* One of the `others` of hookwell.settle(). */
static json_t *describe(const struct delivery *delivery, size_t successes)
{
    const struct failure *failure = &delivery->failure;
    json_t *result =
        json_pack("{ss%ss}", "id", delivery->id.data, delivery->id.len, "state",
                  delivery->outcome == OUTCOME_CANCELLED ? "cancelled"
                  : failure->dead                        ? "dead"
                                                         : "waiting");
    json_t *note;

    if (delivery->outcome == OUTCOME_CANCELLED) {
        return result;
    }
    json_object_set_new(result, "next_try", json_string(next_try(failure)));
    if (failure->kind == FAILURE_INTERRUPTED) {
        return result;
    }
    note = json_loads(delivery->note, 0, NULL);
    if (failure->attempt > 0) {
        json_object_set_new(note, "attempt", json_integer(failure->attempt));
    }
    json_object_update_new(
        result,
        json_pack("{sssbso*sosI}", "kind", failure_name(failure->kind), "spent",
                  failure->attempt > 0, "delay_ms",
                  failure->delay_ms > 0 ? json_integer(failure->delay_ms)
                                        : NULL,
                  "note", note, "after", (json_int_t) successes));
    return result;
}

/* Notes which failures were recorded. They come in the order of the list. */
static int read_recorded(struct db *db, struct deliveries all,
                         struct error *err)
{
    PGresult *ids = db_wait(db, err);
    int row = 0;

    for (size_t i = 0; i < all.count; i++) {
        all.items[i]->recorded =
            row < PQntuples(ids)
            && hw_str_equal(all.items[i]->id, db_str(ids, row, 0));
        row += all.items[i]->recorded;
    }
    return db_done(ids);
}

int deliveries_settle(struct db *db, const struct destination *to,
                      int64_t holder, struct deliveries all, struct error *err)
{
    json_t *others = json_array();
    struct array ids = { 0 };
    struct array notes = { 0 };
    bool any_failed = false;

    for (size_t i = 0; i < all.count; i++) {
        const struct delivery *delivery = all.items[i];

        if (delivery->outcome == OUTCOME_DONE) {
            array_add(&ids, delivery->id);
            array_add(&notes, hw_cstr(delivery->note));
        } else if (delivery->outcome == OUTCOME_FAILED
                   || delivery->outcome == OUTCOME_CANCELLED) {
            json_array_append_new(others, describe(delivery, ids.count));
            any_failed = true;
        }
    }
    if (ids.count > 0 || any_failed) {
        char *text = json_dumps(others, JSON_COMPACT);

        db_send(db,
                "SELECT hookwell.settle($1, $2, nullif($3::bigint, 0), $4, $5,"
                " $6)",
                "ssiaas", to->queue->name, to->name, holder, &ids, &notes,
                text);
        free(text);
    }
    json_decref(others);

    /* Without a wait here, the locks last no longer than the commit does. */
    return any_failed ? read_recorded(db, all, err) : 0;
}

void deliveries_report(struct drainer *drainer, const struct destination *to,
                       struct deliveries all)
{
    bool chained = false;

    for (size_t i = 0; i < all.count; i++) {
        const struct delivery *delivery = all.items[i];
        struct subject subject = { to->queue->name, to->name, delivery->id };

        chained = chained || delivery->chained;
        if (delivery->recorded) {
            failure_log(&delivery->failure, subject, delivery->reason);
        }
    }
    if (chained) {
        bell_ring(&drainer->outbox_work);
    }
}

void deliveries_stall(struct drainer *drainer, const struct destination *to,
                      const char *what, const struct error *why)
{
    struct subject subject = { to->queue->name, to->name, { 0 } };
    struct error ignored;

    pool_report(drainer->pool, &subject, what, why);
    if (!sqlstate_in(why, TRANSIENT_SQLSTATES " " SQLSTATE_TIMEOUT)) {
        PQclear(
            pool_query(drainer->pool, to->policy, &ignored,
                       "UPDATE hookwell.destinations"
                       " SET down_since = coalesce(down_since, now()),"
                       " last_failure = jsonb_build_object('error', $3::text)"
                       " WHERE queue = $1 AND name = $2",
                       "sss", to->queue->name, to->name, why->message));
    }
}
