#include "drainer/recover/replay.h"
#include "drainer/cli/print.h"
#include "drainer/cli/report.h"
#include "drainer/cli/selection.h"

static void tell(const struct invocation *call, const struct replay *replay)
{
    json_t *report;

    if (cli_flag(call, "json")) {
        report = json_pack("{sIsIsb}", "again", (json_int_t) replay->again,
                           "first_time", (json_int_t) replay->first_time,
                           "dry_run", replay->dry_run);
        report_print(stdout, report, NULL, true);
        json_decref(report);
        return;
    }
    fputs(replay->dry_run ? "Would queue " : "Queued ", stdout);
    print_count(replay->first_time, "event", "events");
    printf(" that %s never got", call->arguments[0]);
    if (!replay->only_missing) {
        printf(", and ");
        print_count(replay->again, "event", "events");
        printf(" to run again");
    }
    printf(".\n");
}

static int perform(const struct invocation *call, struct servers *servers,
                   struct filter *filter, struct error *err)
{
    struct replay replay = { .servers = servers,
                             .filter = filter,
                             .only_missing = cli_flag(call, "missing"),
                             .dry_run = cli_flag(call, "dry-run") };
    int rc;

    if (filter->target.destination == NULL) {
        return cli_usage(call, err, "name a destination, such as %s/apply",
                         filter->target.queue);
    }
    if (!replay.only_missing && !selection_is_given(call, filter)) {
        return cli_usage(call, err,
                         "say which events to replay: their ids, a filter, "
                         "--missing or --all");
    }
    if (servers_check_pair(servers, err) != 0
        || target_check_destination(servers, &filter->target, err) != 0) {
        return EXIT_FAILED;
    }
    rc = replay_run(&replay, err);
    tell(call, &replay);
    if (rc == 0 && filter_unmet(filter) != NULL) {
        error_set(err, "no stored event of %s has the id \"%s\"",
                  filter->target.queue, filter_unmet(filter));
        rc = error_hint(err, "hookwell find ID shows where it is");
    }
    return rc == 0 ? EXIT_FINE : EXIT_FAILED;
}

static int run(const struct invocation *call, struct error *err)
{
    struct servers servers;
    struct filter filter;
    int status;

    if (servers_open(&servers, cli_config(call, err)) != 0) {
        return EXIT_FAILED;
    }
    status = selection_read(call, 0, &filter, &servers.arena, err);
    if (status == EXIT_FINE) {
        status = perform(call, &servers, &filter, err);
    }
    json_decref(filter.ids);
    servers_close(&servers);
    return status;
}

const struct command replay_command = {
    .name = "replay",
    .summary = "deliver stored events again, or to a new destination",
    .description =
        "Queues stored events for a destination, in their order. Without "
        "--missing,\nthe function or endpoint runs again for events that it "
        "has already had.",
    .arguments = "QUEUE/DESTINATION [ID...]",
    .arguments_min = 1,
    .arguments_max = SIZE_MAX,
    .options =
        (const struct cli_option[]){
            { .name = "missing",
              .help = "only events that the destination never got" },
            SELECTION_OPTIONS("arrived"),
            { 0 } },
    .examples =
        (const struct cli_example[]){
            { "Bring older events to a new endpoint",
              "hookwell replay stripe/crm --missing" },
            { "How many would run again?",
              "hookwell replay stripe/apply --type 'invoice.*' --since 2h "
              "--dry-run" },
            { 0 } },
    .reports = true,
    .run = run,
};
