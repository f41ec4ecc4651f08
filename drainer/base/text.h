/* Other people's bytes, made safe to show in a log or on a terminal. */

#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "drainer/base/memory.h"

/*
 * Appends text as valid UTF-8, writing \n, \r, \t and \xNN for whatever could
 * move the cursor, turn the line around or is no character. Returns how many
 * columns of a terminal that takes.
 */
size_t text_escape(struct buffer *out, struct hw_str text);

/* Finds the name nearest to a misspelt one. Starts with only typed set. */
struct guess {
    const char *typed;
    const char *name; /* NULL while none is near */
    size_t distance;
};

void guess_consider(struct guess *guess, const char *name);

/* Hints at the nearest name, or else gives `otherwise`. Returns -1. */
int guess_hint(const struct guess *guess, const char *otherwise,
               struct error *err);

#endif
