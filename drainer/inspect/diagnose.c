#include "drainer/inspect/diagnose.h"

#include "drainer/inspect/survey.h"
#include "drainer/schema/rules.h"
#include "drainer/schema/schema.h"

enum {
    LATE_MS = 10000, /* work that has waited this long is behind */
    RECENT_REFUSAL_MS = 300000,
    SLOW_BATCH_MS = 1000,
    FULL_SOON_MS = 3600000,
    FULL_NEXT_MS = 600000,
};

#define NOT_SERVED_FIX                                                         \
    "start a drainer with the current file, or send one SIGHUP; hookwell "     \
    "rules shows what is recorded"

struct diagnosis {
    const json_t *survey;
    const json_t *rules; /* as recorded; NULL if they cannot be read */
    struct findings *out;
    int64_t cap;
    size_t alive;   /* drainers */
    size_t working; /* those that reach Postgres */
};

static const struct refusal {
    const char *result;
    enum level level;
    const char *fix;
} refusals[] = {
    { "bad_signature", LEVEL_WARNING,
      "if these are real senders, check the location's secret and scheme" },
    { "stale_timestamp", LEVEL_WARNING,
      "check nginx's clock, then hookwell_tolerance" },
    { "bad_method", LEVEL_NOTE, NULL },
    { "bad_job", LEVEL_WARNING, "the reply to each says what is wrong" },
    { "too_large", LEVEL_WARNING, "raise client_max_body_size" },
    { "backlog_full", LEVEL_PROBLEM,
      "drain the queue, or raise hookwell_max_backlog" },
    { "buffer_full", LEVEL_PROBLEM,
      "find why Redis is slow, or raise hookwell_buffer" },
    { "redis_full", LEVEL_PROBLEM, "drain the queues, or raise maxmemory" },
    { "redis_unsafe", LEVEL_PROBLEM, "hookwell doctor" },
    { NULL, LEVEL_PROBLEM, "nginx's error log gives the cause" },
};

static bool has(const json_t *facts, const char *name)
{
    return json_is_integer(json_object_get(facts, name));
}

void diagnose_binding(struct findings *out, const char *bound,
                      const char *identity)
{
    if (bound != NULL && identity != NULL && strcmp(bound, identity) != 0) {
        finding(out, LEVEL_PROBLEM, "wrong_database",
                "this is the database %s, but Redis drains into %s", identity,
                bound);
        finding_fix(out, "check both URLs; if the database has really moved, "
                         "run hookwell migrate --adopt");
    }
}

static void judge_reach(struct diagnosis *it, const char *server,
                        const char *code, const char *fix)
{
    const json_t *facts = json_object_get(it->survey, server);
    const char *hint = fact_text(facts, "hint");

    if (!survey_has(it->survey, server)) {
        finding(it->out, LEVEL_PROBLEM, code, "cannot be read from here");
        finding_error(it->out, fact_text(facts, "error"));
        finding_fix(it->out, "%s", hint != NULL ? hint : fix);
    }
}

static void judge_memory(struct findings *out, const json_t *shard)
{
    int64_t used = fact_int(shard, "used_bytes");
    int64_t most = fact_int(shard, "max_bytes");
    int64_t full_in_ms = fact_int(shard, "full_in_ms");

    /* A large request is refused a little short of the limit. */
    if (most > 0 && used >= most - most / 100) {
        finding(out, LEVEL_PROBLEM, "redis_full",
                "%s is full, at %s, so senders get 503",
                fact_text(shard, "name"), say_bytes(out, most));
    } else if (has(shard, "full_in_ms") && full_in_ms < FULL_SOON_MS) {
        finding(out, full_in_ms < FULL_NEXT_MS ? LEVEL_PROBLEM : LEVEL_WARNING,
                "redis_filling", "%s will be full in about %s",
                fact_text(shard, "name"), say_duration(out, full_in_ms));
    } else if (most > 0 && used > most / 5 * 4) {
        finding(out, LEVEL_WARNING, "redis_filling", "%s has only %s left",
                fact_text(shard, "name"), say_bytes(out, most - used));
    } else {
        return;
    }
    finding_fix(out, "get the queues draining; to buy time, redis-cli CONFIG "
                     "SET maxmemory SIZE");
}

