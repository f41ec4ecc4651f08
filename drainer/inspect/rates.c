#include "drainer/inspect/rates.h"

#include <stdio.h>

#include "common/entry.h"

enum { SAMPLE_MS_MIN = 500, SAMPLE_MS_MAX = 60000 };

enum { PATH_SIZE = 2 * HW_QUEUE_NAME_MAX + 2 };

static const char *path_of(const json_t *destination, char path[PATH_SIZE])
{
    snprintf(path, PATH_SIZE, "%s/%s", fact_text(destination, "queue"),
             fact_text(destination, "name"));
    return path;
}

static json_t *sample_queue(const json_t *queue)
{
    json_t *figures = json_object();

    fact_set_int(figures, "backlog", fact_int(queue, "backlog"));
    fact_set_int(figures, "finished",
                 fact_int(queue, "stored_total")
                     + fact_int(queue, "duplicates_total")
                     + fact_int(queue, "dead_total"));
    fact_set_int(figures, "batches", fact_int(queue, "batches_total"));
    fact_set_int(figures, "batch_ms", fact_int(queue, "batch_ms_total"));
    return figures;
}

json_t *rates_sample(const json_t *survey)
{
    json_t *queues = json_object();
    json_t *delivered = json_object();
    char path[PATH_SIZE];
    json_t *item;

    for (size_t i = 0; (item = fact_at(survey, "queues", i)) != NULL; i++) {
        json_object_set_new(queues, fact_text(item, "name"),
                            sample_queue(item));
    }
    for (size_t i = 0; (item = fact_at(survey, "destinations", i)); i++) {
        fact_set_int(delivered, path_of(item, path),
                     fact_int(item, "delivered_total"));
    }
    return json_pack(
        "{sIsoso}", "at_ms",
        (json_int_t) fact_int(json_object_get(survey, "redis"), "now_ms"),
        "queues", queues, "delivered", delivered);
}

static double growth(const json_t *now, const json_t *before, const char *name)
{
    return fact_real(now, name) - fact_real(before, name);
}

static void compare_queue(json_t *queue, const json_t *before, double seconds)
{
    json_t *now = sample_queue(queue);
    double out = growth(now, before, "finished") / seconds;
    double gain = growth(now, before, "backlog") / seconds;
    double batches = growth(now, before, "batches");

    /* The totals start again when Redis loses them. */
    if (out >= 0) {
        fact_set_real(queue, "in_rate", out + gain > 0 ? out + gain : 0);
        fact_set_real(queue, "out_rate", out);
    }
    if (out > 0 && gain < 0 && fact_int(queue, "backlog") > 0) {
        fact_set_int(queue, "catch_up_ms",
                     (int64_t) (1000 * fact_real(queue, "backlog") / -gain));
    }
    if (batches > 0) {
        fact_set_int(queue, "batch_ms",
                     (int64_t) (growth(now, before, "batch_ms") / batches));
    }
    json_decref(now);
}

/* No drainer has sampled: the backlog is all that came since its oldest. */
static void estimate_queue(json_t *queue)
{
    double seconds = fact_real(queue, "lag_ms") / 1000;

    if (seconds >= 1) {
        fact_set_real(queue, "in_rate", fact_real(queue, "backlog") / seconds);
    }
}

static void compare_destination(json_t *destination, const json_t *delivered,
                                double seconds)
{
    char path[PATH_SIZE];
    json_t *before = json_object_get(delivered, path_of(destination, path));
    double gain =
        fact_real(destination, "delivered_total") - json_number_value(before);

    if (before != NULL && gain >= 0) {
        fact_set_real(destination, "rate", gain / seconds);
    }
}

/* Takes the entries to be what fills the server, and to stay their size. */
static void forecast(json_t *shard, const json_t *survey)
{
    double used = fact_real(shard, "used_bytes");
    double room = fact_real(shard, "max_bytes") - used;
    double entries = 0;
    double gain = 0;
    json_t *queue;

    for (size_t i = 0; (queue = fact_at(survey, "queues", i)) != NULL; i++) {
        if (json_equal(json_object_get(queue, "shard"),
                       json_object_get(shard, "name"))) {
            bool pinned =
                fact_int(queue, "length") > fact_int(queue, "backlog");

            entries += fact_real(queue, "length") + fact_real(queue, "dead");
            gain += fact_real(queue, "in_rate")
                    - (pinned ? 0 : fact_real(queue, "out_rate"));
        }
    }
    /* Beside a few entries, Redis's own needs would make them seem huge. */
    if (room > 0 && gain > 0 && entries >= 1000) {
        fact_set_int(shard, "full_in_ms",
                     (int64_t) (1000 * room / (gain * used / entries)));
    }
}

void rates_add(json_t *survey, const json_t *sample)
{
    const json_t *redis = json_object_get(survey, "redis");
    const json_t *before = sample ? sample : json_object_get(survey, "sample");
    int64_t ms = fact_int(redis, "now_ms") - fact_int(before, "at_ms");
    bool usable = ms >= SAMPLE_MS_MIN && ms <= SAMPLE_MS_MAX;
    const json_t *queues = json_object_get(before, "queues");
    json_t *item;

    for (size_t i = 0; (item = fact_at(survey, "queues", i)) != NULL; i++) {
        if (usable && json_object_get(item, "backlog") != NULL) {
            compare_queue(item,
                          json_object_get(queues, fact_text(item, "name")),
                          (double) ms / 1000);
        } else {
            estimate_queue(item);
        }
    }
    for (size_t i = 0; usable && (item = fact_at(survey, "destinations", i));
         i++) {
        compare_destination(item, json_object_get(before, "delivered"),
                            (double) ms / 1000);
    }
    for (size_t i = 0; (item = fact_at(redis, "shards", i)) != NULL; i++) {
        forecast(item, survey);
    }
    json_object_del(survey, "sample");
}
