#include "drainer/drain/drain.h"

#include <signal.h>
#include <sys/resource.h>

#include "common/version.h"
#include "drainer/db/sqlstate.h"
#include "drainer/deliver/endpoints.h"
#include "drainer/deliver/functions.h"
#include "drainer/drain/chores.h"
#include "drainer/drain/empty.h"
#include "drainer/drain/prepare.h"
#include "drainer/jobs/schedules.h"
#include "drainer/metrics/heartbeat.h"
#include "drainer/metrics/monitor.h"
#include "drainer/schema/rules.h"
#include "drainer/store/places.h"
#include "drainer/store/store.h"
#include "drainer/stream/catalog.h"

enum {
    EMPTY_POLL_MS = 20,
    STUCK_MS_MAX = 5000,
};

struct supervisor {
    struct drainer drainer;
    const struct config_sources *sources;
    struct config **configs; /* all that were ever in use */
    size_t config_count;
    struct arena arena;
    sigset_t signals;
    atomic_bool reload;
};

static int64_t three_quarters(int64_t connections)
{
    return connections * 3 / 4;
}

static const struct service {
    const char *job;
    void (*run)(struct worker *worker);
    int64_t threads;
    bool early;
    int64_t (*threads_for)(int64_t connections); /* if it depends on that */
} services[] = {
    { "store", reader_run, .threads_for = three_quarters },
    { "retries", retries_run, .threads = 3 },
    { "outbox", outbox_run, .threads = 1 },
    { "places", places_run, .threads = 1 },
    { "apply", functions_run, .threads_for = functions_threads },
    { "endpoints", endpoints_run, .threads = 1 },
    { "schedules", schedules_run, .threads = 1 },
    { "reaper", reaper_run, .threads = 1, .early = true },
    { "pruner", pruner_run, .threads = 1 },
    { "heartbeat", heartbeat_run, .threads = 1, .early = true },
    { "monitor", monitor_run, .threads = 1, .early = true },
};

static void *run_worker(void *argument)
{
    struct worker *worker = argument;

    pthread_setname_np(pthread_self(), worker->job);
    worker->run(worker);
    return NULL;
}

static void hire(struct supervisor *self)
{
    struct drainer *drainer = &self->drainer;

    for (size_t i = 0; i < HW_COUNT(services); i++) {
        int64_t threads =
            services[i].threads > 0
                ? services[i].threads
                : services[i].threads_for(drainer->config->connections);

        for (int n = 0; n < threads; n++) {
            drainer->workers =
                arena_grow(&self->arena, drainer->workers,
                           drainer->worker_count, sizeof(struct worker));
            drainer->workers[drainer->worker_count++] =
                (struct worker){ .drainer = drainer,
                                 .job = services[i].job,
                                 .index = n,
                                 .run = services[i].run,
                                 .early = services[i].early };
        }
    }
}

static void start(struct drainer *drainer, bool early)
{
    struct error err;

    for (size_t i = 0; i < drainer->worker_count; i++) {
        struct worker *worker = &drainer->workers[i];

        if (worker->early != early) {
            continue;
        }
        worker->seen_ms = monotonic_ms();
        if (pthread_create(&worker->thread, NULL, run_worker, worker) != 0) {
            worker->seen_ms = 0;
            error_set(&err, "cannot start a thread");
            drainer_abort(drainer, &err);
        }
    }
}

static void keep_config(struct supervisor *self, struct config *config)
{
    self->configs = arena_grow(&self->arena, self->configs, self->config_count,
                               sizeof(struct config *));
    self->configs[self->config_count++] = config;
    log_set_format(config->log_format);
}

static bool differ(const char *a, const char *b)
{
    return !hw_str_equal(hw_cstr(a), hw_cstr(b));
}

static int adopt(struct drainer *drainer, const struct config *config,
                 struct error *err)
{
    const struct config *old = drainer->config;
    struct db *db;
    int rc;

    if (differ(config->redis, old->redis)
        || differ(config->database, old->database)
        || differ(config->listen, old->listen)
        || config->connections != old->connections) {
        error_set(err, "redis, database, listen and connections are read only "
                       "at the start");
        return error_hint(err, "restart the drainer");
    }
    db = pool_take(drainer->pool, err);
    if (db == NULL) {
        return -1;
    }
    rc = rules_record(db, config, !json_equal(config->rules, old->rules), err);
    pool_give(drainer->pool, db);
    return rc;
}

