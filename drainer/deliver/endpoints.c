#include "drainer/deliver/endpoints.h"

#include "drainer/base/number.h"
#include "drainer/db/sqlstate.h"
#include "drainer/deliver/caller.h"
#include "drainer/deliver/tempo.h"

enum {
    BODY_BYTES_MAX = 32 * 1024 * 1024, /* held for one endpoint */
    STOP_GRACE_MS = 10000,
    RELOAD_TRIES = 6,   /* about a second's worth */
    AGENDA_MS_MIN = 10, /* calls end far more often, and each rings the bell */
};

/* This drainer's dealings with one endpoint. Times are monotonic. */
struct account {
    struct outlet outlet;
    struct destination to;
    bool active;      /* on the agenda */
    int64_t ready_at; /* when the agenda has work for it */
    int64_t dealt_at;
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
    int64_t began; /* monotonic, so it numbers the request too */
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
    calls_init(&account->unsettled);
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

    TAILQ_FOREACH (call, &calls->list, link) {
        array_add(&exchange->busy, call->delivery.id);
        exchange->bytes -= (int64_t) call->body.len;
    }
}

static void plan(struct clerk *clerk, struct account *account,
                 struct exchange *exchange)
{
    struct deliveries *ended = &exchange->ended;
    int64_t quick = 0;
    struct call *call;

    exchange->bytes = account->active ? BODY_BYTES_MAX : 0;
    pthread_mutex_lock(&clerk->caller.lock);
    calls_move_all(&account->unsettled, &account->outlet.finished);
    keep_busy(exchange, &account->outlet.queued);
    keep_busy(exchange, &account->outlet.running);
    pthread_mutex_unlock(&clerk->caller.lock);

    TAILQ_FOREACH (call, &account->unsettled.list, link) {
        if (account->singly > 0 && ended->count > 0) {
            array_add(&exchange->busy, call->delivery.id);
            continue;
        }
        ended->items = arena_grow(&exchange->arena, ended->items, ended->count,
                                  sizeof(struct delivery *));
        ended->items[ended->count++] = &call->delivery;
        quick += call->delivery.outcome == OUTCOME_DONE
                 && tempo_is_quick(call->took_ms);
    }
    exchange->spare = tempo_spare(quick, account->to.policy);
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
                " $9, $10)",
                "ssiiiaiifi", to->queue->name, to->name, clerk->drainer->holder,
                exchange->began, to->policy->claim_after_ms, &exchange->busy,
                to->policy->concurrency, exchange->spare, to->policy->rate,
                exchange->bytes);
        leased = db_commit(db, err);
    }
    pool_give(clerk->drainer->pool, db);
    return leased;
}

static void hand_over(struct clerk *clerk, struct account *account,
                      const PGresult *leased)
{
    int64_t start_by =
        tempo_start_by(account->dealt_at, monotonic_ms(), account->to.policy);
    struct outlet *outlet = &account->outlet;
    struct calls fresh;

    if (PQntuples(leased) == 0) {
        return;
    }
    calls_init(&fresh);
    for (int i = 0; i < PQntuples(leased); i++) {
        struct call *call = call_new(leased, i);

        call->outlet = outlet;
        call->to = account->to;
        call->start_by = start_by;
        calls_add(call->delivery.outcome == OUTCOME_NONE ? &fresh
                                                         : &account->unsettled,
                  call);
    }
    pthread_mutex_lock(&clerk->caller.lock);
    calls_move_all(&outlet->queued, &fresh);
    outlet->slots = (int) db_int(leased, 0, PQnfields(leased) - 1);
    pthread_mutex_unlock(&clerk->caller.lock);
    caller_wake(&clerk->caller);
}

/*
 * Only a drainer with the recorded rules may add the jobs that follow calls.
 * A reload may be about to bring them; failing that, another must call again.
 * Returns whether it changed anything.
 */
static bool meet_new_rules(struct drainer *drainer, struct account *account)
{
    bool hopeful = !drainer->stopping
                   && (drainer->reloading || account->failures < RELOAD_TRIES);
    const struct queue *queue =
        config_queue(drainer->config, account->to.queue->name);
    bool released = false;
    struct call *call;

    if (queue != account->to.queue && queue->endpoint_count > 0) {
        account->to.queue = queue;
        return true;
    }
    if (hopeful) {
        return false;
    }
    TAILQ_FOREACH (call, &account->unsettled.list, link) {
        if (call->delivery.chained) {
            call->delivery = (struct delivery){ .id = call->delivery.id,
                                                .outcome = OUTCOME_RELEASED };
            released = true;
        }
    }
    return released;
}

