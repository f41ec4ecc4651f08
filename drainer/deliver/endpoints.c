#include "drainer/deliver/endpoints.h"

#include "drainer/base/number.h"
#include "drainer/db/sqlstate.h"
#include "drainer/deliver/caller.h"

enum {
    BODY_BYTES_MAX = 32 * 1024 * 1024, /* held for one endpoint */
    QUICK_CALL_MS = 50,
    STOP_GRACE_MS = 10000,
};

/* This drainer's dealings with one endpoint. Times are monotonic. */
struct account {
    struct outlet outlet;
    struct destination to;
    bool active;      /* on the agenda */
    int64_t ready_at; /* when the agenda has work for it */
    int64_t renew_at;
    int64_t rest_until;
    int failures;
    struct calls unsettled;
    size_t singly; /* how many to settle one at a time, to find a bad one */
};

struct clerk {
    struct drainer *drainer;
    struct caller caller;
    struct account **accounts;
    size_t count;
    int64_t agenda_at;
    struct arena arena;
};

/* What one transaction settles, keeps and asks for. */
struct exchange {
    struct deliveries ended;
    struct array busy;
    int64_t spare;
    int64_t bytes;
    struct arena arena;
};

static struct account *account_of(struct clerk *clerk,
                                  const struct destination *to)
{
    struct account *account;

    for (size_t i = 0; i < clerk->count; i++) {
        account = clerk->accounts[i];
        if (strcmp(account->to.name, to->name) == 0
            && strcmp(account->to.queue->name, to->queue->name) == 0) {
            return account;
        }
    }
    account = arena_calloc(&clerk->arena, 1, sizeof(*account));
    TAILQ_INIT(&account->unsettled);
    caller_add(&clerk->caller, &account->outlet);
    clerk->accounts = arena_grow(&clerk->arena, clerk->accounts, clerk->count,
                                 sizeof(struct account *));
    return clerk->accounts[clerk->count++] = account;
}

static void read_agenda(struct clerk *clerk)
{
    struct arena arena = { 0 };
    struct agenda agenda;
    struct error err;

    if (agenda_read(clerk->drainer, KIND_ENDPOINT, &arena, &agenda, &err)
        != 0) {
        pool_report(clerk->drainer->pool, NULL, "cannot look for work", &err);
    }
    clerk->agenda_at = monotonic_ms();
    for (size_t i = 0; i < clerk->count; i++) {
        clerk->accounts[i]->active = false;
    }
    for (size_t i = 0; i < agenda.count; i++) {
        const struct errand *errand = &agenda.errands[i];
        struct account *account = account_of(clerk, &errand->to);

        account->to = errand->to;
        account->active = true;
        account->ready_at = clerk->agenda_at + errand->wait_ms;
    }
    arena_free(&arena);
}

static void keep_busy(struct exchange *exchange, const struct calls *calls)
{
    const struct call *call;

    TAILQ_FOREACH (call, calls, link) {
        array_add(&exchange->busy, call->delivery.id);
        exchange->bytes -= (int64_t) call->body.len;
    }
}

/*
 * An endpoint that answers quickly gets calls to spare, so that it need not
 * wait for Postgres between one call and the next.
 */
static void plan(struct clerk *clerk, struct account *account,
                 struct exchange *exchange)
{
    const struct policy *policy = account->to.policy;
    struct deliveries *ended = &exchange->ended;
    struct call *call;

    exchange->bytes = account->active ? BODY_BYTES_MAX : 0;
    pthread_mutex_lock(&clerk->caller.lock);
    TAILQ_CONCAT(&account->unsettled, &account->outlet.finished, link);
    keep_busy(exchange, &account->outlet.queued);
    keep_busy(exchange, &account->outlet.running);
    pthread_mutex_unlock(&clerk->caller.lock);

    TAILQ_FOREACH (call, &account->unsettled, link) {
        if (account->singly > 0 && ended->count > 0) {
            array_add(&exchange->busy, call->delivery.id);
            continue;
        }
        ended->items = arena_grow(&exchange->arena, ended->items, ended->count,
                                  sizeof(struct delivery *));
        ended->items[ended->count++] = &call->delivery;
        if (call->delivery.outcome == OUTCOME_DONE
            && call->took_ms < QUICK_CALL_MS && policy->rate == 0) {
            exchange->spare = min_i64(exchange->spare + 2, policy->batch_size);
        }
    }
}