static void reload(struct supervisor *self)
{
    struct error err;
    struct config *config = config_load(self->sources, &err);

    if (config != NULL && adopt(&self->drainer, config, &err) == 0) {
        keep_config(self, config);
        self->drainer.config = config;
        drainer_announce(&self->drainer);
        log_line(LOG_INFO, NULL, "reloaded the settings");
        return;
    }
    log_error(NULL, "not reloaded; the old settings stay", &err);
    self->reload = self->reload || sqlstate_in(&err, TRANSIENT_SQLSTATES);
    config_free(config);
}

/* A thread of its own, so that a signal is heard whatever else waits. */
static void *await_signals(void *argument)
{
    struct supervisor *self = argument;
    int number;

    while (sigwait(&self->signals, &number) == 0 && number == SIGHUP) {
        log_flush(true); /* or the answer may be folded into an earlier one */
        self->reload = true;
    }
    drainer_stop(&self->drainer);
    return NULL;
}

/* Stops the drainer once it is empty, or has been stuck for a while. */
static void watch_load(struct drainer *drainer, struct redis *redis,
                       int64_t *moving_at)
{
    struct error err;
    enum load load = drainer_load(drainer, redis, &err);

    if (load == LOAD_EMPTY) {
        drainer_stop(drainer);
    } else if (load == LOAD_BUSY) {
        *moving_at = monotonic_ms();
    } else if (monotonic_ms() - *moving_at > STUCK_MS_MAX) {
        drainer_abort(drainer, &err);
    }
}

static void supervise(struct supervisor *self, bool until_empty)
{
    struct drainer *drainer = &self->drainer;
    int64_t moving_at = monotonic_ms();
    struct redis *redis = NULL;
    uint64_t heard = 0;
    struct error err;

    if (until_empty && !(redis = catalog_client(drainer->config, &err))) {
        drainer_abort(drainer, &err);
    }
    while (
        !bell_wait(&drainer->stop, &heard, until_empty ? EMPTY_POLL_MS : 200)) {
        if (atomic_exchange(&self->reload, false)) {
            reload(self);
        }
        if (until_empty) {
            watch_load(drainer, redis, &moving_at);
        }
        log_flush(false);
    }
    redis_free(redis);
}

static int run(struct supervisor *self, bool until_empty, struct error *err)
{
    struct drainer *drainer = &self->drainer;
    pthread_t listener;

    if (pthread_create(&listener, NULL, await_signals, self) != 0) {
        return error_set(err, "cannot start a thread");
    }
    hire(self);
    start(drainer, true);
    if (drainer_prepare(drainer, !until_empty, err) == 0) {
        log_line(LOG_INFO, NULL, "hookwell " HW_VERSION " is draining, as %s",
                 drainer->name);
        start(drainer, false);
        supervise(self, until_empty);
    } else if (!drainer->stopping) {
        drainer_abort(drainer, err);
    }

    for (size_t i = 0; i < drainer->worker_count; i++) {
        if (drainer->workers[i].seen_ms != 0) {
            pthread_join(drainer->workers[i].thread, NULL);
        }
    }
    pthread_kill(listener, SIGINT);
    pthread_join(listener, NULL);
    *err = drainer->abort_reason;
    return drainer->aborted ? -1 : 0;
}

/* Each call needs a socket, and the usual soft limit is only 1,024. */
static void allow_more_files(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

int drain(const struct config_sources *sources, bool until_empty,
          struct error *err)
{
    struct supervisor self = { .sources = sources };
    struct config *config;
    int rc = -1;

    sigemptyset(&self.signals);
    sigaddset(&self.signals, SIGHUP);
    sigaddset(&self.signals, SIGINT);
    sigaddset(&self.signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &self.signals, NULL);
    allow_more_files();

    config = config_load(sources, err);
    if (config != NULL) {
        keep_config(&self, config);
        if (drainer_init(&self.drainer, config, err) == 0) {
            rc = run(&self, until_empty, err);
        }
    }
    pool_free(self.drainer.pool);
    while (self.config_count > 0) {
        config_free(self.configs[--self.config_count]);
    }
    arena_free(&self.arena);
    return rc;
}
