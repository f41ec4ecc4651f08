#include "drainer/db/db.h"

#include <assert.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

/* The server's own timeout should fire first, and say more. */
enum { GRACE_MS = 2000, PARAMETERS_MAX = 12 };

extern const char db_begin_sql[];

struct db {
    const char *url;
    PGconn *conn;
    int64_t timeout_ms;
    bool failed; /* since the last wait, which will report `error` */
    struct error error;
    PGresult *server_error;
};

struct db *db_new(const char *url, struct error *err)
{
    struct db *db;

    if (url == NULL) {
        error_set(err, "no database is named");
        error_hint(err, "set DATABASE_URL, or pass --database URL or -c FILE");
        return NULL;
    }
    db = xcalloc(1, sizeof(*db));
    db->url = url;
    return db;
}

void db_free(struct db *db)
{
    if (db != NULL) {
        db_disconnect(db);
        PQclear(db->server_error);
        free(db);
    }
}

void db_disconnect(struct db *db)
{
    PQfinish(db->conn);
    db->conn = NULL;
}

/* Only the first failure is kept: later ones follow from it. */
static void fail(struct db *db, const char *code, const char *message)
{
    if (!db->failed) {
        db->failed = true;
        error_set(&db->error, "%.*s", (int) strcspn(message, "\n"), message);
        snprintf(db->error.code, sizeof(db->error.code), "%s", code);
    }
}

static void lose_connection(struct db *db, const char *message)
{
    fail(db, DB_UNREACHABLE, message);
    db_disconnect(db);
}

static void check(struct db *db, bool libpq_succeeded)
{
    if (!libpq_succeeded) {
        lose_connection(db, PQerrorMessage(db->conn));
    }
}

/* Unlike a message, the server's source function is never translated. */
static bool came_from(const PGresult *report, const char *function)
{
    return hw_str_is(
        hw_cstr(PQresultErrorField(report, PG_DIAG_SOURCE_FUNCTION)), function);
}

/*
 * Notices may quote events, so they are dropped. One says that a commit
 * which will report success has not reached the synchronous standby.
 */
static void on_notice(void *owner, const PGresult *notice)
{
    if (came_from(notice, "SyncRepWaitForLSN")) {
        fail(owner, DB_UNREACHABLE, "the standby did not confirm the commit");
    }
}

bool db_is_connected(struct db *db)
{
    /* A server that closed an idle connection sent an error, then the end. */
    for (int i = 0; i < 2 && db->conn != NULL; i++) {
        if (!PQconsumeInput(db->conn)) {
            db_disconnect(db);
        }
    }
    return db->conn != NULL;
}

static int report(struct db *db, struct error *err)
{
    if (!db->failed) {
        return 0;
    }
    if (PQtransactionStatus(db->conn) != PQTRANS_IDLE) {
        db_rollback(db);
    }
    db->failed = false;
    *err = db->error;
    return -1;
}

int db_connect(struct db *db, struct error *err)
{
    /* The URL overrides what comes before it. */
    const char *names[] = { "connect_timeout",           "target_session_attrs",
                            "fallback_application_name", "dbname",
                            "client_encoding",           NULL };
    const char *values[] = { "5", "read-write", "hookwell", db->url, "UTF8" };

    if (db->conn == NULL) {
        db->conn = PQconnectdbParams(names, values, true);
        PQsetNoticeReceiver(db->conn, on_notice, db);
        check(db, PQstatus(db->conn) == CONNECTION_OK
                      && PQsetnonblocking(db->conn, true) == 0);
    }
    return db->conn != NULL ? 0 : report(db, err);
}

static void await(struct db *db, short events, int64_t deadline_ms)
{
    if (wait_for_socket(PQsocket(db->conn), events, deadline_ms)) {
        check(db, PQconsumeInput(db->conn));
    } else {
        lose_connection(db, "Postgres did not answer within the timeout");
    }
}

static void flush(struct db *db, int64_t deadline_ms)
{
    int more;

    while (db->conn != NULL && (more = PQflush(db->conn)) != 0) {
        if (more > 0) {
            await(db, POLLIN | POLLOUT, deadline_ms);
        } else {
            check(db, false);
        }
    }
}

