/* One event at length, for dlq show, dlq export and find. */

#ifndef CLI_PRINT_EVENT_H
#define CLI_PRINT_EVENT_H

#include "drainer/recover/record.h"

/* Sets "headers", and "body" or, unless that is UTF-8, "body_base64". */
void describe_contents(json_t *event, struct hw_str headers,
                       struct hw_str body);

/* A line for each note of a history. */
void print_history(const json_t *history);

/* A line for each of these members that it has. The list ends with NULL. */
void print_members(const json_t *event, const char *const *names);

#endif
