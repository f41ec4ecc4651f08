#include "drainer/config/settings.h"

#include "drainer/base/text.h"
#include "drainer/config/values.h"

#define TOP(member) .scopes = IN_TOP, .offset = offsetof(struct config, member)
#define QUEUE(member)                                                          \
    .scopes = IN_QUEUE, .offset = offsetof(struct queue, member)
#define ENDPOINT(member)                                                       \
    .scopes = IN_ENDPOINT, .offset = offsetof(struct endpoint, member)
#define SCHEDULE(member)                                                       \
    .scopes = IN_SCHEDULE, .offset = offsetof(struct schedule, member)
#define POLICY(member, down_to)                                                \
    .scopes = IN_TOP | IN_QUEUE | (down_to), .inherited = true,                \
    .offset = offsetof(struct policy, member)

const struct setting settings[] = {
    { "redis", TOP(redis), .parse = value_redis_url },
    { "database", TOP(database), .parse = value_database_url },
    { "connections", TOP(connections), .parse = value_integer, .initial = "4",
      .min = "2", .max = "256" },
    { "listen", TOP(listen), .parse = value_address },
    { "alert_url", TOP(alert_url), .parse = value_http_url },
    { "alert_after", TOP(alert_after_ms), .parse = value_duration,
      .initial = "1m", .min = "100ms", .max = "1d" },
    { "log_format", TOP(log_format), .parse = value_word, .initial = "text",
      .words = "text|json" },

    { "batch_size", POLICY(batch_size, IN_QUEUE), .parse = value_integer,
      .initial = "1000", .min = "1", .max = "10000" },
    { "batch_wait", POLICY(batch_wait_ms, IN_QUEUE), .parse = value_duration,
      .initial = "0", .min = "0", .max = "1m" },
    { "payload", POLICY(payload, IN_QUEUE), .parse = value_yes_no,
      .initial = "yes" },
    { "keep", POLICY(keep_ms, IN_QUEUE), .parse = value_age,
      .initial = "forever", .min = "1s", .max = "36500d" },
    { "attempts", POLICY(attempts, IN_ENDPOINT), .parse = value_integer,
      .initial = "10", .min = "1", .max = "10000" },
    { "backoff", POLICY(backoff, IN_ENDPOINT), .parse = value_backoff,
      .initial = "15s..1h", .min = "1ms", .max = "30d" },
    { "timeout", POLICY(timeout_ms, IN_ENDPOINT), .parse = value_duration,
      .initial = "20s", .min = "100ms", .max = "7d" },
    { "claim_after", POLICY(claim_after_ms, IN_ENDPOINT),
      .parse = value_duration, .initial = "30s", .min = "100ms", .max = "1d" },
    { "rate", POLICY(rate, IN_ENDPOINT), .parse = value_rate, .initial = "none",
      .min = "0.0001", .max = "10000000" },
    { "concurrency", POLICY(concurrency, IN_ENDPOINT), .parse = value_integer,
      .initial = "32", .min = "1", .max = "10000" },
    { "on_dead", POLICY(on_dead, IN_ENDPOINT), .parse = value_word,
      .initial = "hold", .words = "hold|skip" },

    { "apply", QUEUE(apply), .parse = value_text },
    { "key", QUEUE(key), .parse = value_selectors },
    { "version", QUEUE(version), .parse = value_selector },
    { "rank", QUEUE(rank), .parse = value_patterns },

    { "url", ENDPOINT(url), .parse = value_http_url, .required = true },
    { "secret_file", ENDPOINT(signer), .parse = value_secret_file,
      .required = true },
    { "types", ENDPOINT(types), .parse = value_patterns },
    { "header", ENDPOINT(headers), .parse = value_header, .repeats = true },
    { "header_file", ENDPOINT(headers), .parse = value_header_file,
      .repeats = true },

    { "cron", SCHEDULE(cron), .parse = value_cron, .required = true },
    { "timezone", SCHEDULE(timezone), .parse = value_zone, .initial = "UTC" },
    { "queue", SCHEDULE(queue), .parse = value_queue, .required = true },
    { "type", SCHEDULE(type), .parse = value_text },
    { "payload", SCHEDULE(payload), .parse = value_json, .initial = "{}" },
    { "missed", SCHEDULE(missed), .parse = value_word, .initial = "once",
      .words = "once|skip" },
    { 0 },
};

static const char *place(unsigned scopes)
{
    switch (scopes) {
    case IN_TOP:
        return "at the top of the file, before any heading";
    case IN_QUEUE:
        return "under [queue NAME]";
    case IN_ENDPOINT:
        return "under [endpoint QUEUE/NAME]";
    case IN_SCHEDULE:
        return "under [schedule NAME]";
    default:
        return "at the top of the file, or under [queue NAME]";
    }
}

const struct setting *setting_find(const char *name, enum scope scope,
                                   struct error *err)
{
    const struct setting *elsewhere = NULL;
    struct guess guess = { .typed = name };

    for (const struct setting *setting = settings; setting->name; setting++) {
        if (strcmp(setting->name, name) != 0) {
            continue;
        }
        if ((setting->scopes & scope) != 0) {
            return setting;
        }
        elsewhere = elsewhere == NULL ? setting : elsewhere;
    }
    if (elsewhere != NULL) {
        error_set(err, "\"%s\" does not belong here", name);
        error_hint(err, "put it %s", place(elsewhere->scopes));
        return NULL;
    }
    for (const struct setting *setting = settings; setting->name; setting++) {
        guess_consider(&guess, setting->name);
    }
    error_set(err, "unknown setting \"%s\"", name);
    guess_hint(&guess, "docs/settings.md lists the settings", err);
    return NULL;
}
