#include <ctype.h>
#include <unistd.h>

#include "drainer/base/number.h"
#include "drainer/base/text.h"
#include "drainer/cli/print.h"
#include "drainer/cli/print_event.h"
#include "drainer/cli/report.h"
#include "drainer/cli/selection.h"
#include "drainer/recover/dead.h"

enum { GROUPS_MAX = 1000, GROUPS_SHOWN = 20, EVENTS_SHOWN = 20 };

/* What a table calls the place of a dead letter. No destination has it. */
#define STORE "(store)"

struct errand {
    const struct invocation *call;
    struct graveyard yard;
    bool as_json;
    int64_t limit;
    int64_t matched;
    int64_t done;
    json_t *groups; /* by destination and error */
    json_t *events;
};

static json_t *describe(const struct errand *errand, const struct record *dead)
{
    json_t *event = json_object();

    fact_set_text(event, "queue", hw_cstr(errand->yard.filter->target.queue));
    fact_set_text(event, "id", dead->id);
    fact_set_text(event, "type", dead->type);
    fact_set_text(event, "destination",
                  dead->destination.data ? dead->destination : hw_cstr(STORE));
    fact_set_int(event, "attempts", dead->attempts);
    fact_set_time(event, "died_at", dead->at_ms);
    fact_set_text(event, "error", dead->error);
    return event;
}

/* Errors that differ only in their numbers are one, but for statuses. */
static void add_likeness(struct buffer *key, struct hw_str error)
{
    bool is_status = hw_str_skip(&error, "HTTP ");

    for (size_t i = 0; i < error.len; i++) {
        if (is_status || !hw_is_digit(error.data[i])) {
            buffer_append(key, &error.data[i], 1);
        }
    }
}

static void add_to_group(struct errand *errand, const struct record *dead)
{
    struct buffer key = { 0 };
    bool overflows;
    json_t *group;

    buffer_printf(&key, "%s ",
                  dead->destination.data ? dead->destination.data : STORE);
    add_likeness(&key, dead->error);
    group = json_object_getn(errand->groups, key.data, key.len);
    overflows = !group && json_object_size(errand->groups) >= GROUPS_MAX;
    if (overflows) {
        key.len = strcspn(key.data, " ");
        group = json_object_getn(errand->groups, key.data, key.len);
    }
    if (group == NULL) {
        group = json_object();
        fact_set_text(group, "destination",
                      hw_str(key.data, strcspn(key.data, " ")));
        fact_set_text(group, "error",
                      overflows ? hw_cstr("(other errors)") : dead->error);
        fact_set_time(group, "first_at", dead->at_ms);
        json_object_setn_new_nocheck(errand->groups, key.data, key.len, group);
    }
    fact_set_int(group, "count", fact_int(group, "count") + 1);
    fact_set_int(group, "newest_ms", max_i64(wall_ms() - dead->at_ms, 0));
    buffer_free(&key);
}

static int gather(void *owner, struct records page, struct error *err)
{
    struct errand *errand = owner;

    (void) err;
    for (size_t i = 0; i < page.count; i++) {
        add_to_group(errand, &page.items[i]);
        if (errand->matched++ < errand->limit) {
            json_array_append_new(errand->events,
                                  describe(errand, &page.items[i]));
        }
    }
    return 0;
}

/* The largest groups, largest first. */
static json_t *rank_groups(json_t *groups, size_t most)
{
    json_t *ranked = json_array();

    for (void *at = json_object_iter(groups); at != NULL;
         at = json_object_iter_next(groups, at)) {
        json_t *group = json_object_iter_value(at);
        size_t place = 0;

        while (fact_int(json_array_get(ranked, place), "count")
               >= fact_int(group, "count")) {
            place++;
        }
        json_array_insert(ranked, place, group);
        json_array_remove(ranked, most);
    }
    return ranked;
}

static const struct report_part list_parts[] = {
    { "errors",
      (const struct column[]){
          { "count", "DEAD", CELL_COUNT, NULL },
          { "destination", "DESTINATION", CELL_TEXT, NULL },
          { "newest_ms", "NEWEST", CELL_DURATION, NULL },
          { "error", "ERROR", CELL_TEXT, NULL },
          { 0 } },
      NULL },
    { "events",
      (const struct column[]){
          { "id", "ID", CELL_TEXT, NULL },
          { "type", "TYPE", CELL_TEXT, NULL },
          { "destination", "DESTINATION", CELL_TEXT, NULL },
          { "attempts", "ATTEMPTS", CELL_COUNT, NULL },
          { "died_at", "DIED", CELL_TEXT, NULL },
          { 0 } },
      NULL },
    { 0 },
};

