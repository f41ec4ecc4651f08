#include "drainer/cli/cli.h"
#include "drainer/cli/print.h"
#include "drainer/cli/report.h"
#include "drainer/inspect/advice.h"
#include "drainer/inspect/checkup.h"
#include "drainer/inspect/survey.h"

static int run(const struct invocation *call, struct error *err)
{
    struct findings findings = { 0 };
    struct servers servers;
    size_t problems;
    json_t *report;
    json_t *list;

    if (servers_open(&servers, cli_config(call, err)) != 0) {
        return EXIT_FAILED;
    }
    servers.policy.timeout_ms = SURVEY_TIMEOUT_MS;
    checkup_postgres(&servers, &findings);
    checkup_redis(&servers, &findings);
    advise_on_settings(&findings, servers.config);
    servers_close(&servers);

    list = findings_finish(&findings);
    problems = findings_count(list, LEVEL_PROBLEM);
    report = json_pack("{so}", "findings", list);
    if (cli_flag(call, "json")) {
        report_print(stdout, report, NULL, true);
    } else {
        print_findings(list);
        putchar('\n');
        print_count((int64_t) problems, "problem, ", "problems, ");
        print_count((int64_t) findings_count(list, LEVEL_WARNING), "warning.\n",
                    "warnings.\n");
    }
    json_decref(report);
    return problems > 0 ? EXIT_FAILED : EXIT_FINE;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "check Redis, Postgres and the settings",
    .description = "Prints each finding with its fix, and exits 1 if any is a "
                   "problem. It changes\nnothing, and calls no endpoint. Give "
                   "it the drainers' URLs and file.",
    .examples =
        (const struct cli_example[]){
            { "Before going live, and before each reload",
              "hookwell doctor -c /etc/hookwell/hookwell.conf" },
            { 0 } },
    .reports = true,
    .run = run,
};