static PGresult *transact(struct clerk *clerk, const struct account *account,
                          struct exchange *exchange, struct error *err)
{
    const struct destination *to = &account->to;
    struct db *db = pool_take(clerk->drainer->pool, err);
    PGresult *leased = NULL;

    if (db == NULL) {
        return NULL;
    }
    db_begin(db, &clerk->drainer->config->default_queue.policy);
    if (deliveries_settle(db, to, clerk->drainer->holder, exchange->ended,
                          &exchange->arena, err)
        == 0) {
        db_send(db,
                "SELECT * FROM hookwell.lease($1, $2, $3, $4, $5, $6, $7, $8,"
                " $9)",
                "ssiiaiifi", to->queue->name, to->name, clerk->drainer->holder,
                to->policy->claim_after_ms, &exchange->busy,
                to->policy->concurrency, exchange->spare, to->policy->rate,
                exchange->bytes);
        leased = db_commit(db, err);
    }
    pool_give(clerk->drainer->pool, db);
    return leased;
}

static void hand_over(struct clerk *clerk, struct account *account,
                      const PGresult *leased, int64_t asked_at)
{
    struct outlet *outlet = &account->outlet;
    struct calls fresh = TAILQ_HEAD_INITIALIZER(fresh);

    for (int i = 0; i < PQntuples(leased); i++) {
        struct call *call = call_new(leased, i);

        call->outlet = outlet;
        call->to = account->to;
        if (call->delivery.outcome == OUTCOME_NONE) {
            TAILQ_INSERT_TAIL(&fresh, call, link);
        } else {
            TAILQ_INSERT_TAIL(&account->unsettled, call, link);
        }
    }
    pthread_mutex_lock(&clerk->caller.lock);
    /* If the lease had lapsed, what it covered may be another's by now. */
    if (monotonic_ms() > outlet->lease_until) {
        outlet_release(outlet);
    }
    TAILQ_CONCAT(&outlet->queued, &fresh, link);
    if (PQntuples(leased) > 0) {
        outlet->slots = (int) db_int(leased, 0, PQnfields(leased) - 1);
    }
    outlet->lease_until = asked_at + account->to.policy->claim_after_ms;
    pthread_mutex_unlock(&clerk->caller.lock);
    caller_wake(&clerk->caller);
}

/* Frees the first so many. */
static void free_calls(struct calls *calls, size_t count)
{
    struct call *next = TAILQ_FIRST(calls);

    for (; next != NULL && count > 0; count--) {
        struct call *call = next;

        next = TAILQ_NEXT(call, link);
        TAILQ_REMOVE(calls, call, link);
        call_free(call);
    }
}

/* Some call's next job cannot be added, however often it is tried. */
static void find_fault(struct account *account, const struct exchange *exchange,
                       const struct error *why)
{
    struct call *call = TAILQ_FIRST(&account->unsettled);

    if (sqlstate_in(why, SQLSTATE_RULES_DIFFER)) {
        TAILQ_FOREACH (call, &account->unsettled, link) {
            if (call->delivery.chained) {
                call->delivery =
                    (struct delivery){ .id = call->delivery.id,
                                       .outcome = OUTCOME_RELEASED };
            }
        }
    } else if (exchange->ended.count > 1) {
        account->singly = exchange->ended.count;
    } else if (exchange->ended.count == 1 && call->delivery.chained) {
        delivery_blame(&call->delivery, &call->to, why, &call->arena);
    }
}

