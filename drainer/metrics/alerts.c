#include "drainer/metrics/alerts.h"

#include <stdlib.h>

#include "drainer/deliver/call.h"
#include "drainer/inspect/findings.h"
#include "drainer/inspect/survey.h"
#include "drainer/metrics/news.h"

enum { POST_TIMEOUT_MS = 5000 };

extern const char metrics_swap_lua[];

static void note(struct alerts *alerts, enum ledger ledger, const char *text)
{
    free(alerts->ledgers[ledger]);
    alerts->ledgers[ledger] = text != NULL ? xstrdup(text) : NULL;
}

void alerts_read(struct alerts *alerts)
{
    struct request request = { 0 };
    struct error ignored; /* the survey meets it too */
    redisReply *reply;
    PGresult *row;

    request_words(&request, "GET");
    request_key(&request, alerts->redis, NULL, "alerts");
    reply = redis_call(alerts->redis, &request, &ignored);
    note(alerts, LEDGER_REDIS, !reply ? NULL : reply->str ? reply->str : "{}");
    freeReplyObject(reply);

    row = pool_query(alerts->drainer->pool, &survey_policy, &ignored,
                     "SELECT announced FROM hookwell.alerts", "");
    note(alerts, LEDGER_POSTGRES, row != NULL ? db_text(row, 0, 0) : NULL);
    PQclear(row);

    if (alerts->ledgers[LEDGER_OWN] == NULL) {
        note(alerts, LEDGER_OWN, "{}");
    }
}

/* Returns whether the ledger still held the old text, and now has the new. */
static bool swap(struct alerts *alerts, enum ledger ledger, const char *old,
                 const char *new)
{
    struct request request = { 0 };
    bool swapped = true;
    struct error ignored;
    redisReply *reply;
    PGresult *row;

    if (ledger == LEDGER_REDIS) {
        request_script(&request, metrics_swap_lua, 1);
        request_key(&request, alerts->redis, NULL, "alerts");
        request_str(&request, hw_cstr(old));
        request_str(&request, hw_cstr(new));
        reply = redis_call(alerts->redis, &request, &ignored);
        swapped = reply_int(reply) == 1;
        freeReplyObject(reply);
    } else if (ledger == LEDGER_POSTGRES) {
        row = pool_query(alerts->drainer->pool, &survey_policy, &ignored,
                         "UPDATE hookwell.alerts SET announced = $2"
                         " WHERE announced = $1 RETURNING 1",
                         "ss", old, new);
        swapped = PQntuples(row) > 0;
        PQclear(row);
    } else {
        note(alerts, LEDGER_OWN, new);
    }
    return swapped;
}

static size_t discard(char *data, size_t size, size_t count, void *owner)
{
    (void) data, (void) owner;
    return size * count;
}

/* The URL is a secret, so errors are libcurl's fixed texts. */
static int post(const char *url, const char *body, struct error *err)
{
    struct curl_slist *headers =
        curl_slist_append(NULL, "Content-Type: application/json");
    CURL *easy = call_new_handle();
    CURLcode result;
    long status = 0;

    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long) POST_TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, discard);
    result = curl_easy_perform(easy);
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(easy);
    curl_slist_free_all(headers);
    if (result != CURLE_OK) {
        return error_set(err, "%s", curl_easy_strerror(result));
    }
    return status / 100 == 2 ? 0 : error_set(err, "HTTP %ld", status);
}

static void announce(struct alerts *alerts, enum ledger ledger,
                     struct hw_str text, const json_t *announced)
{
    const struct backoff pace = { 1000, 60000 };
    const char *url = alerts->drainer->config->alert_url;
    struct arena arena = { 0 };
    const char *old = arena_string(&arena, hw_cstr(alerts->ledgers[ledger]));
    const char *new = facts_dump(announced, &arena);
    json_t *message = json_object();
    struct error err;

    fact_set_text(message, "text", text);
    if (url != NULL && swap(alerts, ledger, old, new)) {
        if (post(url, facts_dump(message, &arena), &err) == 0) {
            alerts->failures = 0;
        } else {
            log_error(NULL, "cannot post to alert_url", &err);
            swap(alerts, ledger, new, old);
            alerts->rest_until =
                monotonic_ms() + backoff_ms(pace, ++alerts->failures);
        }
    }
    json_decref(message);
    arena_free(&arena);
}

static void consider(struct alerts *alerts, enum ledger ledger,
                     const struct situation *now)
{
    struct buffer text = { 0 };
    json_t *announced;
    size_t heading;

    if (alerts->ledgers[ledger] == NULL
        || monotonic_ms() < alerts->rest_until) {
        return;
    }
    announced = facts_parse(hw_cstr(alerts->ledgers[ledger]));
    if (!json_is_object(announced)) {
        json_decref(announced);
        announced = json_object();
    }
    buffer_printf(&text, "Hookwell on %s", redis_name(alerts->redis));
    heading = text.len;
    news_write(&text, announced, now);
    if (text.len > heading) {
        announce(alerts, ledger, buffer_str(&text), announced);
    }
    json_decref(announced);
    buffer_free(&text);
}

/* No survey can say how long Redis has been out, so each drainer times it. */
static json_t *redis_outage(struct alerts *alerts, const json_t *survey,
                            bool postgres_too)
{
    struct findings out = { .subject =
                                postgres_too ? "Redis and Postgres" : "Redis" };
    int64_t ms;

    if (alerts->redis_lost_at == 0) {
        alerts->redis_lost_at = monotonic_ms();
    }
    ms = monotonic_ms() - alerts->redis_lost_at;
    finding(&out, LEVEL_PROBLEM, "redis_down", "unreachable for %s from %s: %s",
            say_duration(&out, ms), alerts->drainer->name,
            fact_text(json_object_get(survey, "redis"), "error"));
    finding_fix(&out, "bring Redis back; while it is down, senders get 503");
    fact_set_int(out.last, "outage_ms", ms);
    if (!postgres_too) {
        fact_set_text(out.last, "witness", hw_cstr(alerts->drainer->name));
    }
    return findings_finish(&out);
}

void alerts_send(struct alerts *alerts, const json_t *survey)
{
    bool has_redis = survey_has(survey, "redis");
    bool has_postgres = survey_has(survey, "postgres");
    enum ledger current = has_redis                          ? LEDGER_REDIS
                          : alerts->ledgers[LEDGER_POSTGRES] ? LEDGER_POSTGRES
                                                             : LEDGER_OWN;
    json_t *findings =
        has_redis ? json_incref(json_object_get(survey, "findings"))
                  : redis_outage(alerts, survey, current == LEDGER_OWN);
    struct situation now = {
        .drainers = json_object_get(survey, "drainers"),
        .now_ms = wall_ms(),
        .alert_after_ms = alerts->drainer->config->alert_after_ms,
    };

    /* The later ledgers hold outages that are over. */
    for (int ledger = LEDGER_OWN; ledger >= (int) current; ledger--) {
        now.findings = ledger == (int) current ? findings : NULL;
        now.is_complete = ledger != LEDGER_REDIS || has_postgres;
        consider(alerts, ledger, &now);
    }
    if (has_redis) {
        alerts->redis_lost_at = 0;
    }
    json_decref(findings);
}

void alerts_free(struct alerts *alerts)
{
    for (int ledger = 0; ledger < LEDGERS; ledger++) {
        note(alerts, ledger, NULL);
    }
}
