/*
 * The hookwell schema. Its tables change by the numbered files in migrations/,
 * which never change once released. The files in functions/ are applied again
 * whenever one of them has changed. A function whose parameters or result
 * change must first be dropped by a migration.
 */

#ifndef SCHEMA_SCHEMA_H
#define SCHEMA_SCHEMA_H

#include "drainer/db/db.h"

enum { SCHEMA_VERSION = 2 };

/* What a database has. */
struct schema_state {
    int version;        /* 0 if it has no schema */
    bool has_functions; /* ours, or those of a later release */
};

bool schema_is_current(struct schema_state state);

/* Fails for a version that is newer than ours. */
int schema_read(struct db *db, const struct policy *policy,
                struct schema_state *state, struct error *err);

/* The SQL that leads from there to our schema; nothing if it is current. */
void schema_script(struct schema_state from, struct buffer *sql);

/* Brings the schema up to date, however many do so at once. */
int schema_migrate(struct db *db, const struct policy *policy,
                   struct error *err);

#endif
