#include "drainer/inspect/advice.h"

#include <curl/curl.h>

#include "drainer/base/number.h"

enum {
    SKEW_MS_MAX = 2000,
    POSTGRES_MIN = 140000,
    SHORT_LIFE_MS = 60000,
    SENDERS_RETRY_MS = 3 * 24 * 3600 * 1000, /* Stripe's three days */
};

void advise_on_durability(struct findings *out,
                          const struct hw_durability *facts)
{
    char text[HW_DURABILITY_TEXT_MAX];

    switch (hw_durability_judge(facts, true)) {
    case HW_SAFE:
        finding(out, LEVEL_OK, "durability",
                "syncs each write to disk, and evicts no stream");
        break;
    case HW_UNSAFE:
        finding(out, LEVEL_PROBLEM, "durability", "can forget events: %s",
                hw_durability_problem(facts, true, text));
        finding_fix(out, "%s", hw_durability_fix(facts, true, text));
        break;
    case HW_SAFETY_UNKNOWN:
        finding(out, LEVEL_WARNING, "durability",
                "will not say whether it syncs each write to disk");
        finding_fix(out, "allow CONFIG GET; on a managed service, check its "
                         "console and set hookwell_durability trust in nginx");
        break;
    }
}

void advise_on_memory(struct findings *out, int64_t max_bytes)
{
    if (max_bytes > 0) {
        finding(out, LEVEL_OK, "maxmemory", "holds a backlog of up to %s",
                say_bytes(out, max_bytes));
        return;
    }
    finding(out, LEVEL_WARNING, "maxmemory",
            "has no maxmemory, so a long backlog gets it killed rather than "
            "senders refused");
    finding_fix(out, "CONFIG SET maxmemory SIZE, about half of its RAM; then "
                     "CONFIG REWRITE");
}

void advise_on_clock(struct findings *out, int64_t before_ms, int64_t theirs_ms,
                     int64_t after_ms)
{
    int64_t skew_ms = max_i64(before_ms - theirs_ms, theirs_ms - after_ms);

    if (skew_ms > SKEW_MS_MAX) {
        finding(out, LEVEL_WARNING, "clock",
                "its clock is %s %s this machine's, which shifts ages and "
                "delayed jobs",
                say_duration(out, skew_ms),
                theirs_ms > after_ms ? "ahead of" : "behind");
        finding_fix(out, "run NTP on both");
    }
}

static void advise_on_server(struct findings *out, const json_t *facts)
{
    if (fact_int(facts, "version_number") < POSTGRES_MIN) {
        finding(out, LEVEL_PROBLEM, "version", "version %s is too old",
                fact_text(facts, "version"));
        finding_fix(out, "use Postgres 14 or later");
    } else {
        finding(out, LEVEL_OK, "version", "version %s, in UTF8",
                fact_text(facts, "version"));
    }
    if (!fact_is(facts, "fsync")) {
        finding(out, LEVEL_PROBLEM, "fsync",
                "fsync is off, so a power cut can lose stored events");
        finding_fix(out,
                    "ALTER SYSTEM SET fsync = on; SELECT pg_reload_conf()");
    }
    if (!fact_is(facts, "autovacuum")) {
        finding(out, LEVEL_WARNING, "autovacuum",
                "autovacuum is off, so delivering gets slower and slower");
        finding_fix(out, "ALTER SYSTEM SET autovacuum = on; "
                         "SELECT pg_reload_conf()");
    }
}

