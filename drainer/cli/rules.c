#include <stdio.h>
#include <stdlib.h>

#include "drainer/base/number.h"
#include "drainer/cli/cli.h"
#include "drainer/cli/report.h"
#include "drainer/inspect/facts.h"
#include "drainer/inspect/servers.h"
#include "drainer/schema/rules.h"
#include "drainer/schema/schema.h"

static const struct column recorded_columns[] = {
    { "queue", "QUEUE", CELL_TEXT, NULL },
    { "rule", "RULE", CELL_TEXT, NULL },
    { "recorded", "RECORDED", CELL_TEXT, NULL },
    { 0 },
};

static const struct column difference_columns[] = {
    { "queue", "QUEUE", CELL_TEXT, NULL },
    { "rule", "DIFFERS", CELL_TEXT, NULL },
    { "recorded", "RECORDED", CELL_TEXT, NULL },
    { "file", "IN THE FILE", CELL_TEXT, NULL },
    { 0 },
};

/* A value as the file would have it. */
static json_t *text_of(const char *name, const json_t *value)
{
    struct buffer text = { 0 };
    json_t *item;
    size_t i;

    if (json_is_integer(value)) {
        format_duration(&text, json_integer_value(value));
    } else if (json_is_false(value)) {
        buffer_printf(&text, "no");
    } else if (json_is_string(value)) {
        buffer_printf(&text, "%s%s", strcmp(name, "url") == 0 ? "hash " : "",
                      json_string_value(value));
    }
    json_array_foreach (value, i, item) {
        buffer_printf(&text, "%s%s", i > 0 ? ", " : "",
                      json_string_value(item));
    }
    item = fact_of_text(buffer_str(&text));
    buffer_free(&text);
    return item;
}

/* A queue's rules as texts, under names such as "key" and "crm: types". */
static json_t *flatten(json_t *rules, struct arena *arena)
{
    json_t *flat = json_object();
    const char *name, *part, *setting;
    json_t *value, *settings, *one;

    json_object_foreach (rules, name, value) {
        if (!json_is_object(value)) {
            json_object_set_new(flat, strcmp(name, "keep_ms") ? name : "keep",
                                text_of(name, value));
        }
        json_object_foreach (value, part, settings) {
            json_object_foreach (settings, setting, one) {
                json_object_set_new(
                    flat,
                    arena_printf(arena, "%s%s: %s",
                                 name[0] == 's' ? "schedule " : "", part,
                                 setting),
                    text_of(setting, one));
            }
        }
    }
    return flat;
}

/* Adds a row for each rule of the queue that the two do not have alike. */
static void add_rows(json_t *rows, const char *queue, const json_t *recorded,
                     const json_t *file, struct arena *arena)
{
    json_t *ours = flatten(rules_of_queue(recorded, queue), arena);
    json_t *theirs = flatten(rules_of_queue(file, queue), arena);
    json_t *both = json_copy(ours);
    const char *name;
    json_t *value;

    json_object_update_missing(both, theirs);
    json_object_foreach (both, name, value) {
        json_t *was = json_object_get(ours, name);
        json_t *is = json_object_get(theirs, name);

        if (!json_equal(was, is)) {
            json_array_append_new(rows, json_pack("{sssssO?sO*}", "queue",
                                                  queue, "rule", name,
                                                  "recorded", was, "file", is));
        }
    }
    json_decref(both);
    json_decref(theirs);
    json_decref(ours);
}

static int show(struct servers *servers, bool as_json, struct error *err)
{
    const struct config *config = servers->config;
    const struct report_part parts[] = {
        { "rules", recorded_columns, "No rules are recorded." },
        { config->path != NULL ? "differences" : NULL, difference_columns,
          "Each rule in the file is recorded." },
        { 0 },
    };
    json_t *recorded = rules_read(servers->db, &servers->policy, err);
    struct strings differing = { 0 };
    json_t *report, *rules;
    const char *name;

    if (recorded == NULL) {
        explain_missing_schema(err);
        return -1;
    }
    report = json_pack("{s[]s[]}", "rules", "differences");
    json_object_foreach (json_object_get(recorded, "queues"), name, rules) {
        /* An empty section exempts its queue from the defaults. */
        if (json_object_size(rules) == 0) {
            json_array_append_new(json_object_get(report, "rules"),
                                  json_pack("{ssssss}", "queue", name, "rule",
                                            "keep", "recorded", "forever"));
        }
        add_rows(json_object_get(report, "rules"), name, recorded, NULL,
                 &servers->arena);
    }
    add_rows(json_object_get(report, "rules"), OTHER_QUEUES, recorded, NULL,
             &servers->arena);
    if (config->path != NULL) {
        differing = rules_differing(config->rules, recorded, &servers->arena);
    }
    for (size_t i = 0; i < differing.count; i++) {
        add_rows(json_object_get(report, "differences"), differing.items[i],
                 recorded, config->rules, &servers->arena);
    }
    report_print(stdout, report, parts, as_json);
    json_decref(report);
    json_decref(recorded);
    return 0;
}

static int apply(struct servers *servers, struct error *err)
{
    return servers_check_pair(servers, err)
           || schema_migrate(servers->db, &servers->policy, err)
           || rules_record(servers->db, servers->config, true, err);
}

static int run(const struct invocation *call, struct error *err)
{
    bool applying = call->argument_count > 0;
    struct servers servers;
    bool failed;

    if (applying && strcmp(call->arguments[0], "apply") != 0) {
        return cli_usage(call, err, "the only action is \"apply\"");
    }
    if (applying && cli_value(call, "config") == NULL) {
        return cli_usage(call, err, "rules apply needs -c FILE");
    }
    if (servers_open(&servers, cli_config(call, err)) != 0) {
        return EXIT_FAILED;
    }
    failed = servers_db(&servers, err) == NULL
             || (applying && apply(&servers, err) != 0)
             || show(&servers, cli_flag(call, "json"), err) != 0;
    servers_close(&servers);
    return failed ? EXIT_FAILED : EXIT_FINE;
}

const struct command rules_command = {
    .name = "rules",
    .summary = "show the recorded rules and how a file differs, or record it",
    .description =
        "A drainer records its file's rules if they are new, or when it "
        "reloads "
        "a\nchanged file. Going back to earlier rules by a restart needs "
        "\"apply\".",
    .arguments = "[apply]",
    .arguments_max = 1,
    .examples =
        (const struct cli_example[]){
            { "What would this file change?",
              "hookwell rules -c hookwell.conf" },
            { "Go back to yesterday's rules",
              "hookwell rules apply -c hookwell.conf.old" },
            { 0 } },
    .reports = true,
    .run = run,
};
