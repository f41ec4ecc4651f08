#include <stdio.h>

#include "drainer/cli/cli.h"
#include "drainer/db/pool.h"
#include "drainer/schema/schema.h"
#include "drainer/stream/catalog.h"

static void add_grants(struct buffer *sql, const char *role)
{
    static const char *const rights[] = {
        "USAGE ON SCHEMA",
        "SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA",
        "USAGE ON ALL SEQUENCES IN SCHEMA",
        "EXECUTE ON ALL FUNCTIONS IN SCHEMA",
    };

    for (size_t i = 0; i < HW_COUNT(rights); i++) {
        buffer_printf(sql, "GRANT %s hookwell TO \"", rights[i]);
        for (const char *c = role; *c != '\0'; c++) {
            buffer_printf(sql, *c == '"' ? "\"%c" : "%c", *c);
        }
        buffer_printf(sql, "\";\n");
    }
}

/* With no database named, the script is for an empty one. */
static int read_state(const struct invocation *call, struct schema_state *state,
                      struct error *err)
{
    struct config *config = cli_config(call, err);
    struct db *db;
    int rc = config != NULL ? 0 : -1;

    if (rc == 0 && config->database != NULL) {
        db = db_new(config->database, err);
        if (db_connect(db, err) != 0
            || schema_read(db, &config->default_queue.policy, state, err)
                   != 0) {
            rc = error_prefix(err, "cannot read the schema's version");
        }
        if (rc != 0 && err->hint[0] == '\0') {
            error_hint(err, "give it with --from N, which is 0 for no schema");
        }
        db_free(db);
    }
    config_free(config);
    return rc;
}

static int print_script(struct schema_state from, const char *role,
                        struct error *err)
{
    struct buffer sql = { 0 };
    int rc = 0;

    schema_script(from, &sql);
    if (sql.len == 0) {
        buffer_printf(&sql, "-- The schema is up to date.\n");
    }
    if (role != NULL) {
        add_grants(&sql, role);
    }
    if (printf("BEGIN;\n\n%s\nCOMMIT;\n", sql.data) < 0) {
        rc = error_set(err, "cannot write the script: %m");
    }
    buffer_free(&sql);
    return rc;
}

static int adopt(const struct config *config, const char *identity,
                 struct error *err)
{
    struct redis *redis = catalog_client(config, err);
    int rc = redis != NULL ? catalog_bind(redis, identity, true, err) : -1;

    if (rc == 0) {
        printf("%s now drains into %s\n", redis_name(redis), identity);
    }
    redis_free(redis);
    return rc;
}

static int migrate(const struct config *config, bool adopting,
                   struct error *err)
{
    const struct policy *policy = &config->default_queue.policy;
    struct db *db = db_new(config->database, err);
    char identity[DB_IDENTITY_MAX];
    int rc = -1;

    if (db != NULL && db_identify(db, policy, identity, err) == 0
        && schema_migrate(db, policy, err) == 0) {
        printf("the hookwell schema is at version %d\n", SCHEMA_VERSION);
        rc = adopting ? adopt(config, identity, err) : 0;
    }
    db_free(db);
    return rc;
}

static int run(const struct invocation *call, struct error *err)
{
    const char *from = cli_value(call, "from");
    struct schema_state state = { 0 };
    struct config *config;
    int64_t version = 0;
    int rc = 0;

    if (cli_flag(call, "print") && cli_flag(call, "adopt")) {
        return cli_usage(call, err, "--print and --adopt do not go together");
    }
    if (from != NULL
        && (!hw_integer_parse(hw_cstr(from), &version)
            || version > SCHEMA_VERSION)) {
        return cli_usage(call, err, "--from takes a version from 0 to %d",
                         SCHEMA_VERSION);
    }
    state.version = (int) version;
    if (cli_flag(call, "print")) {
        rc = (from == NULL && read_state(call, &state, err) != 0)
             || print_script(state, cli_value(call, "grant"), err) != 0;
    } else if (cli_flag(call, "grant") || from != NULL) {
        return cli_usage(call, err, "--%s needs --print",
                         from != NULL ? "from" : "grant");
    } else {
        config = cli_config(call, err);
        rc =
            config != NULL ? migrate(config, cli_flag(call, "adopt"), err) : -1;
        config_free(config);
    }
    return rc == 0 ? EXIT_FINE : EXIT_FAILED;
}

const struct command migrate_command = {
    .name = "migrate",
    .summary = "create or upgrade the hookwell schema",
    .description = "A drainer does this by itself, if its role may.",
    .options =
        (const struct cli_option[]){
            { .name = "print",
              .help = "print the SQL that the database lacks" },
            { .name = "from",
              .value = "N",
              .help = "with --print: start from this version of the schema" },
            { .name = "grant",
              .value = "ROLE",
              .help = "with --print: add the rights that a drainer needs" },
            { .name = "adopt",
              .help = "make this the database that Redis drains into" },
            { 0 } },
    .examples =
        (const struct cli_example[]){
            { "Create the schema, before writing an apply function",
              "hookwell migrate --database postgresql:///shop" },
            { "For a role without DDL rights",
              "hookwell migrate --print --grant drainer | psql shop" },
            { "After the database has moved", "hookwell migrate --adopt" },
            { 0 } },
    .run = run,
};
