#include "drainer/metrics/exposition.h"

#include "common/version.h"
#include "drainer/inspect/survey.h"

enum scope { SHARD, QUEUE, DESTINATION };

/* Facts in milliseconds become seconds. Names in _total are counters. */
static const struct metric {
    enum scope scope;
    const char *name;
    const char *fact;
    const char *help;
} metrics[] = {
    { SHARD, "redis_used_bytes", "used_bytes",
      "Memory that counts to maxmemory" },
    { SHARD, "redis_max_bytes", "max_bytes", "maxmemory; 0 for none" },

    { QUEUE, "backlog", "backlog", "Events in Redis that are not yet stored" },
    { QUEUE, "oldest_seconds", "oldest_ms", "Age of the oldest of them" },
    { QUEUE, "lag_seconds", "lag_ms",
      "The same, of those not waiting to retry" },
    { QUEUE, "stream_length", "length",
      "Entries, with those kept for other groups" },
    { QUEUE, "retrying", "retrying", "Refused events that wait to retry" },
    { QUEUE, "dead_letters", "dead", "Dead letters" },
    { QUEUE, "queue_paused", "paused", "Whether storing is paused" },
    { QUEUE, "store_down_seconds", "down_ms",
      "How long Postgres has refused every event" },
    { QUEUE, "stored_total", "stored_total", "Events stored" },
    { QUEUE, "duplicates_total", "duplicates_total", "Repeats left out" },
    { QUEUE, "conflicts_total", "conflicts_total",
      "Repeats with another body" },
    { QUEUE, "unversioned_total", "unversioned_total",
      "Events without a readable version" },
    { QUEUE, "store_failures_total", "refusals_total",
      "Attempts spent on storing" },
    { QUEUE, "died_total", "dead_total", "Events that became dead letters" },
    { QUEUE, "lost_total", "lost_total",
      "Unfinished entries that something else deleted" },
    { QUEUE, "vanished_total", "vanished_total",
      "Times that the stream vanished" },
    { QUEUE, "batches_total", "batches_total", "Batches stored" },
    { QUEUE, "batch_seconds_total", "batch_ms_total", "Time spent on them" },

    { DESTINATION, "deliveries_due", "due", "Deliveries that may run now" },
    { DESTINATION, "due_lag_seconds", "lag_ms",
      "How long the oldest has been due" },
    { DESTINATION, "deliveries_later", "later", "Delayed jobs and retries" },
    { DESTINATION, "deliveries_held", "held",
      "Deliveries behind another of their key" },
    { DESTINATION, "deliveries_dead", "dead", "Dead deliveries" },
    { DESTINATION, "held_keys", "held_keys", "Keys held by a dead event" },
    { DESTINATION, "destination_paused", "paused",
      "Whether delivering is paused" },
    { DESTINATION, "destination_down_seconds", "down_ms",
      "How long it has been down" },
    { DESTINATION, "delivered_total", "delivered_total",
      "Tries that succeeded" },
    { DESTINATION, "delivery_failures_total", "failed_total",
      "Tries that failed" },
};

static void declare(struct buffer *out, const char *name, const char *help)
{
    buffer_printf(out, "# HELP hookwell_%s %s.\n# TYPE hookwell_%s %s\n", name,
                  help, name, strstr(name, "_total") ? "counter" : "gauge");
}

/* `opening` is "{" or ",". */
static void add_label(struct buffer *out, const char *opening, const char *name,
                      const char *value)
{
    buffer_printf(out, "%s%s=\"", opening, name);
    for (; value != NULL && *value != '\0'; value++) {
        if (strchr("\\\"\n", *value) != NULL) {
            buffer_append(out, "\\", 1);
        }
        buffer_append(out, *value == '\n' ? "n" : value, 1);
    }
    buffer_append(out, "\"", 1);
}

static void write_sample(struct buffer *out, const struct metric *metric,
                         const json_t *row)
{
    const json_t *fact = json_object_get(row, metric->fact);
    double value = json_is_true(fact) ? 1 : json_number_value(fact);

    /* Unknown, as its server is out of reach; a null is just nothing. */
    if (fact == NULL) {
        return;
    }
    buffer_printf(out, "hookwell_%s", metric->name);
    if (metric->scope == DESTINATION) {
        add_label(out, "{", "queue", fact_text(row, "queue"));
        add_label(out, ",", "destination", fact_text(row, "name"));
    } else {
        add_label(out, "{", metric->scope == QUEUE ? "queue" : "server",
                  fact_text(row, "name"));
    }
    buffer_printf(out, "} %.15g\n",
                  strstr(metric->fact, "_ms") ? value / 1000 : value);
}

static void write_requests(struct buffer *out, const json_t *survey)
{
    json_t *queue;
    json_t *one;

    declare(out, "requests_total", "Requests at nginx, by $hookwell_result");
    for (size_t i = 0; (queue = fact_at(survey, "queues", i)) != NULL; i++) {
        for (size_t n = 0; (one = fact_at(queue, "requests", n)); n++) {
            buffer_printf(out, "hookwell_requests_total");
            add_label(out, "{", "queue", fact_text(queue, "name"));
            add_label(out, ",", "result", fact_text(one, "result"));
            buffer_printf(out, "} %.15g\n", fact_real(one, "count"));
        }
    }
}

static void write_gauge(struct buffer *out, const char *name, const char *help,
                        int64_t value)
{
    declare(out, name, help);
    buffer_printf(out, "hookwell_%s %lld\n", name, (long long) value);
}

void exposition_write(struct buffer *out, const json_t *survey,
                      int64_t taken_ms)
{
    const json_t *lists[] = {
        [SHARD] = json_object_get(json_object_get(survey, "redis"), "shards"),
        [QUEUE] = json_object_get(survey, "queues"),
        [DESTINATION] = json_object_get(survey, "destinations"),
    };
    int64_t alive = 0;
    json_t *row;

    for (size_t i = 0; (row = fact_at(survey, "drainers", i)) != NULL; i++) {
        alive += fact_is(row, "alive");
    }
    declare(out, "build_info", "This drainer's version");
    buffer_printf(out, "hookwell_build_info{version=\"" HW_VERSION "\"} 1\n");
    write_gauge(out, "survey_timestamp_seconds", "When these figures were read",
                taken_ms / 1000);
    write_gauge(out, "redis_up", "Whether this drainer can read Redis",
                survey_has(survey, "redis"));
    write_gauge(out, "postgres_up", "Whether this drainer can read Postgres",
                survey_has(survey, "postgres"));
    if (survey_has(survey, "redis")) {
        write_gauge(out, "drainers", "Drainers with a recent heartbeat", alive);
    }
    write_requests(out, survey);

    for (size_t m = 0; m < HW_COUNT(metrics); m++) {
        declare(out, metrics[m].name, metrics[m].help);
        for (size_t i = 0; (row = json_array_get(lists[metrics[m].scope], i));
             i++) {
            write_sample(out, &metrics[m], row);
        }
    }
}