static void judge_rules(struct diagnosis *it, const json_t *drainer)
{
    const json_t *file = json_object_get(drainer, "rules");
    struct findings *out = it->out;
    struct strings queues;

    if (it->rules == NULL) {
        return;
    }
    if (fact_int(drainer, "schema") < SCHEMA_VERSION) {
        finding(out, LEVEL_PROBLEM, "drainer_outdated",
                "is too old for the schema, and does nothing");
        finding_fix(out, "upgrade hookwell there, and restart it");
    } else if (file != NULL
               && (queues = rules_differing(file, it->rules, &out->arena)).count
                      > 0) {
        finding(out, LEVEL_PROBLEM, "rules_differ",
                "its file's rules have been replaced, for %s%s",
                queues.items[0], queues.count > 1 ? " and others" : "");
        finding_fix(out, RULES_DIFFER_FIX);
    }
}

static void judge_drainers(struct diagnosis *it)
{
    struct findings *out = it->out;
    const json_t *cut_off = NULL;
    json_t *one;

    for (size_t i = 0; (one = fact_at(it->survey, "drainers", i)); i++) {
        out->subject = fact_text(one, "name");
        if (!fact_is(one, "alive")) {
            finding(out, LEVEL_NOTE, "drainer_silent",
                    "has been silent for %s: killed, frozen or cut off",
                    say_duration(out, fact_int(one, "silent_ms")));
            continue;
        }
        it->alive++;
        judge_rules(it, one);
        if (!has(one, "outage_ms")) {
            it->working++;
        } else if (fact_int(one, "outage_ms")
                   >= fact_int(cut_off, "outage_ms")) {
            cut_off = one;
        }
        if (fact_text(one, "wedged") != NULL) {
            finding(out, LEVEL_PROBLEM, "drainer_wedged",
                    "its %s thread is stuck", fact_text(one, "wedged"));
            finding_fix(out, "restart this drainer");
        }
    }
    out->subject = "drainers";
    if (it->alive == 0 && survey_has(it->survey, "redis")) {
        finding(out, LEVEL_PROBLEM, "no_drainer",
                "none is running, so events wait in Redis");
        finding_fix(out, "start hookwell drain; if it has exited, its log "
                         "says why");
    }
    out->subject = "Postgres";
    if (cut_off != NULL) {
        finding(out, LEVEL_PROBLEM, "postgres_down",
                "unreachable for %s, since %s, from %zu of %s: %s",
                say_duration(out, fact_int(cut_off, "outage_ms")),
                fact_text(cut_off, "outage_since"), it->alive - it->working,
                say_count(out, (int64_t) it->alive, 0, "drainer", "drainers"),
                fact_text(cut_off, "outage_error"));
        finding_fix(out, "bring it back; events wait in Redis meanwhile, and "
                         "spend no attempts");
        fact_set_int(out->last, "outage_ms", fact_int(cut_off, "outage_ms"));
    }
}

static void judge_servers(struct diagnosis *it)
{
    const json_t *redis = json_object_get(it->survey, "redis");
    const json_t *postgres = json_object_get(it->survey, "postgres");
    struct findings *out = it->out;
    json_t *one;

    out->subject = "Redis";
    judge_reach(it, "redis", "redis_unreachable",
                "check REDIS_URL and the server; while it is down, senders "
                "get 503");
    for (size_t i = 0; (one = fact_at(redis, "shards", i)) != NULL; i++) {
        judge_memory(out, one);
    }
    judge_drainers(it);

    out->subject = "Postgres";
    if (it->working == it->alive) {
        judge_reach(it, "postgres", "postgres_unreachable",
                    "check DATABASE_URL and the server");
    }
    diagnose_binding(out, fact_text(redis, "database"),
                     fact_text(postgres, "database"));
    for (size_t i = 0; (one = fact_at(postgres, "locks", i)) != NULL; i++) {
        int pid = (int) fact_int(one, "pid");

        finding(out, LEVEL_WARNING, "table_locked",
                "process %d has locked hookwell.%s against writes", pid,
                fact_text(one, "table"));
        finding_fix(out, "let it finish, or SELECT pg_terminate_backend(%d)",
                    pid);
    }
}

