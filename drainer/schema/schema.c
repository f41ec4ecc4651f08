#include "drainer/schema/schema.h"

#include "common/encoding.h"
#include "common/version.h"
#include "drainer/db/sqlstate.h"

/* An index on a large table may take far longer to build than any batch. */
static const struct policy MIGRATING = { .timeout_ms = 24 * 3600 * 1000,
                                         .claim_after_ms = 60000 };

extern const char schema_guard_sql[]; /* a format, for the version */
extern const char schema_migrations_0001_sql[], schema_migrations_0002_sql[];
extern const char schema_functions_queues_sql[], schema_functions_store_sql[],
    schema_functions_lines_sql[], schema_functions_route_sql[],
    schema_functions_places_sql[], schema_functions_claim_sql[],
    schema_functions_lease_sql[], schema_functions_apply_sql[],
    schema_functions_settle_sql[], schema_functions_jobs_sql[],
    schema_functions_outbox_sql[], schema_functions_prune_sql[],
    schema_functions_survey_sql[], schema_functions_recover_sql[],
    schema_functions_planner_sql[], schema_functions_owner_sql[];

static const char *const migrations[SCHEMA_VERSION] = {
    schema_migrations_0001_sql,
    schema_migrations_0002_sql,
};

static const char *const functions[] = {
    schema_functions_queues_sql,  schema_functions_store_sql,
    schema_functions_lines_sql,   schema_functions_route_sql,
    schema_functions_places_sql,  schema_functions_claim_sql,
    schema_functions_lease_sql,   schema_functions_apply_sql,
    schema_functions_settle_sql,  schema_functions_jobs_sql,
    schema_functions_outbox_sql,  schema_functions_prune_sql,
    schema_functions_survey_sql,  schema_functions_recover_sql,
    schema_functions_planner_sql, schema_functions_owner_sql,
};

static void add_functions(struct buffer *sql)
{
    for (size_t i = 0; i < HW_COUNT(functions); i++) {
        buffer_printf(sql, "%s\n", functions[i]);
    }
}

static const char *functions_digest(struct arena *arena)
{
    struct hw_pool pool = arena_pool(arena);
    struct hw_text hex = { .pool = &pool };
    struct buffer sql = { 0 };
    struct hw_digest digest;

    add_functions(&sql);
    digest = hw_sha256(buffer_str(&sql));
    buffer_free(&sql);
    hw_encode(&hex, HW_HEX, hw_digest_str(&digest));
    return arena_string(arena, hw_text_str(&hex));
}

bool schema_is_current(struct schema_state state)
{
    return state.version == SCHEMA_VERSION && state.has_functions;
}

void schema_script(struct schema_state from, struct buffer *sql)
{
    struct arena arena = { 0 };

    if (schema_is_current(from)) {
        return;
    }
    buffer_printf(sql, schema_guard_sql, from.version);
    for (int i = from.version; i < SCHEMA_VERSION; i++) {
        buffer_printf(sql,
                      "%s\nINSERT INTO hookwell.migrations VALUES (%d);\n\n",
                      migrations[i], i + 1);
    }
    add_functions(sql);
    buffer_printf(sql,
                  "UPDATE hookwell.migrations SET release = '" HW_VERSION "',\n"
                  "    functions = '%s'\nWHERE version = %d;\n",
                  functions_digest(&arena), SCHEMA_VERSION);
    arena_free(&arena);
}

/* Within a transaction, which stays open unless this fails. */
static int read_state(struct db *db, struct schema_state *state,
                      struct error *err)
{
    struct arena arena = { 0 };
    PGresult *row;

    *state = (struct schema_state){ 0 };
    db_send(db,
            "SELECT FROM pg_tables"
            " WHERE schemaname = 'hookwell' AND tablename = 'migrations'",
            "");
    row = db_wait(db, err);
    if (PQntuples(row) > 0) {
        PQclear(row);
        /* As JSON, since version 1 lacks these columns. */
        db_send(db,
                "SELECT version, to_json(m) ->> 'functions',"
                " coalesce(to_json(m) ->> 'release', '')"
                " FROM hookwell.migrations m ORDER BY version DESC LIMIT 1",
                "");
        row = db_wait(db, err);
    }
    if (PQntuples(row) > 0) {
        state->version = (int) db_int(row, 0, 0);
        state->has_functions =
            hw_str_is(db_str(row, 0, 1), functions_digest(&arena))
            || strverscmp(db_text(row, 0, 2), HW_VERSION) > 0;
        arena_free(&arena);
    }
    if (db_done(row) == 0 && state->version > SCHEMA_VERSION) {
        db_rollback(db);
        error_set(err, "the schema is version %d, and this hookwell knows %d",
                  state->version, SCHEMA_VERSION);
        return error_hint(err, "upgrade hookwell");
    }
    return row != NULL ? 0 : -1;
}

int schema_read(struct db *db, const struct policy *policy,
                struct schema_state *state, struct error *err)
{
    db_begin(db, policy);
    if (read_state(db, state, err) != 0) {
        return -1;
    }
    db_rollback(db);
    return 0;
}

static int upgrade(struct db *db, struct error *err)
{
    struct schema_state state;
    struct buffer sql = { 0 };
    int rc;

    db_begin_patiently(db, &MIGRATING);
    db_send(db, "SELECT pg_advisory_xact_lock(x'686b7700'::int, 0)", "");
    if (read_state(db, &state, err) != 0) {
        return -1;
    }
    schema_script(state, &sql);
    rc = db_script(db, buffer_str(&sql).data, err);
    buffer_free(&sql);
    return rc == 0 ? db_done(db_commit(db, err)) : -1;
}

int schema_migrate(struct db *db, const struct policy *policy,
                   struct error *err)
{
    struct schema_state state;

    if (schema_read(db, policy, &state, err) == 0
        && (schema_is_current(state) || upgrade(db, err) == 0)) {
        return 0;
    }
    if (sqlstate_in(err, "42501")) {
        error_hint(err, "have an administrator run the output of hookwell "
                        "migrate --print --grant ROLE");
    }
    return error_prefix(err, "cannot set up the hookwell schema");
}
