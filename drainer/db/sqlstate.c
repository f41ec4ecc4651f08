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
    /*
     * The connection, a read-only server, an idle transaction, a rollback,
     * resources, a lock, a shutdown, and the system.
     */
    return sqlstate_in(err, "08 25006 25P03 40 53 55P03 57P 58");
}

bool sqlstate_is_refusal(const struct error *err)
{
    if (sqlstate_is_transient(err) || err->blame == BLAME_TABLE) {
        return false;
    }
    /* A trigger may raise any code, so this lists what is about no row. */
    return err->blame == BLAME_ROWS
           || (err->code[0] != '\0'
               && !sqlstate_in(err, "0A 25 26 28 3D 3F 42 55 57 F0 HW XX"));
}

struct error sqlstate_discreet(const struct error *err)
{
    struct error discreet = *err;

    if (sqlstate_in(err, SQLSTATE_RULES_DIFFER)) {
        return discreet; /* the words are ours */
    }
    /* Postgres puts values in these classes' details, not their messages. */
    if (err->from_user
        || (err->code[0] != '\0'
            && !sqlstate_in(err, "08 0A 23 25 3F 40 42 5"))) {
        error_set(&discreet, "SQLSTATE %s", err->code);
        error_hint(&discreet, "hookwell find ID shows the message");
    }
    return discreet;
}
