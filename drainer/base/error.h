/* What went wrong and what to do about it, passed up to whoever reports it. */

#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include "common/text.h"

struct error {
    char code[16]; /* a SQLSTATE, the first word of a Redis error, or "" */
    char message[512];
    char hint[256];
    bool from_user; /* worded by the user's SQL, so it may quote an event */
};

/* Replaces all of *err. Returns -1, so that callers can return it. */
int error_set(struct error *err, const char *format, ...) HW_PRINTF(2, 3);

/* These add a hint, or "PREFIX: ", to an error that is set. They return -1. */
int error_hint(struct error *err, const char *format, ...) HW_PRINTF(2, 3);
int error_prefix(struct error *err, const char *format, ...) HW_PRINTF(2, 3);

/*
 * The SQLSTATEs after which the same work may succeed: the connection, a
 * read-only server, an idle transaction, a rollback, resources, a lock, a
 * shutdown, and the system.
 */
#define TRANSIENT_SQLSTATES "08 25006 25P03 40 53 55P03 57P 58"

/* Whether the code starts with one of the prefixes that spaces separate. */
bool code_in(const char *code, const char *prefixes);

#endif
