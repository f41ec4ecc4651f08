/* The drainer's settings: defaults, then file, environment and options. */

#ifndef CONFIG_CONFIG_H
#define CONFIG_CONFIG_H

#include <jansson.h>

#include "common/schemes/scheme.h"
#include "drainer/base/clock.h"
#include "drainer/base/file.h"
#include "drainer/base/log.h"
#include "drainer/base/memory.h"

enum on_dead { ON_DEAD_HOLD, ON_DEAD_SKIP };
enum missed { MISSED_ONCE, MISSED_SKIP };

/* What queues inherit from the top of the file, and endpoints from a queue. */
struct policy {
    int64_t batch_size;
    int64_t batch_wait_ms;
    int64_t attempts;
    struct backoff backoff;
    int64_t timeout_ms;
    int64_t claim_after_ms;
    double rate; /* events a second; 0 for no limit */
    int64_t concurrency;
    enum on_dead on_dead;
    bool payload;
    int64_t keep_ms; /* 0 for ever */
};

struct endpoint {
    const char *name; /* without its queue's; never "apply" */
    const char *url;
    struct hw_verifier signer; /* from secret_file */
    struct strings types;      /* with * and ?; none takes every type */
    struct strings headers;    /* "Name: value", from header(_file) */
    struct policy policy;
};

struct queue {
    const char *name; /* NULL in the default queue */
    const char *apply;
    const char *key; /* selectors */
    const char *version;
    struct strings rank; /* fnmatch() patterns, lowest rank first */
    struct endpoint *endpoints;
    size_t endpoint_count;
    struct policy policy;
};

struct schedule {
    const char *name;
    const char *cron;
    const char *timezone; /* "UTC" unless set */
    const char *queue;
    const char *type;    /* the name unless set */
    const char *payload; /* "{}" unless set */
    enum missed missed;
};

/* Never changes once loaded, so threads share it. Strings may be NULL. */
struct config {
    const char *path;
    const char *redis;
    const char *database;
    const char *listen;
    const char *alert_url;
    int64_t alert_after_ms;
    enum log_format log_format;
    int64_t connections;
    struct queue default_queue;
    struct queue *queues;
    size_t queue_count;
    struct schedule *schedules;
    size_t schedule_count;
    json_t *rules; /* see rules.h */
    struct arena arena;
};

/* What the command line gave. Any may be NULL. */
struct config_sources {
    const char *path;
    const char *redis;
    const char *database;
    const char *listen;
};

struct config *config_load(const struct config_sources *sources,
                           struct error *err);
void config_free(struct config *config);

/* The queue's section, or the default queue. */
const struct queue *config_queue(const struct config *config, const char *name);

#endif
