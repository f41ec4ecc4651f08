#include <stdio.h>

#include "drainer/cli/cli.h"
#include "drainer/inspect/servers.h"

/* Returns how many rows changed, or -1. */
static int set_paused(struct servers *servers, const struct target *target,
                      bool paused, struct error *err)
{
    struct db *db;
    PGresult *changed;
    int count;

    if (servers_check_pair(servers, err) != 0
        || (db = servers_begin(servers, err)) == NULL) {
        return -1;
    }
    if (target->destination != NULL) {
        db_send(db,
                "UPDATE hookwell.destinations SET paused = $3"
                " WHERE queue = $1 AND name = $2 AND paused <> $3 RETURNING 1",
                "ssb", target->queue, target->destination, paused);
    } else {
        /* The lock waits for the batches that are being stored. */
        db_send(db, "SELECT hookwell.lock_queue($1, true)", "s", target->queue);
        db_send(
            db,
            "INSERT INTO hookwell.queues VALUES ($1) ON CONFLICT DO NOTHING",
            "s", target->queue);
        db_send(db,
                "UPDATE hookwell.queues SET paused = $2"
                " WHERE name = $1 AND paused <> $2 RETURNING 1",
                "sb", target->queue, paused);
    }
    changed = db_commit(db, err);
    if (changed == NULL) {
        explain_missing_schema(err);
    }
    count = changed != NULL ? PQntuples(changed) : -1;
    PQclear(changed);
    return count;
}

static void tell(const char *name, bool delivering, bool paused, bool changed)
{
    const char *work = delivering ? "Delivering to" : "Storing";

    if (!changed) {
        printf("%s %s was %s paused.\n", work, name,
               paused ? "already" : "not");
    } else if (paused) {
        printf("%s %s is paused; events wait in %s until: hookwell resume %s\n",
               work, name, delivering ? "Postgres" : "Redis", name);
    } else {
        printf("%s %s is resumed.\n", work, name);
    }
}

static int run(const struct invocation *call, struct error *err)
{
    bool paused = strcmp(call->command->name, "pause") == 0;
    struct servers servers;
    struct target target;
    int status = EXIT_FAILED;
    int changed;

    if (servers_open(&servers, cli_config(call, err)) != 0) {
        return EXIT_FAILED;
    }
    if (target_parse(&target, call->arguments[0], &servers.arena, err) != 0) {
        status = EXIT_USAGE;
    } else if (target_check(&servers, &target, err) == 0
               && (changed = set_paused(&servers, &target, paused, err)) >= 0) {
        tell(call->arguments[0], target.destination != NULL, paused, changed);
        status = EXIT_FINE;
    }
    servers_close(&servers);
    return status;
}

const struct command pause_command = {
    .name = "pause",
    .summary = "stop storing a queue, or delivering to a destination",
    .description =
        "Senders are still accepted. Every drainer obeys, and restarts do not "
        "undo it.\nA paused queue stores nothing once this returns; a "
        "destination finishes what\nis in flight.",
    .arguments = "QUEUE[/DESTINATION]",
    .arguments_min = 1,
    .arguments_max = 1,
    .examples =
        (const struct cli_example[]){
            { "Keep events in Redis while the table is changed",
              "hookwell pause stripe" },
            { "Store them, but do not call the function",
              "hookwell pause stripe/apply" },
            { 0 } },
    .run = run,
};

const struct command resume_command = {
    .name = "resume",
    .summary = "undo a pause",
    .description = "A queue and each of its destinations are paused, and "
                   "resumed, separately.",
    .arguments = "QUEUE[/DESTINATION]",
    .arguments_min = 1,
    .arguments_max = 1,
    .examples =
        (const struct cli_example[]){
            { "Call the function again", "hookwell resume stripe/apply" },
            { 0 } },
    .run = run,
};