static const char *say_outlook(struct findings *out, const json_t *queue)
{
    if (has(queue, "catch_up_ms")) {
        return arena_printf(&out->arena, "catching up in about %s",
                            say_duration(out, fact_int(queue, "catch_up_ms")));
    }
    return "not catching up";
}

static void judge_pace(struct findings *out, const json_t *queue)
{
    const char *lag = say_duration(out, fact_int(queue, "lag_ms"));
    enum level level =
        has(queue, "catch_up_ms") ? LEVEL_WARNING : LEVEL_PROBLEM;

    if (fact_int(queue, "batch_ms") >= SLOW_BATCH_MS) {
        finding(out, LEVEL_WARNING, "slow_database",
                "Postgres is slow: a batch takes %s",
                say_duration(out, fact_int(queue, "batch_ms")));
        finding_fix(out, "look at its load and disk, and at any triggers or "
                         "indexes added to hookwell.events");
    }
    if (fact_int(queue, "lag_ms") >= LATE_MS) {
        finding(out, level, "behind", "storing is %s behind, and %s", lag,
                say_outlook(out, queue));
        if (level == LEVEL_PROBLEM) {
            finding_fix(out, "if Postgres has time to spare, start more "
                             "drainers or raise connections");
        }
    }
}

static void judge_store(struct diagnosis *it, const json_t *queue)
{
    struct findings *out = it->out;

    if (fact_text(queue, "error") != NULL) {
        finding(out, LEVEL_PROBLEM, "queue_unreadable",
                "its keys in Redis cannot be read");
        finding_error(out, fact_text(queue, "error"));
    } else if (fact_is(queue, "paused")) {
        finding(
            out, LEVEL_WARNING, "paused",
            "storing is paused, with %s waiting in Redis",
            say_count(out, fact_int(queue, "backlog"), 0, "event", "events"));
        finding_fix(out, "hookwell resume %s", out->subject);
    } else if (has(queue, "down_ms")) {
        finding(out, LEVEL_PROBLEM, "store_down",
                "Postgres has taken no event for %s",
                say_duration(out, fact_int(queue, "down_ms")));
        finding_error(out, fact_text(queue, "down_error"));
        finding_fix(out, "mend that; storing goes on by itself, and no "
                         "attempts are spent meanwhile");
        fact_set_int(out->last, "outage_ms", fact_int(queue, "down_ms"));
    } else if (it->working > 0) {
        judge_pace(out, queue);
    }
}

static void judge_failures(struct findings *out, const json_t *queue)
{
    int64_t dead = fact_int(queue, "dead");
    int64_t lost = fact_int(queue, "lost_total");
    int64_t vanished = fact_int(queue, "vanished_total");

    if (fact_int(queue, "retrying") > 0 && !has(queue, "down_ms")) {
        finding(
            out, LEVEL_WARNING, "poison",
            "Postgres refuses %s, which will be tried again",
            say_count(out, fact_int(queue, "retrying"), 0, "event", "events"));
        finding_error(out, fact_text(queue, "retry_error"));
        finding_fix(out,
                    "mend the constraint or trigger on hookwell.events and run "
                    "hookwell retry %s, or let them become dead letters",
                    out->subject);
    }
    if (dead > 0) {
        finding(out, LEVEL_PROBLEM, "dead_letters",
                "has %s, which Postgres would not store",
                say_count(out, dead, 0, "dead letter", "dead letters"));
        finding_fix(out, "hookwell dlq list %s", out->subject);
        fact_set_int(out->last, "count", dead);
    }
    if (fact_text(queue, "not_pruned") != NULL) {
        finding(out, LEVEL_WARNING, "not_pruned",
                "has events older than keep, which Postgres will not delete");
        finding_error(out, fact_text(queue, "not_pruned"));
        finding_fix(out, "delete what refers to them, or declare the foreign "
                         "key ON DELETE CASCADE or SET NULL");
    }
    if (lost + vanished > 0) {
        finding(
            out, LEVEL_PROBLEM, "loss",
            "events may be lost: something else deleted %s, and the "
            "stream vanished %s",
            say_count(out, lost, 0, "unfinished entry", "unfinished entries"),
            say_count(out, vanished, 0, "time", "times"));
        finding_fix(out,
                    "run hookwell doctor, and have the sender resend; to "
                    "clear this, redis-cli HDEL '%s:state' lost "
                    "vanished",
                    fact_text(queue, "key"));
        fact_set_int(out->last, "count", lost + vanished);
    }
}

