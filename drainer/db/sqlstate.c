#include "drainer/db/sqlstate.h"

bool sqlstate_in(const struct error *err, const char *prefixes)
{
    struct hw_str rest = hw_cstr(prefixes);
    struct hw_str prefix;

    while (hw_str_split(&rest, ' ', &prefix)) {
        if (strncmp(err->code, prefix.data, prefix.len) == 0) {
            return true;
        }
    }
    return false;
}

bool sqlstate_is_transient(const struct error *err)
{
    return sqlstate_in(err, "08 25006 25P03 40 53 55P03 57P 58");
}

bool sqlstate_is_refusal(const struct error *err)
{
    return sqlstate_in(err, "22 23 54 P0");
}

struct error sqlstate_discreet(const struct error *err)
{
    struct error discreet = *err;

    /* Postgres puts values in these classes' details, not their messages. */
    if (err->code[0] != '\0'
        && !sqlstate_in(err, "08 0A 23 25 3F 40 42 5 HW")) {
        error_set(&discreet, "SQLSTATE %s", err->code);
        error_hint(&discreet, "the message may quote the event, so it is not "
                              "logged: see hookwell find ID");
    }
    return discreet;
}
