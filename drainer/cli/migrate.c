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

static int print_script(const char *role, struct error *err)
{
    struct buffer sql = { 0 };
    int rc = 0;

    schema_script(0, &sql);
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
    struct config *config;
    int rc;

    if (cli_flag(call, "print") && cli_flag(call, "adopt")) {
        return cli_usage(call, err, "--print and --adopt do not go together");
    }
    if (cli_flag(call, "print")) {
        rc = print_script(cli_value(call, "grant"), err);
    } else if (cli_flag(call, "grant")) {
        return cli_usage(call, err, "--grant needs --print");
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
              .help = "print the SQL, and connect to nothing" },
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
