#include "drainer/deliver/endpoints.h"

#include "drainer/base/number.h"
#include "drainer/deliver/caller.h"
#include "drainer/deliver/tempo.h"

enum {
    BODY_BYTES_MAX = 32 * 1024 * 1024, /* held for one endpoint */
    STOP_GRACE_MS = 10000,
    AGENDA_MS_MIN = 10, /* calls end far more often, and each rings the bell */
    QUEUE_TURN_MS = 20, /* of a round, however many endpoints a queue has */
    LOCK_WAIT_MS = 400, /* while every other endpoint waits too */
};

/* What a queue's endpoints share. Times are monotonic. */
struct share {
    int64_t spent_ms; /* in this round */
    int64_t rest_until;
    int failures;
};

/* This drainer's dealings with one endpoint. */
struct account {
    TAILQ_ENTRY(account) link;
    struct outlet outlet;
    struct destination to;
    struct share *share;
    bool active;      /* on the agenda */
    int64_t ready_at; /* when the agenda has work for it */
    int64_t dealt_at;
    struct calls unsettled;
};

TAILQ_HEAD(accounts, account);

struct clerk {
    struct drainer *drainer;
    struct caller caller;
    struct accounts accounts; /* whoever was served longest ago comes first */
    int64_t agenda_at;        /* not to be read again before, while busy */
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
    struct share *share = NULL;
    struct account *account;

    TAILQ_FOREACH (account, &clerk->accounts, link) {
        if (strcmp(account->to.queue->name, to->queue->name) == 0) {
            share = account->share;
            if (strcmp(account->to.name, to->name) == 0) {
                return account;
            }
        }
    }
    account = arena_calloc(&clerk->arena, 1, sizeof(*account));
    account->share =
        share != NULL ? share : arena_calloc(&clerk->arena, 1, sizeof(*share));
    calls_init(&account->unsettled);
    caller_add(&clerk->caller, &account->outlet);
    TAILQ_INSERT_HEAD(&clerk->accounts, account, link);
    return account;
}

