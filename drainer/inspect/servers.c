#include "drainer/inspect/servers.h"

#include "drainer/base/text.h"
#include "drainer/config/values.h"
#include "drainer/db/sqlstate.h"
#include "drainer/stream/catalog.h"

enum { TIMEOUT_MS = 60000 };

int servers_open(struct servers *servers, struct config *config)
{
    *servers = (struct servers){
        .config = config,
        .policy = { .timeout_ms = TIMEOUT_MS, .claim_after_ms = TIMEOUT_MS },
    };
    return config != NULL ? 0 : -1;
}

void servers_close(struct servers *servers)
{
    redis_free(servers->redis);
    db_free(servers->db);
    config_free(servers->config);
    arena_free(&servers->arena);
}

struct redis *servers_redis(struct servers *servers, struct error *err)
{
    if (servers->redis == NULL) {
        servers->redis = catalog_client(servers->config, err);
    }
    return servers->redis;
}

struct db *servers_db(struct servers *servers, struct error *err)
{
    if (servers->db == NULL) {
        servers->db = db_new(servers->config->database, err);
    }
    if (servers->db == NULL || db_is_connected(servers->db)) {
        return servers->db;
    }
    if (db_identify(servers->db, &servers->policy, servers->identity, err)
        != 0) {
        db_disconnect(servers->db);
        return NULL;
    }
    return servers->db;
}

int servers_check_pair(struct servers *servers, struct error *err)
{
    struct error ignored;
    struct redis *redis = servers_redis(servers, &ignored);

    if (servers_db(servers, err) == NULL) {
        return -1;
    }
    if (redis == NULL || catalog_database(redis, &servers->arena) == NULL) {
        return 0;
    }
    /* It is bound already, so this only compares. */
    return catalog_bind(redis, servers->identity, false, err);
}

struct db *servers_begin(struct servers *servers, struct error *err)
{
    struct db *db = servers_db(servers, err);

    if (db != NULL) {
        db_begin_patiently(db, &servers->policy);
    }
    return db;
}

void explain_missing_schema(struct error *err)
{
    if (sqlstate_in(err, "3F000 42P01")) {
        error_set(err, "the database has no hookwell schema");
        error_hint(err, "check DATABASE_URL; if it is right, start hookwell "
                        "drain or run hookwell migrate");
    } else if (sqlstate_in(err, "42703 42883")) {
        error_hint(err, "the schema may be older than this hookwell: start a "
                        "drainer, or run hookwell migrate");
    }
}

PGresult *servers_query(struct servers *servers, struct error *err,
                        const char *sql, const char *types, ...)
{
    struct db *db = servers_db(servers, err);
    PGresult *result;
    va_list args;

    if (db == NULL) {
        return NULL;
    }
    va_start(args, types);
    result = db_query_list(db, &servers->policy, err, sql, types, &args);
    va_end(args);
    if (result == NULL) {
        explain_missing_schema(err);
    }
    return result;
}

int target_parse(struct target *target, const char *text, struct arena *arena,
                 struct error *err)
{
    size_t len = strcspn(text, "/");

    target->queue = arena_string(arena, hw_str(text, len));
    target->destination = text[len] == '/' ? text + len + 1 : NULL;
    if (check_name(target->queue, err) != 0) {
        return -1;
    }
    return target->destination ? check_name(target->destination, err) : 0;
}

static void add_rows(struct strings *names, PGresult *rows, struct arena *arena)
{
    for (int i = 0; i < PQntuples(rows); i++) {
        strings_add(names, arena, db_str(rows, i, 0));
    }
    PQclear(rows);
}

static bool is_among(struct strings names, struct guess *guess)
{
    for (size_t i = 0; i < names.count; i++) {
        if (strcmp(names.items[i], guess->typed) == 0) {
            return true;
        }
        guess_consider(guess, names.items[i]);
    }
    return false;
}

int target_check_queue(struct servers *servers, const struct target *target,
                       struct error *err)
{
    struct guess guess = { .typed = target->queue };
    struct strings stored = { 0 };
    struct strings listed = { 0 };
    struct redis *redis;
    PGresult *rows =
        servers_query(servers, err, "SELECT name FROM hookwell.queues", "");
    bool has_postgres = rows != NULL;
    struct error ignored;

    add_rows(&stored, rows, &servers->arena);
    if (is_among(stored, &guess)) {
        return 0;
    }
    redis = servers_redis(servers, &ignored);
    if (redis != NULL
        && catalog_queues(redis, servers->config, &servers->arena, &listed,
                          &ignored)
               == 0
        && is_among(listed, &guess)) {
        return 0;
    }
    if (!has_postgres) {
        return -1;
    }
    error_set(err, "there is no queue \"%s\"", target->queue);
    return guess_hint(&guess, "hookwell status lists them", err);
}

int target_check_destination(struct servers *servers,
                             const struct target *target, struct error *err)
{
    struct guess guess = { .typed = target->destination };
    struct strings names = { 0 };
    PGresult *rows;

    if (target_check_queue(servers, target, err) != 0
        || (rows = servers_query(
                servers, err,
                "SELECT name FROM hookwell.destinations WHERE queue = $1", "s",
                target->queue))
               == NULL) {
        return -1;
    }
    add_rows(&names, rows, &servers->arena);
    if (is_among(names, &guess)) {
        return 0;
    }
    error_set(err, "the recorded rules of %s have no destination \"%s\"",
              target->queue, target->destination);
    return names.count > 0
               ? guess_hint(&guess, "hookwell status lists them", err)
               : error_hint(err, "start a drainer with a file that names it");
}

int target_check(struct servers *servers, const struct target *target,
                 struct error *err)
{
    return target->destination != NULL
               ? target_check_destination(servers, target, err)
               : target_check_queue(servers, target, err);
}
