/* What an error from Postgres says about whose fault it is. */

#ifndef DB_SQLSTATE_H
#define DB_SQLSTATE_H

#include "common/str.h"
#include "drainer/base/error.h"

#define SQLSTATE_NULL_REFUSED "23502"
#define SQLSTATE_DUPLICATE_KEY "23505"
#define SQLSTATE_DEADLOCK "40P01"
#define SQLSTATE_TIMEOUT "57014"
#define SQLSTATE_RULES_DIFFER "HW001"
#define SQLSTATE_PAUSED "HW002"

/* Whether the code starts with one of the prefixes that spaces separate. */
bool sqlstate_in(const struct error *err, const char *prefixes);

/* Whether the same work may succeed later, whatever event it was for. */
bool sqlstate_is_transient(const struct error *err);

/* Whether a constraint or a trigger objects to a row. */
bool sqlstate_is_refusal(const struct error *err);

/* The error for a log: without its message, if that could quote an event. */
struct error sqlstate_discreet(const struct error *err);

#endif
