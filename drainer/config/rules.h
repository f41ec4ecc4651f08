/*
 * Rules are the settings that all drainers must share. Postgres holds them, as
 * JSON of the same shape that a file gives:
 *
 *   {"defaults": RULES, "queues": {NAME: RULES}}
 *
 * The defaults are for queues without rules of their own. RULES may have key,
 * version, rank, payload, keep_ms, destinations and schedules. No I/O.
 */

#ifndef CONFIG_RULES_H
#define CONFIG_RULES_H

#include "drainer/config/config.h"

#define APPLY "apply"                 /* the name of that destination */
#define OTHER_QUEUES "(other queues)" /* stands for the defaults */

json_t *rules_of_file(const struct config *config);

/* These borrow from `rules`, and return NULL for what it does not have. */
json_t *rules_of_queue(const json_t *rules, const char *queue);
json_t *rules_of_part(const json_t *rules, const char *queue, const char *part,
                      const char *name); /* "destinations" or "schedules" */
json_t *rules_of_schedule(const json_t *rules, const struct schedule *schedule);

/* The queues for which the file says something else; perhaps OTHER_QUEUES. */
struct strings rules_differing(const json_t *file, const json_t *recorded,
                               struct arena *arena);

/* What turns an entry into a row. */
struct store_rules {
    const char *text; /* from hookwell.store_rules() */
    struct hw_selectors key;
    struct hw_selectors version;
    struct strings rank; /* fnmatch() patterns, lowest rank first */
    bool payload;
    int64_t destinations;
};

struct store_rules store_rules_parse(struct hw_str text, struct arena *arena);

#endif
