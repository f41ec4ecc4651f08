/*
 * A command builds its report once, as a JSON object of plain values. --json
 * prints that; otherwise the same values are laid out as tables.
 */

#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include <jansson.h>

#include "drainer/cli/output.h"

/* How a number is shown. Strings are text, and null is "-", in any column. */
enum cell {
    CELL_TEXT,
    CELL_COUNT,
    CELL_BYTES,
    CELL_DURATION, /* of milliseconds */
    CELL_PERCENT   /* of a fraction */
};

struct column {
    const char *key;
    const char *title;
    enum cell cell;
    enum tone (*tone)(const json_t *row); /* may be NULL */
};

/* An array of objects becomes a table; an object, a list of its values. */
struct report_part {
    const char *key;
    const struct column *columns; /* ends with { 0 } */
    const char *if_empty;         /* said in its place; may be NULL */
};

/* parts ends with { 0 }. */
void report_print(FILE *out, const json_t *report,
                  const struct report_part *parts, bool as_json);

#endif
