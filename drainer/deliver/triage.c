#include "drainer/deliver/triage.h"

#include "drainer/base/number.h"
#include "drainer/db/sqlstate.h"

/* An empty list, with room for all that were claimed. */
static struct deliveries new_list(const struct triage *batch)
{
    return (struct deliveries){ arena_calloc(batch->arena, batch->claimed.count,
                                             sizeof(struct delivery *)),
                                0 };
}

static bool same_key(const struct delivery *a, const struct delivery *b)
{
    return a->key.data != NULL && hw_str_equal(a->key, b->key);
}

struct deliveries triage_runnable(const struct triage *batch)
{
    struct deliveries ready = new_list(batch);
    struct deliveries failed = new_list(batch);

    for (size_t i = 0; i < batch->end; i++) {
        struct delivery *delivery = batch->claimed.items[i];
        bool behind = false;

        for (size_t j = 0; j < failed.count && !behind; j++) {
            behind = same_key(failed.items[j], delivery);
        }
        if (delivery->reason != NULL) {
            failed.items[failed.count++] = delivery;
        } else if (delivery->outcome == OUTCOME_NONE && !behind) {
            ready.items[ready.count++] = delivery;
        }
    }
    return ready;
}

int64_t triage_timeout_ms(const struct triage *batch)
{
    int64_t whole = batch->to->policy->timeout_ms;

    return batch->patient && batch->claimed.count == 1
               ? whole
               : min_i64(whole, APPLY_SHARED_TIMEOUT_MS);
}

void triage_succeeded(struct triage *batch, struct deliveries some, size_t ran)
{
    for (size_t i = 0; i < ran; i++) {
        some.items[i]->outcome = OUTCOME_DONE;
    }
    batch->done = ran;
    batch->cut_short = ran < some.count;
}

/* An event is charged only for what would have happened to it alone. */
static enum outcome judge(const struct triage *batch,
                          const struct delivery *delivery, bool first,
                          const struct error *why)
{
    if (sqlstate_in(why, SQLSTATE_TIMEOUT)) {
        return first
                       && triage_timeout_ms(batch)
                              == batch->to->policy->timeout_ms
                   ? OUTCOME_FAILED
                   : OUTCOME_ALONE;
    }
    if (sqlstate_in(why, SQLSTATE_DEADLOCK)) {
        return delivery->alone ? OUTCOME_FAILED : OUTCOME_ALONE;
    }
    return sqlstate_is_transient(why) ? OUTCOME_POSTPONED : OUTCOME_FAILED;
}

static size_t index_of(const struct triage *batch, const struct delivery *one)
{
    return (size_t) (one - batch->claimed.items[0]);
}

/*
 * A failure undoes the run, so the events before it go again, and the rest wait
 * for another batch. Without a culprit, the first half goes again.
 */
void triage_failed(struct triage *batch, struct deliveries some, int64_t ran,
                   const struct error *why)
{
    /* A timeout may strike just after the last call. */
    int64_t at = min_i64(max_i64(ran, 0), (int64_t) some.count - 1);
    struct delivery *culprit = some.items[at];

    batch->timed_out |= sqlstate_in(why, SQLSTATE_TIMEOUT);
    if (ran < 0 && some.count > 1) {
        batch->end = index_of(batch, some.items[some.count / 2]);
        return;
    }
    delivery_fail(culprit, batch->to, judge(batch, culprit, at == 0, why), why,
                  batch->arena);
    if (at > 0) {
        batch->end = index_of(batch, culprit);
    }
}

/* A failure counts only if its key's earlier events have all finished. */
struct deliveries triage_concluded(const struct triage *batch)
{
    struct delivery **all = batch->claimed.items;
    struct deliveries ended = new_list(batch);

    for (size_t i = 0; i < batch->claimed.count; i++) {
        bool counts = all[i]->outcome != OUTCOME_NONE;

        for (size_t j = 0; all[i]->reason != NULL && j < i && counts; j++) {
            counts = !same_key(all[j], all[i])
                     || all[j]->outcome == OUTCOME_DONE
                     || all[j]->outcome == OUTCOME_CANCELLED;
        }
        if (counts) {
            ended.items[ended.count++] = all[i];
        }
    }
    return ended;
}

void triage_adapt(const struct triage *batch, int64_t took_ms,
                  struct pace *pace)
{
    int64_t done = (int64_t) batch->done;

    if (batch->timed_out) {
        pace->batch_size = 1;
        pace->slow_runs++;
    } else if (batch->cut_short) {
        pace->batch_size = done;
    } else if (batch->done < batch->claimed.count) {
        pace->batch_size = min_i64(pace->batch_size,
                                   max_i64(2 * done, APPLY_FIRST_BATCH_SIZE));
    } else if (done == pace->batch_size && took_ms < APPLY_BATCH_MS / 2) {
        pace->batch_size = 2 * done;
    }
    if (done > 0 && (batch->timed_out || took_ms < APPLY_SHARED_TIMEOUT_MS)) {
        pace->slow_runs = 0;
    }
}
