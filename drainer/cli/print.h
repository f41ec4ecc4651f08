/* Small things that several commands write on stdout. */

#ifndef CLI_PRINT_H
#define CLI_PRINT_H

#include <jansson.h>
#include <stdint.h>

/* "1 event", or "2,000 events". */
void print_count(int64_t count, const char *one, const char *many);

/* For reports that come in pieces: JSON Lines, in ASCII. */
void print_json_line(const json_t *value);

/* Each finding: what, the server's own words, and the fix. */
void print_findings(const json_t *list);

#endif