static int list(struct errand *errand, struct error *err)
{
    size_t most = errand->as_json ? SIZE_MAX : GROUPS_SHOWN;
    json_t *report;

    if (dead_walk(&errand->yard, "Reading", gather, errand, err) != 0) {
        return -1;
    }
    report =
        json_pack("{sIsosO}", "total", (json_int_t) errand->matched, "errors",
                  rank_groups(errand->groups, most), "events", errand->events);
    report_print(stdout, report, list_parts, errand->as_json);
    if (!errand->as_json && errand->matched == 0
        && dead_is_whole(&errand->yard)) {
        printf("No dead events%s.\n", errand->yard.size > 0 ? " match" : "");
    }
    if (!errand->as_json && errand->matched > errand->limit) {
        printf("... of ");
        print_count(errand->matched, "dead event", "dead events");
        printf(". Narrow them with --error or --type, or raise --limit.\n");
    }
    json_decref(report);
    return 0;
}

static int print_in_full(void *owner, struct records page, struct error *err)
{
    static const char *const names[] = { "id",       "type",    "destination",
                                         "attempts", "died_at", "job",
                                         "headers",  "body",    "body_base64",
                                         "error",    NULL };
    struct errand *errand = owner;

    for (size_t i = 0; i < page.count; i++) {
        json_t *event = describe(errand, &page.items[i]);

        json_object_set_new(event, "history",
                            facts_parse(page.items[i].history));
        fact_set_contents(event, page.items[i].headers, page.items[i].body);
        if (page.items[i].job.data != NULL) {
            fact_set_text(event, "job", page.items[i].job);
        }
        if (errand->as_json) {
            print_json_line(event);
        } else {
            fputs(errand->matched > 0 ? "\n" : "", stdout);
            print_members(event, names);
            print_history(json_object_get(event, "history"));
        }
        errand->matched++;
        json_decref(event);
    }
    return ferror(stdout) ? error_set(err, "cannot write the output: %m") : 0;
}

static int load_and_print(void *owner, struct records page, struct error *err)
{
    struct errand *errand = owner;

    return dead_with_contents(&errand->yard, page, print_in_full, errand, err);
}

static int show(struct errand *errand, struct error *err)
{
    return dead_walk(&errand->yard, NULL, load_and_print, errand, err);
}

static int export(struct errand *errand, struct error *err)
{
    errand->as_json = true;
    return dead_walk(&errand->yard, isatty(STDOUT_FILENO) ? NULL : "Exporting",
                     load_and_print, errand, err);
}

static void tell(const struct errand *errand, const char *verb,
                 const char *past, const char *why_left)
{
    bool dry_run = cli_flag(errand->call, "dry-run");
    int64_t left = errand->matched - errand->done;
    json_t *report;

    if (errand->as_json) {
        report = json_pack("{sIsIsb}", "matched", (json_int_t) errand->matched,
                           past, (json_int_t) errand->done, "dry_run", dry_run);
        report_print(stdout, report, NULL, true);
        json_decref(report);
        return;
    }
    if (dry_run) {
        printf("Would %s ", verb);
    } else {
        printf("%c%s ", toupper(past[0]), past + 1);
    }
    print_count(errand->done, "event", "events");
    printf(".\n");
    if (left > 0 && why_left != NULL) {
        print_count(left, "other is", "others are");
        printf(" left: %s.\n", why_left);
    }
}

static int retry_page(void *owner, struct records page, struct error *err)
{
    struct errand *errand = owner;

    errand->matched += (int64_t) page.count;
    if (!cli_flag(errand->call, "dry-run")) {
        return dead_retry(&errand->yard, page, &errand->done, err);
    }
    for (size_t i = 0; i < page.count; i++) {
        errand->done += dead_can_retry(&page.items[i]);
    }
    return 0;
}

static int retry(struct errand *errand, struct error *err)
{
    int rc = dead_walk(&errand->yard, "Retrying", retry_page, errand, err);

    tell(errand, "retry", "retried",
         rc != 0 ? NULL : "no destination in the rules takes them");
    return rc;
}

static int count_page(void *owner, struct records page, struct error *err)
{
    (void) err;
    *(int64_t *) owner += (int64_t) page.count;
    return 0;
}

static int drop_page(void *owner, struct records page, struct error *err)
{
    struct errand *errand = owner;

    errand->matched += (int64_t) page.count;
    if (cli_flag(errand->call, "dry-run")) {
        return count_page(&errand->done, page, err);
    }
    return dead_drop(&errand->yard, page, &errand->done, err);
}

static int ask_to_drop(struct errand *errand, struct error *err)
{
    struct buffer question = { 0 };
    int64_t count = 0;
    int rc = dead_walk(&errand->yard, "Counting", count_page, &count, err);

    if (rc == 0 && count > 0) {
        buffer_printf(&question, "Drop ");
        format_count(&question, count);
        buffer_printf(&question, " dead event%s of %s?", count == 1 ? "" : "s",
                      errand->call->arguments[1]);
        rc = confirm(question.data, err);
        buffer_free(&question);
    }
    return rc;
}

static int drop(struct errand *errand, struct error *err)
{
    int rc;

    if (errand->yard.filter->ids == NULL && !cli_flag(errand->call, "yes")
        && !cli_flag(errand->call, "dry-run")
        && ask_to_drop(errand, err) != 0) {
        return -1;
    }
    rc = dead_walk(&errand->yard, "Dropping", drop_page, errand, err);
    tell(errand, "drop", "dropped",
         rc != 0 ? NULL : "someone else retried or dropped them meanwhile");
    return rc;
}