/* Some call's next job cannot be added, however often it is tried. */
static void find_fault(struct account *account, const struct exchange *exchange,
                       const struct error *why)
{
    struct call *call = calls_first(&account->unsettled);

    if (exchange->ended.count > 1) {
        account->singly = exchange->ended.count;
    } else if (exchange->ended.count == 1 && call->delivery.chained) {
        delivery_blame(&call->delivery, &call->to, why, &call->arena);
    }
}

/*
 * Settles the finished calls, renews the lease and takes more, all at once.
 * Returns how many it settled or took, or -1.
 */
static int try_deal(struct clerk *clerk, struct account *account,
                    struct error *err)
{
    struct exchange exchange = { .began = monotonic_ms() };
    PGresult *leased;
    int moved = -1;

    plan(clerk, account, &exchange);
    leased = transact(clerk, account, &exchange, err);
    if (leased != NULL) {
        deliveries_report(clerk->drainer, &account->to, exchange.ended);
        calls_free(&account->unsettled, exchange.ended.count);
        account->singly -= account->singly > 0;
        account->failures = 0;
        account->dealt_at = exchange.began;
        hand_over(clerk, account, leased);
        account->ready_at = INT64_MAX;
        moved = (int) exchange.ended.count + PQntuples(leased);
    } else if (sqlstate_is_refusal(err)) {
        find_fault(account, &exchange, err);
    }
    PQclear(leased);
    buffer_free(&exchange.busy.text);
    arena_free(&exchange.arena);
    return moved;
}

/* Returns whether it settled or took any calls. */
static bool deal(struct clerk *clerk, struct account *account)
{
    const struct backoff pause = { 20, 1000 };
    struct subject subject = { account->to.queue->name,
                               account->to.name,
                               { 0 } };
    int64_t began = monotonic_ms();
    struct error err;
    int moved;

    do {
        moved = try_deal(clerk, account, &err);
    } while (moved < 0 && sqlstate_in(&err, SQLSTATE_RULES_DIFFER)
             && meet_new_rules(clerk->drainer, account));
    if (moved < 0) {
        pool_report(clerk->drainer->pool, &subject, "cannot record calls",
                    &err);
        account->rest_until = began + backoff_ms(pause, ++account->failures);
    }
    return moved > 0;
}

/* When to deal next. *busy says whether any call is queued or running. */
static int64_t next_deal(struct clerk *clerk, struct account *account,
                         bool *busy)
{
    struct outlet *outlet = &account->outlet;
    struct standing calls = { .dealt_at = account->dealt_at,
                              .ready_at = account->ready_at };

    pthread_mutex_lock(&clerk->caller.lock);
    if (!account->active) {
        outlet_release(outlet);
        calls.ready_at = INT64_MAX;
    }
    calls.queued = outlet->queued.count;
    calls.running = outlet->running.count;
    calls.finished = outlet->finished.count + account->unsettled.count;
    pthread_mutex_unlock(&clerk->caller.lock);

    *busy = *busy || calls.queued > 0 || calls.running > 0;
    return max_i64(tempo_next_deal(&calls, account->to.policy),
                   account->rest_until);
}

/* Returns how long to wait. *busy says whether any call is under way. */
static int64_t run_round(struct clerk *clerk, bool *busy)
{
    int64_t wait_ms = AGENDA_IDLE_MS;

    *busy = false;
    for (size_t i = 0; i < clerk->count; i++) {
        struct account *account = clerk->accounts[i];

        if (next_deal(clerk, account, busy) <= monotonic_ms()) {
            /* Only the agenda knows when the next delivery is due. */
            bool moved = deal(clerk, account);

            wait_ms = min_i64(wait_ms, moved ? AGENDA_MS_MIN : AGENDA_BUSY_MS);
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
        calls_free(&clerk->accounts[i]->unsettled, SIZE_MAX);
    }
}

void endpoints_run(struct worker *worker)
{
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
        int64_t wait_ms = clerk.agenda_at + AGENDA_MS_MIN - monotonic_ms();

        if (!busy || wait_ms <= 0) {
            read_agenda(&clerk);
            wait_ms = AGENDA_IDLE_MS;
        }
        bell_wait(bell, &heard, min_i64(wait_ms, run_round(&clerk, &busy)));
    }
    wind_down(&clerk, &heard);
    arena_free(&clerk.arena);
}
