#include <math.h>
#include <unistd.h>

#include "drainer/base/number.h"
#include "drainer/cli/cli.h"
#include "drainer/cli/print.h"
#include "drainer/cli/report.h"
#include "drainer/inspect/diagnose.h"
#include "drainer/inspect/rates.h"
#include "drainer/inspect/servers.h"
#include "drainer/inspect/survey.h"

enum { TREND_LENGTH = 20, WATCH_SAMPLES = 5 };

static enum tone dead_tone(const json_t *row)
{
    return fact_int(row, "dead") > 0 ? TONE_BAD : TONE_PLAIN;
}

static const struct column queue_columns[] = {
    { "name", "QUEUE", CELL_TEXT, NULL },
    { "backlog", "BACKLOG", CELL_COUNT, NULL },
    { "oldest_ms", "OLDEST", CELL_DURATION, NULL },
    { "in_rate", "IN/S", CELL_COUNT, NULL },
    { "out_rate", "OUT/S", CELL_COUNT, NULL },
    { "catch_up_ms", "EMPTY IN", CELL_DURATION, NULL },
    { "retrying", "RETRYING", CELL_COUNT, NULL },
    { "dead", "DEAD", CELL_COUNT, dead_tone },
    { "stored_total", "STORED", CELL_COUNT, NULL },
    { "trend", "TREND", CELL_TEXT, NULL },
    { 0 },
};

static const struct column destination_columns[] = {
    { "name", "DESTINATION", CELL_TEXT, NULL },
    { "due", "DUE", CELL_COUNT, NULL },
    { "lag_ms", "OLDEST", CELL_DURATION, NULL },
    { "rate", "OUT/S", CELL_COUNT, NULL },
    { "later", "LATER", CELL_COUNT, NULL },
    { "held", "HELD", CELL_COUNT, NULL },
    { "dead_text", "DEAD", CELL_COUNT, dead_tone },
    { "delivered_total", "DELIVERED", CELL_COUNT, NULL },
    { "trend", "TREND", CELL_TEXT, NULL },
    { 0 },
};

static const struct column shard_columns[] = {
    { "name", "REDIS", CELL_TEXT, NULL },
    { "used_bytes", "USED", CELL_BYTES, NULL },
    { "max_bytes", "LIMIT", CELL_BYTES, NULL },
    { "full_in_ms", "FULL IN", CELL_DURATION, NULL },
    { 0 },
};

static const struct column drainer_columns[] = {
    { "name", "DRAINER", CELL_TEXT, NULL },
    { "version", "VERSION", CELL_TEXT, NULL },
    { "uptime_ms", "UP", CELL_DURATION, NULL },
    { "alive", "ALIVE", CELL_TEXT, NULL },
    { 0 },
};

static json_t *take_survey(struct servers *servers)
{
    json_t *survey = survey_new();
    struct error err;

    if (servers_redis(servers, &err) != NULL) {
        survey_redis(survey, servers->redis, servers->config);
    } else {
        survey_failed(survey, "redis", &err);
    }
    if (servers_db(servers, &err) != NULL) {
        survey_postgres(survey, servers->db, servers->identity,
                        SURVEY_COUNT_MAX);
    } else {
        survey_failed(survey, "postgres", &err);
    }
    return survey;
}

/* Adds the row's figure to its past, and draws them from zero to the most. */
static void add_trend(json_t *row, const char *figure, json_t *trends)
{
    static const char *const bars[] = {
        "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"
    };
    json_t *past = json_object_get(trends, fact_text(row, "name"));
    struct buffer line = { 0 };
    double most = 1;

    if (past == NULL) {
        past = json_array();
        json_object_set_new(trends, fact_text(row, "name"), past);
    }
    json_array_append_new(past, json_real(fact_real(row, figure)));
    if (json_array_size(past) > TREND_LENGTH) {
        json_array_remove(past, 0);
    }
    for (size_t i = 0; i < json_array_size(past); i++) {
        most = fmax(most, json_real_value(json_array_get(past, i)));
    }
    for (size_t i = 0; i < json_array_size(past); i++) {
        double share = json_real_value(json_array_get(past, i)) / most;

        buffer_printf(&line, "%s", bars[lround(7 * fmax(share, 0))]);
    }
    fact_set_text(row, "trend", buffer_str(&line));
    buffer_free(&line);
}

static void show_count(json_t *row, const char *name, int64_t count, bool more)
{
    struct buffer text = { 0 };

    format_count(&text, count);
    buffer_printf(&text, "%s", more ? "+" : "");
    fact_set_text(row, name, buffer_str(&text));
    buffer_free(&text);
}

static void dress_destination(json_t *row, json_t *trends)
{
    static const char *const counts[][2] = { { "due", "due" },
                                             { "later", "later" },
                                             { "dead", "dead_text" } };

    json_object_set_new(
        row, "name",
        json_sprintf("%s/%s", fact_text(row, "queue"), fact_text(row, "name")));
    if (trends != NULL) {
        add_trend(row, "due", trends);
    }
    for (size_t i = 0; i < HW_COUNT(counts); i++) {
        int64_t count = fact_int(row, counts[i][0]);

        show_count(row, counts[i][1], count, count >= SURVEY_COUNT_MAX);
    }
    show_count(row, "held", fact_int(row, "held"), fact_is(row, "held_capped"));
}

