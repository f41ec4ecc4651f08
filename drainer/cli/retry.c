#include <stdio.h>

#include "drainer/cli/cli.h"
#include "drainer/cli/print.h"
#include "drainer/inspect/servers.h"
#include "drainer/stream/stream.h"

/* Returns how many retries had to wait, or -1. */
static int64_t retry(struct servers *servers, const struct target *target,
                     struct error *err)
{
    struct stream stream = { .queue = target->queue };
    int64_t entries = 0;
    int64_t deliveries;
    PGresult *row;

    if (servers_check_pair(servers, err) != 0) {
        return -1;
    }
    if (target->destination == NULL
        && ((stream.redis = servers_redis(servers, err)) == NULL
            || (entries = stream_hurry(&stream, NULL, 0, err)) < 0)) {
        return -1;
    }
    row = servers_query(servers, err, "SELECT hookwell.retry_now($1, $2)", "ss",
                        target->queue, target->destination);
    if (row == NULL) {
        return -1;
    }
    deliveries = db_int(row, 0, 0);
    PQclear(row);
    return entries + deliveries;
}

static int run(const struct invocation *call, struct error *err)
{
    struct servers servers;
    struct target target;
    int status = EXIT_FAILED;
    int64_t count;

    if (servers_open(&servers, cli_config(call, err)) != 0) {
        return EXIT_FAILED;
    }
    if (target_parse(&target, call->arguments[0], &servers.arena, err) != 0) {
        status = EXIT_USAGE;
    } else if (target_check(&servers, &target, err) == 0
               && (count = retry(&servers, &target, err)) >= 0) {
        print_count(count, "retry is", "retries are");
        printf(" due now.\n");
        status = EXIT_FINE;
    }
    servers_close(&servers);
    return status;
}

const struct command retry_command = {
    .name = "retry",
    .summary = "make waiting retries due now",
    .description =
        "Without a destination, it takes all of the queue's, and the events "
        "that\nPostgres refused. Each try counts as usual. For dead events, "
        "see "
        "hookwell dlq.",
    .arguments = "QUEUE[/DESTINATION]",
    .arguments_min = 1,
    .arguments_max = 1,
    .examples =
        (const struct cli_example[]){
            { "The endpoint is mended: skip the rest of the backoff",
              "hookwell retry stripe/crm" },
            { 0 } },
    .run = run,
};
