/*
 * One Postgres connection, for one thread at a time. Statements are queued,
 * and go out together at the next wait, which has a deadline. Nothing
 * outlasts its transaction, so a transaction pooler may sit in between.
 */

#ifndef DB_DB_H
#define DB_DB_H

#include <libpq-fe.h>

#include "drainer/config/config.h"
#include "drainer/db/array.h"

/* The code of every error that libpq or a deadline raises. */
#define DB_UNREACHABLE "08006"

struct db;

/* Borrows the URL of the settings, or fails if there is none. No I/O. */
struct db *db_new(const char *url, struct error *err);
void db_free(struct db *db);

/* Connects, unless it is connected. A server that is read-only is refused. */
int db_connect(struct db *db, struct error *err);
bool db_is_connected(struct db *db);
void db_disconnect(struct db *db);

/* Queues the start of a transaction, bound by timeout and claim_after. */
void db_begin(struct db *db, const struct policy *policy);

/* The same, but it may wait for a lock until the timeout, not for a second. */
void db_begin_patiently(struct db *db, const struct policy *policy);

/* Queues the transaction's settings again, after they have been reset. */
void db_configure(struct db *db, const struct policy *policy);

/* Queues another value for "statement_timeout" or "lock_timeout". */
void db_limit(struct db *db, const char *timeout, int64_t ms);

/*
 * Queues a statement. `types` has a letter for each parameter that follows:
 *
 *   s  const char *, or NULL    i  int64_t    b  bool
 *   t  struct hw_str            f  double     a  struct array *, consumed
 */
void db_send(struct db *db, const char *sql, const char *types, ...);

/*
 * Runs what is queued, and returns the result of the last query, for
 * PQclear(). On failure the transaction is over, and err->code is a SQLSTATE.
 */
PGresult *db_wait(struct db *db, struct error *err);

/* The same, and commits. If the connection fails, it may have committed. */
PGresult *db_commit(struct db *db, struct error *err);

/* One statement, in a transaction of its own. */
PGresult *db_query(struct db *db, const struct policy *policy,
                   struct error *err, const char *sql, const char *types, ...);
PGresult *db_query_list(struct db *db, const struct policy *policy,
                        struct error *err, const char *sql, const char *types,
                        va_list *args);

/* Frees the arrays among the parameters of a statement that is not sent. */
void db_discard(const char *types, va_list *args);

/* Frees a result that is not needed. Returns -1 if there was none. */
int db_done(PGresult *result);

void db_rollback(struct db *db);

/* Runs statements that take no parameters, when none is queued. */
int db_script(struct db *db, const char *sql, struct error *err);

/* After a script that is a COPY FROM STDIN. The end reports any error. */
void db_copy_data(struct db *db, struct hw_str data);
int db_copy_end(struct db *db, struct error *err);

/* A PG_DIAG_ field of the last error that the server sent, or "". */
const char *db_error_field(const struct db *db, int field);

/* Results are binary: cast to text what is none of these. NULL reads as 0. */
int64_t db_int(const PGresult *result, int row, int column); /* or a boolean */
struct hw_str db_str(const PGresult *result, int row, int column);
const char *db_text(const PGresult *result, int row, int column);

#endif
