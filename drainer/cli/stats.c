#include "drainer/cli/report.h"
#include "drainer/cli/selection.h"
#include "drainer/config/values.h"

enum {
    MINUTE_MS = 60000,
    HOUR_MS = 60 * MINUTE_MS,
    PERIODS_MAX = 30,
    TIMEOUT_MS = 10 * MINUTE_MS,
};

extern const char inspect_stats_sql[];

/* clang-format off */
#define FIGURES                                                                \
    { "events", "EVENTS", CELL_COUNT, NULL },                                  \
    { "store_p95_ms", "STORED IN", CELL_DURATION, NULL },                      \
    { "done", "DONE", CELL_COUNT, NULL },                                      \
    { "waiting", "WAITING", CELL_COUNT, NULL },                                \
    { "dead", "DEAD", CELL_COUNT, NULL },                                      \
    { "success", "SUCCESS", CELL_PERCENT, NULL },                              \
    { "done_p95_ms", "DONE IN", CELL_DURATION, NULL },                         \
    { 0 }
#define NAME(key, title) { key, title, CELL_TEXT, NULL }
/* clang-format on */

static const struct report_part parts[] = {
    { "periods", (const struct column[]){ NAME("period", "FROM"), FIGURES },
      "No stored event arrived in that time." },
    { "queues", (const struct column[]){ NAME("queue", "QUEUE"), FIGURES },
      NULL },
    { "types",
      (const struct column[]){ NAME("queue", "QUEUE"), NAME("type", "TYPE"),
                               FIGURES },
      NULL },
    { "destinations",
      (const struct column[]){ NAME("queue", "QUEUE"),
                               NAME("destination", "DESTINATION"), FIGURES },
      NULL },
    { 0 },
};

/* The shortest round length that leaves a screenful of periods. */
static int64_t period_for(int64_t span_ms)
{
    static const int minutes[] = { 1, 5, 15, 60, 360, 1440, 10080, 43200 };
    size_t i = 0;

    while (i + 1 < HW_COUNT(minutes)
           && span_ms / MINUTE_MS / minutes[i] > PERIODS_MAX) {
        i++;
    }
    return (int64_t) minutes[i] * MINUTE_MS;
}

static json_t *gather(struct servers *servers, const struct target *target,
                      int64_t since_ms, struct error *err)
{
    int64_t period_ms = period_for(wall_ms() - since_ms);
    json_t *report;
    struct db *db;

    servers->policy.timeout_ms = TIMEOUT_MS;
    if ((target->queue && target_check_queue(servers, target, err) != 0)
        || (db = servers_begin(servers, err)) == NULL) {
        return NULL;
    }
    /* The planner cannot know how few events the time leaves. */
    db_send(db, "SET LOCAL enable_seqscan = off", "");
    db_send(db, inspect_stats_sql, "sii", target->queue, since_ms, period_ms);
    if ((report = facts_of_result(db_commit(db, err))) == NULL) {
        explain_missing_schema(err);
        return NULL;
    }
    json_object_update_missing_new(report, json_pack("{s[]s[]s[]s[]}",
                                                     "periods", "queues",
                                                     "types", "destinations"));
    fact_set_time(report, "since", since_ms);
    fact_set_int(report, "period_ms", period_ms);
    return report;
}

static int run(const struct invocation *call, struct error *err)
{
    struct target target = { call->argument_count ? call->arguments[0] : NULL,
                             NULL };
    int64_t since_ms = wall_ms() - HOUR_MS;
    struct servers servers;
    json_t *report;

    if (selection_time(call, "since", &since_ms, err) != EXIT_FINE
        || (target.queue != NULL && check_name(target.queue, err) != 0)) {
        return EXIT_USAGE;
    }
    if (servers_open(&servers, cli_config(call, err)) != 0) {
        return EXIT_FAILED;
    }
    report = gather(&servers, &target, since_ms, err);
    servers_close(&servers);
    if (report == NULL) {
        return EXIT_FAILED;
    }
    report_print(stdout, report, parts, cli_flag(call, "json"));
    if (!cli_flag(call, "json") && fact_at(report, "periods", 0) != NULL) {
        printf("\nTimes run from arrival, and hold for 95%% of events.\n");
    }
    json_decref(report);
    return EXIT_FINE;
}

const struct command stats_command = {
    .name = "stats",
    .summary = "show volume, success and delay over time",
    .description = "Groups stored events by when they arrived, by queue, by "
                   "type and by\ndestination. It reads every event in that "
                   "time.",
    .arguments = "[QUEUE]",
    .arguments_max = 1,
    .options =
        (const struct cli_option[]){
            { .name = "since",
              .value = "TIME",
              .help = "an age, or RFC 3339 (default: 1h)" },
            { 0 } },
    .examples =
        (const struct cli_example[]){
            { "One queue's week", "hookwell stats stripe --since 7d" }, { 0 } },
    .reports = true,
    .run = run,
};