static void read_agenda(struct clerk *clerk)
{
    int64_t began = monotonic_ms();
    struct arena arena = { 0 };
    struct account *account;
    struct agenda agenda;
    struct error err;
    int64_t now;

    if (agenda_read(clerk->drainer, false, &arena, &agenda, &err) != 0) {
        pool_report(clerk->drainer->pool, NULL, "cannot look for work", &err);
    }
    now = monotonic_ms();
    clerk->agenda_at =
        now + min_i64(AGENDA_MS_MIN + 2 * (now - began), AGENDA_IDLE_MS);
    TAILQ_FOREACH (account, &clerk->accounts, link) {
        account->active = false;
    }
    for (size_t i = 0; i < agenda.count; i++) {
        account = account_of(clerk, &agenda.errands[i].to);
        account->to = agenda.errands[i].to;
        account->active = true;
        account->ready_at = now + agenda.errands[i].wait_ms;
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
    db_limit(db, "lock_timeout", LOCK_WAIT_MS);
    if (deliveries_settle(db, to, clerk->drainer->holder, exchange->ended, err)
        == 0) {
        db_send(db,
                "SELECT * FROM hookwell.renew_lease($1, $2, $3, $4, $5, $6,"
                " $7, $8, $9, $10)",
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
        struct call *call = call_new(&account->to, leased, i);

        call->outlet = outlet;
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
 * Settles the finished calls, renews the lease and takes more, all at once.
 * Returns whether it settled or took any.
 */
static bool deal(struct clerk *clerk, struct account *account)
{
    const struct backoff pause = { 20, 1000 };
    struct exchange exchange = { .began = monotonic_ms() };
    struct share *share = account->share;
    struct error err;
    PGresult *leased;
    bool moved;

    plan(clerk, account, &exchange);
    leased = transact(clerk, account, &exchange, &err);
    moved = leased != NULL && exchange.ended.count + PQntuples(leased) > 0;
    if (leased != NULL) {
        deliveries_report(clerk->drainer, &account->to, exchange.ended);
        calls_free(&account->unsettled);
        share->failures = 0;
        account->dealt_at = exchange.began;
        account->ready_at = INT64_MAX;
        hand_over(clerk, account, leased);
    } else {
        deliveries_stall(clerk->drainer, &account->to, "cannot record calls",
                         &err);
        share->rest_until =
            monotonic_ms() + backoff_ms(pause, ++share->failures);
    }
    share->spent_ms += monotonic_ms() - exchange.began;
    PQclear(leased);
    buffer_free(&exchange.busy.text);
    arena_free(&exchange.arena);
    return moved;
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
                   account->share->rest_until);
}

/*
 * Gives each queue's endpoints a short turn. Returns how long to wait. *busy
 * says whether any has calls under way, or still waits for its turn.
 */
static int64_t run_round(struct clerk *clerk, bool *busy)
{
    struct accounts served = TAILQ_HEAD_INITIALIZER(served);
    struct account *next = TAILQ_FIRST(&clerk->accounts);
    int64_t wait_ms = AGENDA_IDLE_MS;
    struct account *account;

    *busy = false;
    while ((account = next) != NULL) {
        next = TAILQ_NEXT(account, link);
        if (account->share->spent_ms < QUEUE_TURN_MS
            && next_deal(clerk, account, busy) <= monotonic_ms()) {
            /* Only the agenda knows when the next delivery is due. */
            bool moved = deal(clerk, account);

            wait_ms = min_i64(wait_ms, moved ? AGENDA_MS_MIN : AGENDA_BUSY_MS);
            TAILQ_REMOVE(&clerk->accounts, account, link);
            TAILQ_INSERT_TAIL(&served, account, link);
        }
    }
    TAILQ_CONCAT(&clerk->accounts, &served, link);
    TAILQ_FOREACH (account, &clerk->accounts, link) {
        account->share->spent_ms = 0;
        wait_ms =
            min_i64(wait_ms, next_deal(clerk, account, busy) - monotonic_ms());
    }
    *busy = *busy || wait_ms <= 0;
    return wait_ms;
}

/* Lets the calls that are under way finish, for a while. */
static void wind_down(struct clerk *clerk, uint64_t *heard)
{
    int64_t deadline = monotonic_ms() + STOP_GRACE_MS;
    struct account *account;
    bool busy = true;

    TAILQ_FOREACH (account, &clerk->accounts, link) {
        account->active = false;
    }
    while (busy && monotonic_ms() < deadline) {
        int64_t wait_ms = run_round(clerk, &busy);

        bell_wait(&clerk->drainer->endpoint_work, heard, busy ? wait_ms : 0);
    }
    caller_stop(&clerk->caller);
    TAILQ_FOREACH (account, &clerk->accounts, link) {
        account->share->failures = 0;
    }
    TAILQ_FOREACH (account, &clerk->accounts, link) {
        if (account->share->failures == 0
            && next_deal(clerk, account, &busy) < INT64_MAX) {
            deal(clerk, account);
        }
        calls_move_all(&account->unsettled, &account->outlet.finished);
        calls_free(&account->unsettled);
    }
}

void endpoints_run(struct worker *worker)
{
    struct clerk clerk = { .drainer = worker->drainer };
    struct bell *bell = &clerk.drainer->endpoint_work;
    uint64_t heard = 0;
    struct error err;
    bool busy = false;

    TAILQ_INIT(&clerk.accounts);
    if (caller_start(&clerk.caller, bell, &err) != 0) {
        drainer_abort(clerk.drainer, &err);
        return;
    }
    while (worker_runs(worker)) {
        int64_t wait_ms = clerk.agenda_at - monotonic_ms();

        if (!busy || wait_ms <= 0) {
            read_agenda(&clerk);
            wait_ms = AGENDA_IDLE_MS;
        }
        bell_wait(bell, &heard, min_i64(wait_ms, run_round(&clerk, &busy)));
    }
    wind_down(&clerk, &heard);
    arena_free(&clerk.arena);
}
