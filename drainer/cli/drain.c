#include "drainer/drain/drain.h"
#include "drainer/cli/cli.h"

static int run(const struct invocation *call, struct error *err)
{
    struct config_sources sources = cli_sources(call);

    return drain(&sources, cli_flag(call, "until-empty"), err) == 0
               ? EXIT_FINE
               : EXIT_FAILED;
}

const struct command drain_command = {
    .name = "drain",
    .summary = "store events in Postgres, and deliver them",
    .description =
        "Migrates the schema, finds the queues and stores every event. To "
        "scale, start\nmore drainers. SIGHUP reloads the file; SIGTERM "
        "finishes the batch in hand.",
    .options =
        (const struct cli_option[]){
            { .name = "until-empty",
              .help = "exit once nothing is due or in flight" },
            { .name = "listen",
              .value = "ADDRESS",
              .help = "serve /metrics and /healthz on [HOST:]PORT" },
            { 0 } },
    .examples =
        (const struct cli_example[]){
            { "Store every queue", "REDIS_URL=redis://127.0.0.1:6379 "
                                   "DATABASE_URL=postgresql:///shop "
                                   "\\\n    hookwell drain" },
            { "Also call the functions and endpoints that a file names",
              "hookwell drain -c /etc/hookwell/hookwell.conf" },
            { 0 } },
    .run = run,
};
