#include <poll.h>
#include <unistd.h>

#include "drainer/cli/output.h"
#include "drainer/cli/print.h"
#include "drainer/cli/selection.h"
#include "drainer/db/sqlstate.h"

enum { POLL_MS = 200, SETTLE_MS = 10, LAST = 10, TYPE_COLUMNS = 28 };

extern const char inspect_horizon_sql[];

struct tail {
    struct servers servers;
    struct filter filter;
    bool as_json;
    bool with_bodies;
    int64_t after; /* every seq up to this is dealt with */
};

/* A seq up to which no more rows can appear. Drainers commit out of order. */
static int await_horizon(struct tail *tail, int64_t *horizon, struct error *err)
{
    PGresult *row = NULL;

    *horizon = -1;
    do {
        PGresult *next = servers_query(&tail->servers, err, inspect_horizon_sql,
                                       "ss", tail->filter.target.queue,
                                       row ? db_text(row, 0, 1) : NULL);

        if (row == NULL && next != NULL) {
            *horizon = db_int(next, 0, 0);
        } else if (next != NULL) {
            usleep(SETTLE_MS * 1000);
        }
        PQclear(row);
        row = next;
    } while (row != NULL && *horizon > tail->after
             && !hw_str_is(db_str(row, 0, 1), "{}"));
    return db_done(row);
}

static void print_line(const json_t *event)
{
    const char *type = fact_text(event, "type");
    const json_t *body = json_object_get(event, "body");
    int spare = TYPE_COLUMNS - (int) strlen(type ? type : "-");

    printf("%s  ", fact_text(event, "received_at"));
    print_text(stdout, TONE_HEADING, hw_cstr(type ? type : "-"));
    printf("%*s  ", spare > 0 ? spare : 0, "");
    print_text(stdout, TONE_PLAIN, hw_cstr(fact_text(event, "id")));
    body = body ? body : json_object_get(event, "body_base64");
    if (body != NULL) {
        fputs("  ", stdout);
        print_text(stdout, TONE_PLAIN,
                   hw_str(json_string_value(body), json_string_length(body)));
    }
    putchar('\n');
}

enum column { SEQ, ID, TYPE, KEY, RECEIVED, HEADERS, BODY };

static void print_row(const struct tail *tail, const PGresult *rows, int i)
{
    json_t *event = json_object();

    fact_set_int(event, "seq", db_int(rows, i, SEQ));
    fact_set_text(event, "id", db_str(rows, i, ID));
    fact_set_text(event, "type", db_str(rows, i, TYPE));
    fact_set_text(event, "key", db_str(rows, i, KEY));
    fact_set_time(event, "received_at", db_int(rows, i, RECEIVED));
    if (tail->with_bodies) {
        fact_set_contents(event, db_str(rows, i, HEADERS),
                          db_str(rows, i, BODY));
    }
    if (tail->as_json) {
        print_json_line(event);
    } else {
        print_line(event);
    }
    json_decref(event);
}

static int catch_up(struct tail *tail, struct error *err)
{
    int64_t horizon;

    if (await_horizon(tail, &horizon, err) != 0) {
        return -1;
    }
    while (tail->after < horizon && !ferror(stdout)) {
        PGresult *rows = servers_query(
            &tail->servers, err, "SELECT * FROM hookwell.tail($1, $2, $3, $4)",
            "siib", tail->filter.target.queue, tail->after, horizon,
            tail->with_bodies);
        int count = PQntuples(rows);

        if (rows == NULL) {
            return -1;
        }
        for (int i = 0; i < count; i++) {
            if (filter_takes_type(&tail->filter, db_str(rows, i, TYPE))) {
                print_row(tail, rows, i);
            }
        }
        tail->after = count > 0 ? db_int(rows, count - 1, SEQ) : horizon;
        PQclear(rows);
    }
    return 0;
}

/* Rests, and says whether anyone still reads the output. */
static bool is_read(void)
{
    struct pollfd out = { .fd = STDOUT_FILENO };

    return fflush(stdout) == 0 && poll(&out, 1, POLL_MS) <= 0;
}

static int follow(struct tail *tail, struct error *err)
{
    bool lost = false;

    while (is_read()) {
        if (catch_up(tail, err) == 0) {
            lost = false;
        } else if (!sqlstate_in(err, TRANSIENT_SQLSTATES)) {
            return -1;
        } else if (!lost) {
            lost = true;
            error_hint(err, "waiting for Postgres; no event will be missed");
            print_failure(err);
        }
    }
    return 0;
}

static int start(struct tail *tail, int64_t last, struct error *err)
{
    PGresult *row;

    if (target_check_queue(&tail->servers, &tail->filter.target, err) != 0
        || (row = servers_query(&tail->servers, err,
                                "SELECT hookwell.seq_back($1, $2)", "si",
                                tail->filter.target.queue, last))
               == NULL) {
        return -1;
    }
    tail->after = db_int(row, 0, 0);
    PQclear(row);
    return catch_up(tail, err);
}

static int run(const struct invocation *call, struct error *err)
{
    struct tail tail = { .as_json = cli_flag(call, "json"),
                         .with_bodies = cli_flag(call, "body") };
    const char *lines = cli_value(call, "last");
    int64_t last = LAST;
    int status;

    if (lines != NULL && !hw_integer_parse(hw_cstr(lines), &last)) {
        return cli_usage(call, err, "--last needs a number");
    }
    if (servers_open(&tail.servers, cli_config(call, err)) != 0) {
        return EXIT_FAILED;
    }
    status = selection_read(call, 0, &tail.filter, &tail.servers.arena, err);
    if (status == EXIT_FINE && tail.filter.target.destination != NULL) {
        status = cli_usage(call, err, "tail takes a queue, not a destination");
    }
    if (status == EXIT_FINE
        && (start(&tail, last, err) != 0
            || (!cli_flag(call, "once") && follow(&tail, err) != 0))) {
        status = EXIT_FAILED;
    }
    servers_close(&tail.servers);
    return status;
}

const struct command tail_command = {
    .name = "tail",
    .summary = "print a queue's events as they are stored",
    .description = "Starts with the last few. It misses none, however many "
                   "drainers run, and\nwaits out an outage of Postgres.",
    .arguments = "QUEUE",
    .arguments_min = 1,
    .arguments_max = 1,
    .options =
        (const struct cli_option[]){
            { .name = "last",
              .letter = 'n',
              .value = "N",
              .help = "start N events back, of any type (default: 10)" },
            TYPE_OPTION,
            { .name = "body", .help = "also print each body" },
            { .name = "once", .help = "exit rather than wait for more" },
            { 0 } },
    .examples =
        (const struct cli_example[]){
            { "Watch invoices arrive",
              "hookwell tail stripe --type 'invoice.*'" },
            { "The newest body",
              "hookwell tail stripe -n 1 --once --body --json | jq -r .body" },
            { 0 } },
    .reports = true,
    .run = run,
};
