/* The words by which commands choose events. */

#ifndef CLI_SELECTION_H
#define CLI_SELECTION_H

#include "drainer/cli/cli.h"
#include "drainer/recover/record.h"

/* clang-format off */
#define TYPE_OPTION                                                            \
    { .name = "type", .value = "PATTERN", .repeats = true,                     \
      .help = "only this type; * is any text" }

#define SELECTION_OPTIONS(when)                                                \
    { .name = "all", .help = "every event" },                                  \
    TYPE_OPTION,                                                               \
    { .name = "error", .value = "TEXT",                                        \
      .help = "only those whose last error contains TEXT" },                   \
    { .name = "since", .value = "TIME",                                        \
      .help = "only those that " when " since: 2h, or RFC 3339" },             \
    { .name = "until", .value = "TIME",                                        \
      .help = "only those that " when " before" },                             \
    { .name = "dry-run", .help = "count them, and change nothing" }
/* clang-format on */

/* An option that is a time, or an age. *ms is left alone without it. */
int selection_time(const struct invocation *call, const char *name, int64_t *ms,
                   struct error *err);

/*
 * Reads those options, the target at arguments[first], and the ids after it.
 * Returns an exit status. filter->ids is the caller's to release.
 */
int selection_read(const struct invocation *call, size_t first,
                   struct filter *filter, struct arena *arena,
                   struct error *err);

/* Whether the user said which events, if only by --all. */
bool selection_is_given(const struct invocation *call,
                        const struct filter *filter);

#endif
