#include "drainer/inspect/find.h"
#include "drainer/cli/cli.h"
#include "drainer/cli/print_event.h"
#include "drainer/cli/report.h"
#include "drainer/config/values.h"

static const char *const states[][2] = {
    { "queued", "in Redis, waiting to be stored" },
    { "storing", "in Redis, and taken by a drainer" },
    { "retrying", "in Redis: Postgres refused it, and it will be tried again" },
    { "acknowledged", "finished with, but kept in Redis for another group" },
    { "dead", "a dead letter: Postgres refused it too often" },
    { "stored", "stored in Postgres" },
};

static void print_delivery(const json_t *delivery)
{
    const char *finished_at = fact_text(delivery, "finished_at");
    const char *behind = fact_text(delivery, "behind");
    struct arena arena = { 0 };
    const char *line = arena_printf(
        &arena, "%s: %s%s %s", fact_text(delivery, "destination"),
        fact_text(delivery, "state"), finished_at ? " at" : ", due at",
        finished_at ? finished_at : fact_text(delivery, "due_at"));
    json_t *shown;

    if (behind != NULL) {
        line =
            arena_printf(&arena, "%s, behind %s of the same key", line, behind);
    }
    if (fact_is(delivery, "calling")) {
        line = arena_printf(&arena, "%s; a drainer is making the call", line);
    }
    if (finished_at == NULL && fact_is(delivery, "paused")) {
        line = arena_printf(&arena, "%s; the destination is paused", line);
    }
    shown = json_pack("{ss}", "delivery", line);
    print_members(shown, (const char *const[]){ "delivery", NULL });
    print_history(json_object_get(delivery, "history"));
    json_decref(shown);
    arena_free(&arena);
}

static void print_place(json_t *place, bool with_body)
{
    static const char *const names[] = { "id",        "queue",   "state",
                                         "type",      "key",     "stale",
                                         "entry",     "holder",  "received_at",
                                         "stored_at", "died_at", "retry_at",
                                         "attempts",  NULL };
    json_t *delivery;

    for (size_t i = 0; i < HW_COUNT(states); i++) {
        if (strcmp(fact_text(place, "state"), states[i][0]) == 0) {
            fact_set_text(place, "state", hw_cstr(states[i][1]));
        }
    }
    if (!fact_is(place, "stale")) {
        json_object_del(place, "stale");
    }
    print_members(place, names);
    print_history(json_object_get(place, "history"));
    for (size_t i = 0; (delivery = fact_at(place, "deliveries", i)); i++) {
        print_delivery(delivery);
    }
    if (with_body) {
        print_members(place, (const char *const[]){ "headers", "body",
                                                    "body_base64", NULL });
    }
}

static int search(const struct invocation *call, struct servers *servers,
                  struct filter *filter, struct error *err)
{
    json_t *report = json_pack("{s[]}", "events");
    json_t *found = json_object_get(report, "events");
    json_t *place;
    int rc = 0;

    if (find_in_redis(servers, filter, found, err) != 0) {
        rc = error_prefix(err, "Redis was not searched");
    }
    if (find_in_postgres(servers, filter, found, err) != 0) {
        rc = error_prefix(err, "%s searched",
                          rc == 0 ? "Postgres was not" : "neither server was");
    }
    if (cli_flag(call, "json")) {
        report_print(stdout, report, NULL, true);
    } else {
        for (size_t i = 0; (place = json_array_get(found, i)) != NULL; i++) {
            fputs(i > 0 ? "\n" : "", stdout);
            print_place(place, cli_flag(call, "body"));
        }
    }
    if (rc == 0 && json_array_size(found) == 0) {
        error_set(err, "no event has the id \"%.255s\"", call->arguments[0]);
        rc = error_hint(err, "nginx may have refused it (see hookwell status), "
                             "or it was dropped, or is older than keep");
    }
    json_decref(report);
    return rc;
}

static int run(const struct invocation *call, struct error *err)
{
    struct filter filter = { .target.queue = cli_value(call, "queue") };
    struct servers servers;
    int rc;

    if (call->arguments[0][0] == '\0') {
        return cli_usage(call, err, "the id is empty");
    }
    if (filter.target.queue && check_name(filter.target.queue, err) != 0) {
        return EXIT_USAGE;
    }
    if (servers_open(&servers, cli_config(call, err)) != 0) {
        return EXIT_FAILED;
    }
    filter_add_id(&filter, call->arguments[0]);
    rc = search(call, &servers, &filter, err);
    json_decref(filter.ids);
    servers_close(&servers);
    return rc == 0 ? EXIT_FINE : EXIT_FAILED;
}

const struct command find_command = {
    .name = "find",
    .summary = "show where an event is, and what has happened to it",
    .description = "Looks in the streams, the dead letters and Postgres. Exits "
                   "1 if it is nowhere.",
    .arguments = "ID",
    .arguments_min = 1,
    .arguments_max = 1,
    .options =
        (const struct cli_option[]){
            { .name = "queue", .value = "QUEUE", .help = "look only there" },
            { .name = "body", .help = "also show its headers and body" },
            { 0 } },
    .examples =
        (const struct cli_example[]){
            { "Did this payment arrive?", "hookwell find evt_123" }, { 0 } },
    .reports = true,
    .run = run,
};
