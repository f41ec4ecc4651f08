/* Talking to a person: colour, figures, errors, progress and questions. */

#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include <stdint.h>
#include <stdio.h>

#include "drainer/base/memory.h"

enum tone { TONE_PLAIN, TONE_HEADING, TONE_GOOD, TONE_WARNING, TONE_BAD };

/* Escapes text. Colours it on a terminal, unless NO_COLOR is set. */
void print_text(FILE *out, enum tone tone, struct hw_str text);

/* As "error:" and "hint:" lines, on stderr. */
void print_failure(const struct error *err);

/* A bar on stderr, if that is a terminal and the work lasts. */
struct progress {
    const char *what;
    int64_t total;
    int64_t draw_at_ms;
    bool drawn;
};

struct progress progress_start(const char *what, int64_t total);
void progress_update(struct progress *progress, int64_t done);
void progress_end(struct progress *progress);

/* Returns 0 for a yes. Without a terminal, the error points to --yes. */
int confirm(const char *question, struct error *err);

#endif
