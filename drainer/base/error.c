#include "drainer/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int error_set(struct error *err, const char *format, ...)
{
    struct error fresh = { 0 }; /* the arguments may point into *err */
    va_list args;

    va_start(args, format);
    vsnprintf(fresh.message, sizeof(fresh.message), format, args);
    va_end(args);
    *err = fresh;
    return -1;
}

int error_hint(struct error *err, const char *format, ...)
{
    char hint[sizeof(err->hint)] = "";
    va_list args;

    va_start(args, format);
    vsnprintf(hint, sizeof(hint), format, args);
    va_end(args);
    memcpy(err->hint, hint, sizeof(hint));
    return -1;
}

int error_prefix(struct error *err, const char *format, ...)
{
    char text[2 * sizeof(err->message) + 2] = "";
    size_t len;
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(err->message), format, args);
    va_end(args);
    len = strlen(text);
    snprintf(text + len, sizeof(text) - len, ": %s", err->message);
    memcpy(err->message, text, sizeof(err->message) - 1);
    err->message[sizeof(err->message) - 1] = '\0';
    return -1;
}

bool code_in(const char *code, const char *prefixes)
{
    struct hw_str rest = hw_cstr(prefixes);
    struct hw_str prefix;

    while (hw_str_split(&rest, ' ', &prefix)) {
        if (strncmp(code, prefix.data, prefix.len) == 0) {
            return true;
        }
    }
    return false;
}
