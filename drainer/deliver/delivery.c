#include "drainer/deliver/delivery.h"

#include "drainer/db/sqlstate.h"
#include "drainer/store/insert.h"

/* After a transient error of Postgres, which is not worth a long wait. */
static const struct backoff TRANSIENT = { 100, 1000 };

static const char *const outcome_names[] = {
    [OUTCOME_DONE] = "done",           [OUTCOME_FAILED] = "failed",
    [OUTCOME_POSTPONED] = "postponed", [OUTCOME_ALONE] = "alone",
    [OUTCOME_CANCELLED] = "cancelled", [OUTCOME_MISSING] = "missing",
    [OUTCOME_RELEASED] = "released",
};

void delivery_read(struct delivery *delivery, const PGresult *result, int row,
                   struct arena *arena)
{
    static const struct error missing = {
        .message = "the event is not in the table",
        .hint = "if Postgres refused it, retry its dead letter",
    };
    struct hw_str verdict = db_str(result, row, 3);

    *delivery = (struct delivery){
        .id = arena_copy(arena, db_str(result, row, 0)),
        .key = arena_copy(arena, db_str(result, row, 1)),
        .attempts = (int) db_int(result, row, 2),
        .chained = db_int(result, row, 4),
        .alone = db_int(result, row, 5),
    };
    if (hw_str_is(verdict, "cancelled")) {
        delivery->outcome = OUTCOME_CANCELLED;
    } else if (hw_str_is(verdict, "missing")) {
        delivery->outcome = OUTCOME_MISSING;
        delivery->note = "{\"error\":\"the event is not in the table\"}";
        delivery->reason = &missing;
    }
}

void delivery_fail(struct delivery *delivery, const struct destination *to,
                   enum outcome outcome, const struct error *why,
                   struct arena *arena)
{
    struct hw_pool pool = arena_pool(arena);
    struct hw_str message = hw_json_quote(&pool, hw_cstr(why->message));
    struct error *reason = arena_alloc(arena, sizeof(*reason));

    *reason = sqlstate_discreet(why);
    delivery->outcome = outcome;
    delivery->reason = reason;
    delivery->note = arena_printf(arena, "{\"code\":\"%s\",\"error\":%.*s}",
                                  why->code, (int) message.len, message.data);
    delivery->delay_ms =
        outcome == OUTCOME_FAILED
            ? backoff_ms(to->policy->backoff, delivery->attempts + 1)
        : outcome == OUTCOME_POSTPONED ? backoff_ms(TRANSIENT, 3)
                                       : 0;
}

void delivery_blame(struct delivery *delivery, const struct destination *to,
                    const struct error *why, struct arena *arena)
{
    if (delivery->outcome == OUTCOME_FAILED) {
        delivery->chained = false;
    } else {
        delivery_fail(delivery, to, OUTCOME_FAILED, why, arena);
    }
}

static void send_outcomes(struct db *db, const struct destination *to,
                          int64_t holder, struct deliveries all)
{
    struct array ids = { 0 };
    struct array outcomes = { 0 };
    struct array delays = { 0 };
    struct array notes = { 0 };

    for (size_t i = 0; i < all.count; i++) {
        array_add(&ids, all.items[i]->id);
        array_add(&outcomes, hw_cstr(outcome_names[all.items[i]->outcome]));
        array_add_int(&delays, all.items[i]->delay_ms);
        array_add(&notes, hw_cstr(all.items[i]->note));
    }
    db_send(db,
            "SELECT * FROM hookwell.settle($1, $2, nullif($3::bigint, 0), $4,"
            " $5, $6, $7, $8)",
            "ssiiaaaa", to->queue->name, to->name, holder, to->policy->attempts,
            &ids, &outcomes, &delays, &notes);
}

static int read_fates(struct db *db, struct deliveries all, struct error *err)
{
    PGresult *fates = db_wait(db, err);

    for (int i = 0; i < PQntuples(fates); i++) {
        all.items[db_int(fates, i, 0)]->fate = db_int(fates, i, 1) ? FATE_DEAD
                                               : db_int(fates, i, 2)
                                                   ? FATE_DOWN
                                                   : FATE_WAITS;
    }
    return db_done(fates);
}

static bool may_end_job(const struct delivery *delivery)
{
    return delivery->chained
           && (delivery->outcome == OUTCOME_DONE
               || delivery->outcome == OUTCOME_FAILED);
}

int deliveries_settle(struct db *db, const struct destination *to,
                      int64_t holder, struct deliveries all,
                      struct arena *arena, struct error *err)
{
    struct insertion steps = {
        .db = db, .name = to->queue->name, .queue = to->queue, .arena = arena
    };
    struct array ended = { 0 };
    bool chained = false;
    bool failed = false;

    for (size_t i = 0; i < all.count; i++) {
        chained = chained || may_end_job(all.items[i]);
        failed = failed || all.items[i]->reason != NULL;
    }
    if (chained) {
        insert_enter(&steps);
    }
    if (all.count > 0) {
        send_outcomes(db, to, holder, all);
    }

    /* Without a wait here, the locks last no longer than the commit does. */
    if (failed && read_fates(db, all, err) != 0) {
        return -1;
    }
    for (size_t i = 0; i < all.count; i++) {
        if (may_end_job(all.items[i])) {
            array_add(&ended, all.items[i]->id);
        }
    }
    return chained ? insert_next_steps(&steps, &ended, err) : 0;
}

void deliveries_report(struct drainer *drainer, const struct destination *to,
                       struct deliveries all)
{
    struct subject subject = { to->queue->name, to->name, { 0 } };
    bool chained = false;

    for (size_t i = 0; i < all.count; i++) {
        const struct delivery *delivery = all.items[i];

        chained = chained || may_end_job(delivery);
        if (delivery->reason == NULL || delivery->fate == FATE_UNKNOWN
            || delivery->outcome == OUTCOME_ALONE) {
            continue;
        }
        subject.id =
            delivery->fate == FATE_DOWN ? hw_str(NULL, 0) : delivery->id;
        log_error(&subject,
                  delivery->fate == FATE_DEAD   ? "dead"
                  : delivery->fate == FATE_DOWN ? "the destination is down"
                                                : "failed, will retry",
                  delivery->reason);
    }
    if (chained) {
        drainer_announce(drainer);
    }
}
