/* Every place where an event is. */

#ifndef INSPECT_FIND_H
#define INSPECT_FIND_H

#include "drainer/recover/record.h"

/*
 * Each adds an object to `found` for each place that has the filter's one id,
 * in the filter's queue if it has one. Asked in this order, which is the one
 * that events move in, they miss none.
 */
int find_in_redis(struct servers *servers, struct filter *filter, json_t *found,
                  struct error *err);
int find_in_postgres(struct servers *servers, const struct filter *filter,
                     json_t *found, struct error *err);

#endif
