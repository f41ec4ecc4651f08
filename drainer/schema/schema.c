#include "drainer/schema/schema.h"

#include "drainer/db/sqlstate.h"

extern const char schema_tables_sql[], schema_queues_sql[], schema_store_sql[],
    schema_lines_sql[], schema_route_sql[], schema_claim_sql[],
    schema_lease_sql[], schema_apply_sql[], schema_settle_sql[],
    schema_jobs_sql[], schema_survey_sql[], schema_recover_sql[],
    schema_planner_sql[];

static const struct {
    int version;
    const char *sql;
} scripts[] = {
    { 1, schema_tables_sql },  { 1, schema_queues_sql },
    { 1, schema_store_sql },   { 1, schema_lines_sql },
    { 1, schema_route_sql },   { 1, schema_claim_sql },
    { 1, schema_lease_sql },   { 1, schema_apply_sql },
    { 1, schema_settle_sql },  { 1, schema_jobs_sql },
    { 1, schema_survey_sql },  { 1, schema_recover_sql },
    { 1, schema_planner_sql },
};

void schema_script(int from, struct buffer *sql)
{
    for (size_t i = 0; i < HW_COUNT(scripts); i++) {
        if (scripts[i].version > from) {
            buffer_printf(sql, "%s\n", scripts[i].sql);
        }
    }
    buffer_printf(sql, "INSERT INTO hookwell.migrations VALUES (%d);\n",
                  SCHEMA_VERSION);
}

/* Within a transaction, which stays open unless this fails. */
static int read_version(struct db *db, struct error *err)
{
    PGresult *result;
    int version;

    db_send(db,
            "SELECT count(*) FROM pg_tables"
            " WHERE schemaname = 'hookwell' AND tablename = 'migrations'",
            "");
    result = db_wait(db, err);
    if (result != NULL && db_int(result, 0, 0) > 0) {
        PQclear(result);
        db_send(db, "SELECT max(version) FROM hookwell.migrations", "");
        result = db_wait(db, err);
    }
    version = result == NULL ? -1 : (int) db_int(result, 0, 0);
    PQclear(result);
    return version;
}

int schema_version(struct db *db, const struct policy *policy,
                   struct error *err)
{
    int version;

    db_begin(db, policy);
    version = read_version(db, err);
    if (version >= 0) {
        db_rollback(db);
    }
    return version;
}

static int upgrade(struct db *db, int from, struct error *err)
{
    struct buffer sql = { 0 };
    int rc;

    schema_script(from, &sql);
    rc = db_script(db, sql.data, err);
    buffer_free(&sql);
    return rc == 0 ? db_done(db_commit(db, err)) : -1;
}

int schema_migrate(struct db *db, const struct policy *policy,
                   struct error *err)
{
    /* The limit for a batch may be far too short for this. */
    struct policy patient = *policy;
    int version;

    patient.timeout_ms = patient.claim_after_ms = 60000;
    db_begin_patiently(db, &patient);
    db_send(db, "SELECT pg_advisory_xact_lock(x'686b7700'::int, 0)", "");
    version = read_version(db, err);
    if (version >= SCHEMA_VERSION) {
        db_rollback(db);
    }
    if (version > SCHEMA_VERSION) {
        error_set(err, "the schema is version %d, and this hookwell knows %d",
                  version, SCHEMA_VERSION);
        return error_hint(err, "upgrade hookwell");
    }
    if (version == SCHEMA_VERSION
        || (version >= 0 && upgrade(db, version, err) == 0)) {
        return 0;
    }
    if (sqlstate_in(err, "42501")) {
        error_hint(err, "have an administrator run the output of hookwell "
                        "migrate --print --grant ROLE");
    }
    return error_prefix(err, "cannot set up the hookwell schema");
}
