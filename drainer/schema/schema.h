/* The hookwell schema and its migrations. */

#ifndef SCHEMA_SCHEMA_H
#define SCHEMA_SCHEMA_H

#include "drainer/db/db.h"

enum { SCHEMA_VERSION = 1 };

/* The database's version, 0 if it has no schema, or -1. */
int schema_version(struct db *db, const struct policy *policy,
                   struct error *err);

/* The SQL that leads from a version to ours. */
void schema_script(int from, struct buffer *sql);

/* Brings the schema up to date, however many do so at once. */
int schema_migrate(struct db *db, const struct policy *policy,
                   struct error *err);

#endif
