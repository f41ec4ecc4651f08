/* The codes of errors from Postgres, and what of them may be logged. */

#ifndef DB_SQLSTATE_H
#define DB_SQLSTATE_H

#include "common/str.h"
#include "drainer/base/error.h"

#define SQLSTATE_DUPLICATE_KEY "23505"
#define SQLSTATE_TIMEOUT "57014"
#define SQLSTATE_RULES_DIFFER "HW001"
#define SQLSTATE_PAUSED "HW002"
#define SQLSTATE_OUTBOX_CHANGED "HW003"

/* Whether the code starts with one of the prefixes that spaces separate. */
bool sqlstate_in(const struct error *err, const char *prefixes);

/* The error for a log: without its message, if that could quote an event. */
struct error sqlstate_discreet(const struct error *err);

#endif