bool advise_on_postgres(struct findings *out, const json_t *facts)
{
    const char *role = fact_text(facts, "role");
    bool has_schema = fact_is(facts, "has_schema");

    advise_on_server(out, facts);
    if (fact_text(facts, "row_security") != NULL) {
        finding(out, LEVEL_PROBLEM, "row_security",
                "row-level security applies to %s on %s, where a drainer "
                "needs every row",
                role, fact_text(facts, "row_security"));
        finding_fix(out, "ALTER ROLE %s BYPASSRLS, or let it own the tables",
                    role);
    }
    if (has_schema && fact_text(facts, "denied") == NULL) {
        finding(out, LEVEL_OK, "rights", "%s has the rights that it needs",
                role);
        return true;
    }
    if (has_schema) {
        finding(out, LEVEL_PROBLEM, "rights", "%s lacks rights on %s", role,
                fact_text(facts, "denied"));
        finding_fix(out,
                    "have their owner run the GRANT lines of hookwell "
                    "migrate --print --grant %s",
                    role);
    } else if (fact_is(facts, "may_create")) {
        finding(out, LEVEL_NOTE, "schema",
                "has no hookwell schema yet; the first drainer makes it");
    } else {
        finding(out, LEVEL_PROBLEM, "rights",
                "has no hookwell schema, and %s may not make it", role);
        finding_fix(out,
                    "have an administrator run the output of hookwell "
                    "migrate --print --grant %s",
                    role);
    }
    return false;
}

static void advise_on_retries(struct findings *out, const struct policy *policy)
{
    int64_t life_ms = 0;

    for (int failures = 1; failures < policy->attempts; failures++) {
        life_ms += backoff_most_ms(policy->backoff, failures);
    }
    if (policy->attempts == 1) {
        finding(out, LEVEL_WARNING, "retries",
                "an event is dead at its first failure");
    } else {
        finding(out, life_ms < SHORT_LIFE_MS ? LEVEL_WARNING : LEVEL_OK,
                "retries",
                "an event that keeps failing is dead after %d attempts, which "
                "take up to %s",
                (int) policy->attempts, say_duration(out, life_ms));
    }
    if (life_ms < SHORT_LIFE_MS) {
        finding_fix(out, "to outlast a restart, raise attempts or backoff");
    }
}

static void advise_on_keep(struct findings *out, const struct policy *policy)
{
    if (policy->keep_ms > 0 && policy->keep_ms < SENDERS_RETRY_MS) {
        finding(out, LEVEL_WARNING, "keep",
                "ids are forgotten after %s, so a later repeat is stored again",
                say_duration(out, policy->keep_ms));
        finding_fix(out, "make keep longer than the sender's retries, which "
                         "often last three days");
    }
}

static bool leaves_in_clear(const char *url)
{
    CURLU *parsed = curl_url();
    char *host = NULL;
    bool clear = strncasecmp(url, "http:", 5) == 0
                 && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK
                 && curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK
                 && strcasecmp(host, "localhost") != 0
                 && strcmp(host, "[::1]") != 0 && strncmp(host, "127.", 4) != 0;

    curl_free(host);
    curl_url_cleanup(parsed);
    return clear;
}

static void advise_on_endpoint(struct findings *out,
                               const struct endpoint *endpoint)
{
    advise_on_retries(out, &endpoint->policy);
    if (leaves_in_clear(endpoint->url)) {
        finding(out, LEVEL_WARNING, "plain_http",
                "events leave this machine unencrypted");
        finding_fix(out, "use an https URL, unless the network is private");
    }
}

void advise_on_settings(struct findings *out, const struct config *config)
{
    out->subject = config->queue_count > 0 ? "other queues" : "every queue";
    advise_on_retries(out, &config->default_queue.policy);
    advise_on_keep(out, &config->default_queue.policy);
    for (size_t i = 0; i < config->queue_count; i++) {
        const struct queue *queue = &config->queues[i];

        out->subject = queue->name;
        advise_on_retries(out, &queue->policy);
        advise_on_keep(out, &queue->policy);
        for (size_t n = 0; n < queue->endpoint_count; n++) {
            out->subject = arena_printf(&out->arena, "%s/%s", queue->name,
                                        queue->endpoints[n].name);
            advise_on_endpoint(out, &queue->endpoints[n]);
        }
    }
}