static int64_t deadline(const struct db *db)
{
    return monotonic_ms() + db->timeout_ms + GRACE_MS;
}

static void take_error(struct db *db, PGresult *result)
{
    const char *code = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *text = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

    if (code == NULL || text == NULL) {
        lose_connection(db, PQresultErrorMessage(result));
    } else if (strcmp(code, "25006") == 0 || strncmp(code, "57P", 3) == 0) {
        lose_connection(db, text); /* demoted, or shutting down */
    } else if (!db->failed) {
        fail(db, code, text);
        db->error.from_user = came_from(result, "exec_stmt_raise");
    }
    PQclear(db->server_error);
    db->server_error = result;
}

/* Reads results until the server waits for us. Returns the last query's. */
static PGresult *collect(struct db *db)
{
    int64_t deadline_ms = deadline(db);
    PGresult *last = NULL;

    flush(db, deadline_ms);
    while (db->conn != NULL) {
        PGresult *result;
        ExecStatusType status;

        if (PQisBusy(db->conn)) {
            await(db, POLLIN, deadline_ms);
            continue;
        }
        result = PQgetResult(db->conn);
        status = PQresultStatus(result);
        if (result == NULL) {
            if (PQpipelineStatus(db->conn) == PQ_PIPELINE_OFF) {
                break;
            }
            check(db, PQstatus(db->conn) == CONNECTION_OK);
        } else if (status == PGRES_FATAL_ERROR) {
            take_error(db, result);
        } else if (status == PGRES_TUPLES_OK) {
            PQclear(last);
            last = result;
        } else {
            PQclear(result);
            if (status == PGRES_PIPELINE_SYNC) {
                check(db, PQexitPipelineMode(db->conn));
                break;
            }
            if (status == PGRES_COPY_IN) {
                break;
            }
        }
    }
    return last;
}

static bool is_usable(struct db *db)
{
    if (db->conn == NULL) {
        fail(db, DB_UNREACHABLE, "the connection to Postgres is lost");
    }
    return !db->failed;
}

/* Appends the text form of the next parameter. Returns false for NULL. */
static bool add_parameter(struct buffer *text, char type, va_list *args)
{
    struct hw_str string;

    switch (type) {
    case 'i':
        buffer_printf(text, "%" PRId64, va_arg(*args, int64_t));
        return true;
    case 'f':
        buffer_printf(text, "%.17g", va_arg(*args, double));
        return true;
    case 'b':
        buffer_printf(text, "%d", va_arg(*args, int));
        return true;
    case 'a':
        *text = array_finish(va_arg(*args, struct array *));
        return true;
    case 's':
        string = hw_cstr(va_arg(*args, const char *));
        break;
    default:
        assert(type == 't');
        string = va_arg(*args, struct hw_str);
    }
    if (string.data != NULL) {
        buffer_append(text, string.data, string.len);
    }
    return string.data != NULL;
}

static void send_list(struct db *db, const char *sql, const char *types,
                      va_list *args)
{
    struct buffer texts[PARAMETERS_MAX] = { 0 };
    const char *values[PARAMETERS_MAX] = { 0 };
    int count;

    for (count = 0; types[count] != '\0'; count++) {
        assert(count < PARAMETERS_MAX);
        if (add_parameter(&texts[count], types[count], args)) {
            values[count] = buffer_str(&texts[count]).data;
        }
    }
    if (is_usable(db)) {
        check(db, PQenterPipelineMode(db->conn)
                      && PQsendQueryParams(db->conn, sql, count, NULL, values,
                                           NULL, NULL, 1));
    }
    while (count > 0) {
        buffer_free(&texts[--count]);
    }
}

void db_discard(const char *types, va_list *args)
{
    for (; *types != '\0'; types++) {
        struct buffer text = { 0 };

        add_parameter(&text, *types, args);
        buffer_free(&text);
    }
}

void db_send(struct db *db, const char *sql, const char *types, ...)
{
    va_list args;

    va_start(args, types);
    send_list(db, sql, types, &args);
    va_end(args);
}