/* Turns figures into what a table shows, and so spoils the survey. */
static void dress(json_t *survey, json_t *trends)
{
    json_t *row;

    json_object_set(
        survey, "shards",
        json_object_get(json_object_get(survey, "redis"), "shards"));
    for (size_t i = 0; (row = fact_at(survey, "shards", i)) != NULL; i++) {
        if (fact_int(row, "max_bytes") == 0) {
            json_object_del(row, "max_bytes");
        }
    }
    for (size_t i = 0; (row = fact_at(survey, "queues", i)) != NULL; i++) {
        if (fact_int(row, "backlog") == 0) {
            json_object_del(row, "oldest_ms");
        }
        if (trends != NULL) {
            add_trend(row, "backlog", trends);
        }
    }
    for (size_t i = 0; (row = fact_at(survey, "destinations", i)); i++) {
        dress_destination(row, trends);
    }
}

/* `trends` holds the past, for --watch; or is NULL. */
static void print_survey(json_t *survey, json_t *trends)
{
    struct column queues[HW_COUNT(queue_columns)];
    struct column destinations[HW_COUNT(destination_columns)];
    const struct report_part parts[] = {
        { "queues", queues, NULL },
        { "destinations", destinations, NULL },
        { "shards", shard_columns, NULL },
        { "drainers", drainer_columns, NULL },
        { 0 },
    };
    const json_t *findings = json_object_get(survey, "findings");

    memcpy(queues, queue_columns, sizeof(queues));
    memcpy(destinations, destination_columns, sizeof(destinations));
    if (trends == NULL) {
        queues[HW_COUNT(queues) - 2].key = NULL;
        destinations[HW_COUNT(destinations) - 2].key = NULL;
    }
    dress(survey, trends);
    report_print(stdout, survey, parts, false);
    if (survey_has(survey, "redis") || fact_at(survey, "queues", 0) != NULL) {
        putchar('\n');
    }
    if (json_array_size(findings) == 0) {
        print_text(stdout, TONE_GOOD, hw_cstr("All is well."));
        putchar('\n');
    }
    print_findings(findings);
}

static int watch(struct servers *servers, bool as_json)
{
    json_t *samples = json_array();
    json_t *trends = json_object();

    while (fflush(stdout) == 0) {
        json_t *survey;

        sleep(json_array_size(samples) > 0);
        survey = take_survey(servers);
        rates_add(survey, json_array_get(samples, 0));
        diagnose(survey);
        json_array_append_new(samples, rates_sample(survey));
        if (json_array_size(samples) > WATCH_SAMPLES) {
            json_array_remove(samples, 0);
        }
        if (as_json) {
            print_json_line(survey);
        } else {
            fputs(isatty(STDOUT_FILENO) ? "\033[H\033[J" : "\n", stdout);
            print_survey(survey, trends);
        }
        json_decref(survey);
    }
    json_decref(samples);
    json_decref(trends);
    return EXIT_FINE;
}

static int show(struct servers *servers, const struct invocation *call)
{
    json_t *survey = take_survey(servers);
    bool failed;

    rates_add(survey, NULL);
    diagnose(survey);
    failed =
        cli_flag(call, "check")
            ? findings_count(json_object_get(survey, "findings"), LEVEL_PROBLEM)
                  > 0
            : !survey_has(survey, "redis") && !survey_has(survey, "postgres");
    if (cli_flag(call, "json")) {
        report_print(stdout, survey, NULL, true);
    } else {
        print_survey(survey, NULL);
    }
    json_decref(survey);
    return failed ? EXIT_FAILED : EXIT_FINE;
}

static int run(const struct invocation *call, struct error *err)
{
    struct servers servers;
    int status;

    if (cli_flag(call, "watch") && cli_flag(call, "check")) {
        return cli_usage(call, err, "--watch and --check do not go together");
    }
    if (servers_open(&servers, cli_config(call, err)) != 0) {
        return EXIT_FAILED;
    }
    servers.policy.timeout_ms = SURVEY_TIMEOUT_MS;
    status = cli_flag(call, "watch") ? watch(&servers, cli_flag(call, "json"))
                                     : show(&servers, call);
    servers_close(&servers);
    return status;
}

const struct command status_command = {
    .name = "status",
    .summary = "show backlogs and rates, and why anything is stuck",
    .description =
        "Shows each queue and destination, then what is wrong and how to mend "
        "it. It\nworks with either server down. Deliveries are counted only so "
        "far: a + marks\na count that stopped early.",
    .options =
        (const struct cli_option[]){
            { .name = "watch", .help = "redraw every second, with trends" },
            { .name = "check", .help = "exit 1 if there is a problem" },
            { 0 } },
    .examples =
        (const struct cli_example[]){
            { "Why is the backlog growing?", "hookwell status" },
            { "Follow a recovery", "hookwell status --watch" },
            { "The findings alone", "hookwell status --json | jq .findings" },
            { 0 } },
    .reports = true,
    .run = run,
};
