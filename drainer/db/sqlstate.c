#include "drainer/db/sqlstate.h"

bool sqlstate_in(const struct error *err, const char *prefixes)
{
    return code_in(err->code, prefixes);
}

struct error sqlstate_discreet(const struct error *err)
{
    struct error discreet = *err;

    /* Postgres puts values in these classes' details, not their messages. */
    if (err->from_user
        || (err->code[0] != '\0'
            && !sqlstate_in(err, "08 0A 23 25 3F 40 42 5"))) {
        error_set(&discreet, "SQLSTATE %s", err->code);
        error_hint(&discreet, "hookwell find ID shows the message");
    }
    return discreet;
}