void db_configure(struct db *db, const struct policy *policy)
{
    db->timeout_ms = policy->timeout_ms;
    db_send(db, db_begin_sql, "ii", policy->timeout_ms, policy->claim_after_ms);
}

void db_begin(struct db *db, const struct policy *policy)
{
    db_send(db, "BEGIN ISOLATION LEVEL READ COMMITTED", "");
    db_configure(db, policy);
}

void db_limit(struct db *db, const char *timeout, int64_t ms)
{
    char sql[64];

    snprintf(sql, sizeof(sql), "SET LOCAL %s = %" PRId64, timeout, ms);
    db_send(db, sql, "");
}

void db_begin_patiently(struct db *db, const struct policy *policy)
{
    db_begin(db, policy);
    db_limit(db, "lock_timeout", 0);
}

PGresult *db_wait(struct db *db, struct error *err)
{
    PGresult *result;

    if (is_usable(db)) {
        check(db, PQpipelineSync(db->conn));
    }
    result = collect(db);
    if (report(db, err) != 0) {
        PQclear(result);
        return NULL;
    }
    return result != NULL ? result
                          : PQmakeEmptyPGresult(NULL, PGRES_COMMAND_OK);
}

PGresult *db_commit(struct db *db, struct error *err)
{
    /*
     * Outside a transaction, or in a failed one, COMMIT reports success too.
     * Every failure ends the transaction, so none may come before this.
     */
    assert(db->conn == NULL || PQtransactionStatus(db->conn) != PQTRANS_IDLE);
    db_send(db, "COMMIT", "");
    return db_wait(db, err);
}

PGresult *db_query_list(struct db *db, const struct policy *policy,
                        struct error *err, const char *sql, const char *types,
                        va_list *args)
{
    db_begin(db, policy);
    send_list(db, sql, types, args);
    return db_commit(db, err);
}

PGresult *db_query(struct db *db, const struct policy *policy,
                   struct error *err, const char *sql, const char *types, ...)
{
    PGresult *result;
    va_list args;

    va_start(args, types);
    result = db_query_list(db, policy, err, sql, types, &args);
    va_end(args);
    return result;
}

int db_done(PGresult *result)
{
    if (result == NULL) {
        return -1;
    }
    PQclear(result);
    return 0;
}

void db_rollback(struct db *db)
{
    if (db->conn != NULL) {
        check(db, PQsendQuery(db->conn, "ROLLBACK"));
        PQclear(collect(db));
    }
    db->failed = false;
}

int db_script(struct db *db, const char *sql, struct error *err)
{
    if (is_usable(db)) {
        check(db, PQsendQuery(db->conn, sql));
    }
    PQclear(collect(db));
    return report(db, err);
}

void db_copy_data(struct db *db, struct hw_str data)
{
    if (is_usable(db)) {
        check(db, PQputCopyData(db->conn, data.data, (int) data.len) == 1);
        flush(db, deadline(db));
    }
}

int db_copy_end(struct db *db, struct error *err)
{
    if (is_usable(db)) {
        check(db, PQputCopyEnd(db->conn, NULL) == 1);
    }
    PQclear(collect(db));
    return report(db, err);
}

const char *db_error_field(const struct db *db, int field)
{
    const char *value = PQresultErrorField(db->server_error, field);

    return value != NULL ? value : "";
}

int64_t db_int(const PGresult *result, int row, int column)
{
    const char *bytes = PQgetvalue(result, row, column);
    int len = PQgetlength(result, row, column);
    uint64_t value = len > 0 && (bytes[0] & 0x80) ? UINT64_MAX : 0;

    for (int i = 0; i < len; i++) {
        value = value << 8 | (uint8_t) bytes[i];
    }
    return (int64_t) value;
}

struct hw_str db_str(const PGresult *result, int row, int column)
{
    return hw_str(db_text(result, row, column),
                  (size_t) PQgetlength(result, row, column));
}

const char *db_text(const PGresult *result, int row, int column)
{
    return PQgetisnull(result, row, column) ? NULL
                                            : PQgetvalue(result, row, column);
}
