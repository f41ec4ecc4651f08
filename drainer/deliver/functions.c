#include "drainer/deliver/functions.h"

#include "drainer/base/failure.h"
#include "drainer/base/number.h"
#include "drainer/deliver/apply.h"

enum { FIRST_BATCH_SIZE = 8 };

/* One queue's function. The pairs are indexed by whether a run is alone. */
struct function {
    struct errand errand;
    bool ready[2];
    int running[2];
    int64_t used_ms[2]; /* of the threads' time */
    int64_t batch_size;
    bool suspect; /* its last batch was interrupted */
    bool backlog; /* its last batch left work */
    int failures; /* of whole transactions, in a row */
    int64_t rest_until;
    int64_t asked_at;   /* for pool_begin_suspect() */
    int64_t retries_at; /* until then, its batches are of first tries only */
};

/* What the threads share. Times are monotonic. */
static struct {
    pthread_mutex_t lock;
    struct function **items;
    size_t count;
    int64_t used_ms[2]; /* by the function that was chosen last */
    uint64_t heard;
    int64_t read_at;  /* when the agenda may be read again, while busy */
    int64_t stale_at; /* when it may have more */
    struct arena arena;
} all = { .lock = PTHREAD_MUTEX_INITIALIZER };

int64_t functions_threads(int64_t connections)
{
    return max_i64(connections - 1, 3);
}

static struct function *function_of(const struct queue *queue)
{
    for (size_t i = 0; i < all.count; i++) {
        if (strcmp(all.items[i]->errand.to.queue->name, queue->name) == 0) {
            return all.items[i];
        }
    }
    all.items = arena_grow(&all.arena, all.items, all.count, sizeof(void *));
    all.items[all.count] = arena_calloc(&all.arena, 1, sizeof(struct function));
    all.items[all.count]->batch_size = FIRST_BATCH_SIZE;
    return all.items[all.count++];
}

static void read_agenda(struct drainer *drainer)
{
    int64_t began = monotonic_ms();
    int64_t wait_ms = AGENDA_IDLE_MS;
    struct arena arena = { 0 };
    struct agenda agenda;
    struct error err;

    if (agenda_read(drainer, true, &arena, &agenda, &err) != 0) {
        pool_report(drainer->pool, NULL, "cannot look for work", &err);
    }
    for (size_t i = 0; i < all.count; i++) {
        all.items[i]->ready[false] = all.items[i]->ready[true] = false;
    }
    for (size_t i = 0; i < agenda.count; i++) {
        const struct errand *errand = &agenda.errands[i];
        struct function *function = function_of(errand->to.queue);
        int64_t soonest_ms = min_i64(errand->wait_ms, errand->alone_ms);

        function->errand = *errand;
        function->ready[false] = errand->wait_ms == 0;
        function->ready[true] = errand->alone_ms == 0;
        wait_ms =
            min_i64(wait_ms, soonest_ms > 0 ? soonest_ms : AGENDA_BUSY_MS);
    }
    all.stale_at = monotonic_ms() + wait_ms;
    all.read_at =
        monotonic_ms() + min_i64(4 * (monotonic_ms() - began), AGENDA_IDLE_MS);
    arena_free(&arena);
}

/* The function that has had least time for such runs, or NULL. */
static struct function *choose(const struct drainer *drainer, bool alone)
{
    int64_t most = functions_threads(drainer->config->connections) - 1;
    struct function *chosen = NULL;
    int64_t now = monotonic_ms();

    for (size_t i = 0; i < all.count; i++) {
        struct function *one = all.items[i];

        /* Events that hang leave a thread for the rest of their queue, too. */
        if (one->ready[alone] && one->rest_until <= now
            && one->running[false] + one->running[true] < most
            && (!alone || one->running[true] < most - 1)
            && (chosen == NULL
                || one->used_ms[alone] < chosen->used_ms[alone])) {
            chosen = one;
        }
    }
    return chosen;
}

static struct function *choose_shared(struct drainer *drainer)
{
    struct function *function;

    while ((function = choose(drainer, false)) != NULL && function->suspect
           && !pool_begin_suspect(drainer->pool, &function->asked_at)) {
        function->rest_until = monotonic_ms() + SUSPECT_POLL_MS;
    }
    return function;
}

static struct function *start(struct drainer *drainer,
                              struct application *application)
{
    struct function *function;
    bool alone;

    if (bell_wait(&drainer->apply_work, &all.heard, 0)) {
        all.stale_at = 0;
    }
    if (monotonic_ms() >= all.stale_at
        && (monotonic_ms() >= all.read_at || choose(drainer, false) == NULL)) {
        read_agenda(drainer);
    }
    function = choose(drainer, true);
    alone = function != NULL && pool_reserve(drainer->pool, false);
    if (!alone && (function = choose_shared(drainer)) == NULL) {
        return NULL;
    }
    function->ready[alone] = !alone && function->backlog;
    function->running[alone]++;

    /* Time is shared fairly from now on: none is saved up while idle. */
    all.used_ms[alone] = max_i64(all.used_ms[alone], function->used_ms[alone]);
    function->used_ms[alone] = all.used_ms[alone];
    *application = (struct application){
        .errand = function->errand,
        .wanted = alone ? 1
                        : min_i64(function->batch_size,
                                  function->errand.to.policy->batch_size),
        .began = monotonic_ms(),
        .with_retries = function->retries_at <= monotonic_ms(),
        .alone = alone,
        .suspect = !alone && function->suspect,
    };
    return function;
}

/* A batch may be twice what the last one got through in its time. */
static void end(struct function *function, const struct application *done,
                bool failed)
{
    const struct backoff pause = { 20, 1000 };

    function->running[done->alone]--;
    function->used_ms[done->alone] += monotonic_ms() - done->began + 1;
    function->failures = failed ? function->failures + 1 : 0;
    if (failed) {
        function->rest_until =
            monotonic_ms() + backoff_ms(pause, function->failures);
    }
    if (done->claimed > 0) {
        all.stale_at = 0;
    }
    if (done->alone) {
        return;
    }
    if (done->claimed > 0) {
        function->suspect = done->interrupted;
    }

    /* First tries get as long as retries had, so slow ones take only half. */
    if (done->with_retries) {
        function->retries_at = 2 * monotonic_ms() - done->began;
    } else if (done->claimed == 0) {
        function->retries_at = 0;
    }
    function->backlog =
        done->claimed == done->wanted || done->concluded < done->claimed;
    function->ready[false] = function->backlog && !failed;
    if (function->backlog) {
        function->batch_size = max_i64(2 * done->concluded, 1);
    }
}

void functions_run(struct worker *worker)
{
    struct drainer *drainer = worker->drainer;
    uint64_t heard = 0;

    while (worker_runs(worker)) {
        struct application application;
        struct function *function;
        int64_t stale_at;
        int rc;

        pthread_mutex_lock(&all.lock);
        function = start(drainer, &application);
        stale_at = all.stale_at;
        pthread_mutex_unlock(&all.lock);
        if (function == NULL) {
            bell_wait(&drainer->apply_work, &heard, stale_at - monotonic_ms());
            continue;
        }
        rc = apply_batch(drainer, &application);
        if (application.alone) {
            pool_unreserve(drainer->pool);
        } else if (application.suspect) {
            pool_end_suspect(drainer->pool);
        }
        pthread_mutex_lock(&all.lock);
        end(function, &application, rc != 0);
        pthread_mutex_unlock(&all.lock);
    }
}