static void judge_group(struct findings *out, const json_t *queue,
                        const json_t *group)
{
    if (fact_int(group, "oldest_ms") >= LATE_MS) {
        finding(
            out, LEVEL_WARNING, "foreign_group",
            "the consumer group \"%s\" keeps %s in Redis, for %s so far",
            fact_text(group, "name"),
            say_count(out, fact_int(group, "backlog"), 0, "entry", "entries"),
            say_duration(out, fact_int(group, "oldest_ms")));
        finding_fix(out,
                    "start its reader; if it is abandoned, redis-cli XGROUP "
                    "DESTROY '%s' NAME",
                    fact_text(queue, "key"));
    }
}

static void judge_requests(struct findings *out, const json_t *requests)
{
    const char *result = fact_text(requests, "result");
    int64_t ago_ms = fact_int(requests, "refused_ms_ago");
    const struct refusal *kind = refusals;

    if (!has(requests, "refused_ms_ago") || ago_ms > RECENT_REFUSAL_MS) {
        return;
    }
    while (kind->result != NULL && strcmp(kind->result, result) != 0) {
        kind++;
    }
    finding(
        out,
        ago_ms < LATE_MS || kind->level < LEVEL_PROBLEM ? kind->level
                                                        : LEVEL_WARNING,
        "refused", "nginx refused a sender %s ago with %s (%s in all)",
        say_duration(out, ago_ms), result,
        say_count(out, fact_int(requests, "count"), 0, "request", "requests"));
    if (kind->fix != NULL) {
        finding_fix(out, "%s", kind->fix);
    }
}

static void judge_queue(struct diagnosis *it, const json_t *queue)
{
    json_t *one;

    it->out->subject = fact_text(queue, "name");
    judge_store(it, queue);
    judge_failures(it->out, queue);
    for (size_t i = 0; (one = fact_at(queue, "groups", i)) != NULL; i++) {
        judge_group(it->out, queue, one);
    }
    for (size_t i = 0; (one = fact_at(queue, "requests", i)) != NULL; i++) {
        judge_requests(it->out, one);
    }
}

/* Whether a drainer that runs has this destination or schedule as recorded. */
static bool is_served(const struct diagnosis *it, const char *queue,
                      const char *part, const char *name)
{
    json_t *one;

    for (size_t i = 0; (one = fact_at(it->survey, "drainers", i)); i++) {
        if (fact_is(one, "alive")
            && json_equal(rules_of_part(it->rules, queue, part, name),
                          rules_of_part(json_object_get(one, "rules"), queue,
                                        part, name))) {
            return true;
        }
    }
    return it->alive == 0; /* which is a finding of its own */
}

static void judge_schedules(struct diagnosis *it, const char *queue)
{
    const char *name;
    json_t *schedule;

    json_object_foreach (
        json_object_get(rules_of_queue(it->rules, queue), "schedules"), name,
        schedule) {
        if (!is_served(it, queue, "schedules", name)) {
            it->out->subject = name;
            finding(it->out, LEVEL_PROBLEM, "not_served",
                    "is a schedule in no running drainer's file");
            finding_fix(it->out, NOT_SERVED_FIX);
        }
    }
}

