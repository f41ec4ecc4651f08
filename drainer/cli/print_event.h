/* One event at length, for dlq show, dlq export and find. */

#ifndef CLI_PRINT_EVENT_H
#define CLI_PRINT_EVENT_H

#include "drainer/inspect/facts.h"

/* A line for each note of a history. */
void print_history(const json_t *history);

/* A line for each of these members that it has. The list ends with NULL. */
void print_members(const json_t *event, const char *const *names);

#endif