/* Settles the finished calls, renews the lease and takes more, all at once. */
static void deal(struct clerk *clerk, struct account *account)
{
    const struct backoff pause = { 20, 1000 };
    struct subject subject = { account->to.queue->name,
                               account->to.name,
                               { 0 } };
    int64_t began = monotonic_ms();
    struct exchange exchange = { 0 };
    PGresult *leased;
    struct error err;

    plan(clerk, account, &exchange);
    leased = transact(clerk, account, &exchange, &err);
    if (leased != NULL) {
        deliveries_report(clerk->drainer, &account->to, exchange.ended);
        free_calls(&account->unsettled, exchange.ended.count);
        account->singly -= account->singly > 0;
        hand_over(clerk, account, leased, began);
        account->failures = 0;
        account->renew_at = began + account->to.policy->claim_after_ms / 3;
        account->ready_at = INT64_MAX;
    } else {
        pool_report(clerk->drainer->pool, &subject, "cannot record calls",
                    &err);
        if (sqlstate_is_refusal(&err)
            || sqlstate_in(&err, SQLSTATE_RULES_DIFFER)) {
            find_fault(account, &exchange, &err);
        }
        account->rest_until = began + backoff_ms(pause, ++account->failures);
    }
    PQclear(leased);
    buffer_free(&exchange.busy.text);
    arena_free(&exchange.arena);
}

/* When to deal next. *busy says whether any call is queued or running. */
static int64_t next_deal(struct clerk *clerk, struct account *account,
                         bool *busy)
{
    struct outlet *outlet = &account->outlet;
    int64_t at = INT64_MAX;

    pthread_mutex_lock(&clerk->caller.lock);
    if (!account->active) {
        outlet_release(outlet);
    } else if (TAILQ_EMPTY(&outlet->queued)
               && outlet->running_count < account->to.policy->concurrency) {
        at = account->ready_at;
    }
    if (outlet->running_count > 0 || !TAILQ_EMPTY(&outlet->queued)) {
        *busy = true;
        at = min_i64(at, account->renew_at);
    }
    if (!TAILQ_EMPTY(&outlet->finished) || !TAILQ_EMPTY(&account->unsettled)) {
        at = 0;
    }
    pthread_mutex_unlock(&clerk->caller.lock);
    return max_i64(at, account->rest_until);
}

/* Returns how long to wait. *busy says whether any call is under way. */
static int64_t run_round(struct clerk *clerk, bool *busy)
{
    int64_t wait_ms = AGENDA_IDLE_MS;

    *busy = false;
    for (size_t i = 0; i < clerk->count; i++) {
        struct account *account = clerk->accounts[i];

        if (next_deal(clerk, account, busy) <= monotonic_ms()) {
            deal(clerk, account);
            wait_ms = min_i64(wait_ms, AGENDA_BUSY_MS);
        }
        wait_ms =
            min_i64(wait_ms, next_deal(clerk, account, busy) - monotonic_ms());
    }
    return wait_ms;
}

/* Lets the calls that are under way finish, for a while. */
static void wind_down(struct clerk *clerk, uint64_t *heard)
{
    int64_t deadline = monotonic_ms() + STOP_GRACE_MS;
    bool busy = true;

    for (size_t i = 0; i < clerk->count; i++) {
        clerk->accounts[i]->active = false;
    }
    while (busy && monotonic_ms() < deadline) {
        int64_t wait_ms = run_round(clerk, &busy);

        bell_wait(&clerk->drainer->endpoint_work, heard, busy ? wait_ms : 0);
    }
    caller_stop(&clerk->caller);
    for (size_t i = 0; i < clerk->count; i++) {
        clerk->accounts[i]->rest_until = 0;
    }
    run_round(clerk, &busy);
    for (size_t i = 0; i < clerk->count; i++) {
        free_calls(&clerk->accounts[i]->unsettled, SIZE_MAX);
    }
}

void endpoints_run(struct worker *worker)
{
    /* Calls end thousands of times a second, and each rings the bell. */
    const int64_t agenda_ms_min = 10;
    struct clerk clerk = { .drainer = worker->drainer };
    struct bell *bell = &clerk.drainer->endpoint_work;
    uint64_t heard = 0;
    struct error err;
    bool busy = false;

    if (caller_start(&clerk.caller, bell, &err) != 0) {
        drainer_abort(clerk.drainer, &err);
        return;
    }
    while (worker_runs(worker)) {
        if (!busy || monotonic_ms() - clerk.agenda_at >= agenda_ms_min) {
            read_agenda(&clerk);
        }
        bell_wait(bell, &heard, run_round(&clerk, &busy));
    }
    wind_down(&clerk, &heard);
    arena_free(&clerk.arena);
}
