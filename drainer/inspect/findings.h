/* What status and doctor have to say: each thing in words, with its fix. */

#ifndef INSPECT_FINDINGS_H
#define INSPECT_FINDINGS_H

#include "drainer/inspect/facts.h"

enum level { LEVEL_OK, LEVEL_NOTE, LEVEL_WARNING, LEVEL_PROBLEM };

/* Starts zeroed. */
struct findings {
    json_t *list;
    json_t *last;
    const char *subject; /* of those added from now on */
    struct arena arena;
};

/* The text goes into alerts, so it never quotes an event. */
void finding(struct findings *findings, enum level level, const char *code,
             const char *format, ...) HW_PRINTF(4, 5);

/* These add to the last one. An error, which may be NULL, is never sent. */
void finding_fix(struct findings *findings, const char *format, ...)
    HW_PRINTF(2, 3);
void finding_error(struct findings *findings, const char *error);

/* Texts for them, which last until findings_finish(). */
const char *say_duration(struct findings *findings, int64_t ms);
const char *say_bytes(struct findings *findings, int64_t bytes);

/* "1 event" or "2,000 events"; "10,000+ events" if it reached a cap above 0. */
const char *say_count(struct findings *findings, int64_t count, int64_t cap,
                      const char *one, const char *many);

/* Returns the list, gravest first. */
json_t *findings_finish(struct findings *findings);

enum level finding_level(const json_t *one);
size_t findings_count(const json_t *list, enum level level);

#endif