static void judge_delivering(struct diagnosis *it, const json_t *to)
{
    struct findings *out = it->out;
    int64_t count =
        fact_int(to, "due") + fact_int(to, "later") + fact_int(to, "held");
    const char *waiting =
        say_count(out, count, it->cap, "delivery", "deliveries");

    if (!fact_is(to, "in_rules")) {
        if (count > 0) {
            finding(out, LEVEL_WARNING, "not_in_rules",
                    "is no longer in the rules, but has %s waiting", waiting);
            finding_fix(out, "put it back in the file, or cancel them as the "
                             "runbook shows");
        }
    } else if (fact_is(to, "paused")) {
        finding(out, LEVEL_WARNING, "paused",
                "delivering is paused, with %s waiting", waiting);
        finding_fix(out, "hookwell resume %s", out->subject);
    } else if (!is_served(it, fact_text(to, "queue"), "destinations",
                          fact_text(to, "name"))) {
        finding(out, LEVEL_PROBLEM, "not_served",
                "is in no running drainer's file, and has %s waiting", waiting);
        finding_fix(out, NOT_SERVED_FIX);
    } else if (has(to, "down_ms") && count > 0) {
        finding(out, LEVEL_PROBLEM, "destination_down",
                "down for %s, with %s waiting",
                say_duration(out, fact_int(to, "down_ms")), waiting);
        finding_error(out, fact_text(to, "last_error"));
        finding_fix(out, "mend it; delivering goes on by itself, and no "
                         "attempts are spent meanwhile");
        fact_set_int(out->last, "outage_ms", fact_int(to, "down_ms"));
    } else if (fact_int(to, "lag_ms") >= LATE_MS && it->working > 0) {
        finding(out, LEVEL_WARNING, "destination_behind",
                "is %s behind, with %s waiting",
                say_duration(out, fact_int(to, "lag_ms")), waiting);
        finding_fix(out, "if it can take more, raise its rate or concurrency, "
                         "or start more drainers");
    }
}

static void judge_destination(struct diagnosis *it, const json_t *to)
{
    struct findings *out = it->out;
    const char *queue = fact_text(to, "queue");
    int64_t dead = fact_int(to, "dead");

    out->subject =
        arena_printf(&out->arena, "%s/%s", queue, fact_text(to, "name"));
    judge_delivering(it, to);
    if (fact_int(to, "retrying") > 0 && !has(to, "down_ms")) {
        finding(out, LEVEL_WARNING, "failing",
                "%s failed, and will be tried again",
                say_count(out, fact_int(to, "retrying"), it->cap, "delivery",
                          "deliveries"));
        finding_error(out, fact_text(to, "last_error"));
        finding_fix(out, "once it is mended, hookwell retry %s", out->subject);
    }
    if (dead > 0) {
        finding(out, LEVEL_PROBLEM, "dead_deliveries", "%s dead",
                strcmp(fact_text(to, "name"), "-") == 0
                    ? say_count(out, dead, it->cap,
                                "job that no destination takes is",
                                "jobs that no destination takes are")
                    : say_count(out, dead, it->cap, "delivery is",
                                "deliveries are"));
        finding_fix(out, "hookwell dlq list %s", queue);
        fact_set_int(out->last, "count", dead);
    }
    if (fact_int(to, "held_keys") > 0) {
        finding(out, LEVEL_PROBLEM, "held_keys",
                "%s held by a dead event, so later events wait",
                say_count(out, fact_int(to, "held_keys"), it->cap, "key is",
                          "keys are"));
        finding_fix(out,
                    "hookwell dlq retry or drop releases a key; see "
                    "hookwell dlq list %s",
                    queue);
    }
}

void diagnose(json_t *survey)
{
    struct findings findings = { 0 };
    struct diagnosis it = {
        .survey = survey,
        .rules = json_object_get(json_object_get(survey, "postgres"), "rules"),
        .out = &findings,
        .cap = fact_int(json_object_get(survey, "postgres"), "count_max"),
    };
    const char *name;
    json_t *one;

    judge_servers(&it);
    for (size_t i = 0; (one = fact_at(survey, "queues", i)) != NULL; i++) {
        judge_queue(&it, one);
    }
    for (size_t i = 0; (one = fact_at(survey, "destinations", i)); i++) {
        judge_destination(&it, one);
    }
    judge_schedules(&it, OTHER_QUEUES);
    json_object_foreach (json_object_get(it.rules, "queues"), name, one) {
        judge_schedules(&it, name);
    }
    json_object_set_new(survey, "findings", findings_finish(&findings));
}