static const struct action {
    const char *name;
    int (*run)(struct errand *errand, struct error *err);
    bool needs_selection;
} actions[] = {
    { "list", list, false },     { "show", show, true },
    { "retry", retry, true },    { "drop", drop, true },
    { "export", export, false },
};

static const struct action *find_action(const struct invocation *call,
                                        struct error *err)
{
    struct guess guess = { .typed = call->arguments[0] };

    for (size_t i = 0; i < HW_COUNT(actions); i++) {
        if (strcmp(actions[i].name, guess.typed) == 0) {
            return &actions[i];
        }
        guess_consider(&guess, actions[i].name);
    }
    cli_usage(call, err, "dlq has no action \"%.64s\"", guess.typed);
    guess_hint(&guess, err->hint, err);
    return NULL;
}

static int perform(const struct action *action, struct errand *errand,
                   struct servers *servers, struct filter *filter,
                   struct error *err)
{
    struct graveyard *yard = &errand->yard;

    if (dead_open(yard, servers, filter, err) != 0
        || (yard->size == 0 && yard->has_postgres
            && target_check_queue(servers, &filter->target, err) != 0)
        || action->run(errand, err) != 0) {
        return -1;
    }
    if (!dead_is_whole(yard)) {
        *err = yard->gap;
        return -1;
    }
    if (filter_unmet(filter) != NULL) {
        error_set(err, "no dead event of %s has the id \"%s\"",
                  errand->call->arguments[1], filter_unmet(filter));
        return error_hint(err, "hookwell find ID shows where it is");
    }
    if (errand->matched == 0 && filter->target.destination != NULL
        && strcmp(filter->target.destination, "-") != 0) {
        return target_check_destination(servers, &filter->target, err);
    }
    return 0;
}

static int check_usage(const struct action *action, struct errand *errand,
                       const struct filter *filter, struct error *err)
{
    const struct invocation *call = errand->call;
    const char *limit = cli_value(call, "limit");

    if (action->needs_selection && !selection_is_given(call, filter)) {
        return cli_usage(
            call, err, "say which events to %s: their ids, a filter, or --all",
            action->name);
    }
    if (limit != NULL && action->run != list) {
        return cli_usage(call, err, "--limit is only for dlq list");
    }
    if (limit != NULL && !hw_integer_parse(hw_cstr(limit), &errand->limit)) {
        return cli_usage(call, err, "--limit needs a number");
    }
    return EXIT_FINE;
}

static int run(const struct invocation *call, struct error *err)
{
    const struct action *action = find_action(call, err);
    struct errand errand = { .call = call,
                             .as_json = cli_flag(call, "json"),
                             .limit = EVENTS_SHOWN };
    struct servers servers;
    struct filter filter;
    int status;

    if (action == NULL) {
        return EXIT_USAGE;
    }
    if (servers_open(&servers, cli_config(call, err)) != 0) {
        return EXIT_FAILED;
    }
    errand.groups = json_object();
    errand.events = json_array();
    status = selection_read(call, 1, &filter, &servers.arena, err);
    if (status == EXIT_FINE) {
        status = check_usage(action, &errand, &filter, err);
    }
    if (status == EXIT_FINE
        && perform(action, &errand, &servers, &filter, err) != 0) {
        status = EXIT_FAILED;
    }
    json_decref(errand.groups);
    json_decref(errand.events);
    json_decref(filter.ids);
    servers_close(&servers);
    return status;
}

const struct command dlq_command = {
    .name = "dlq",
    .summary = "list, show, retry, drop or export dead events",
    .description = "ACTION is list, show, retry, drop or export. Each works on "
                   "dead letters,\n"
                   "which Postgres refused to store, and on dead deliveries "
                   "alike. Retrying or\n"
                   "dropping an event releases its key. Both are safe to "
                   "interrupt and to repeat.",
    .arguments = "ACTION QUEUE[/DESTINATION] [ID...]",
    .arguments_min = 2,
    .arguments_max = SIZE_MAX,
    .options =
        (const struct cli_option[]){
            SELECTION_OPTIONS("died"),
            { .name = "limit",
              .value = "N",
              .help = "list this many events (default: 20)" },
            { .name = "yes", .help = "drop in bulk without asking" },
            { 0 } },
    .examples =
        (const struct cli_example[]){
            { "What died, and of what", "hookwell dlq list stripe" },
            { "One event's body and history",
              "hookwell dlq show stripe evt_123" },
            { "Once the cause is mended",
              "hookwell dlq retry stripe --error 'HTTP 500'" },
            { "Keep a copy, then give up",
              "now=$(date -u +%FT%TZ) &&\n"
              "    hookwell dlq export stripe >> dead.jsonl &&\n"
              "    hookwell dlq drop stripe --until \"$now\"" },
            { 0 } },
    .reports = true,
    .run = run,
};
