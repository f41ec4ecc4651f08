/* What the servers say is held as JSON, which is also what --json prints. */

#ifndef INSPECT_FACTS_H
#define INSPECT_FACTS_H

#include <jansson.h>

#include "drainer/db/db.h"
#include "drainer/redis/redis.h"

/* What is absent, or of another kind, reads as 0, false or NULL. */
int64_t fact_int(const json_t *facts, const char *name);
double fact_real(const json_t *facts, const char *name);
bool fact_is(const json_t *facts, const char *name);
const char *fact_text(const json_t *facts, const char *name);

/* The nth item (from 0) of the list with this name, or NULL. */
json_t *fact_at(const json_t *facts, const char *name, size_t n);

/* A string of any bytes: as they are if they are UTF-8, or else escaped. */
json_t *fact_of_text(struct hw_str text);

void fact_set_int(json_t *facts, const char *name, int64_t value);
void fact_set_real(json_t *facts, const char *name, double value);
void fact_set_text(json_t *facts, const char *name, struct hw_str text);
void fact_set_time(json_t *facts, const char *name, int64_t ms);

/* Sets "error" and "hint". */
void fact_set_error(json_t *facts, const struct error *err);

/* Sets an event's "headers", and "body" or, if not UTF-8, "body_base64". */
void fact_set_contents(json_t *event, struct hw_str headers,
                       struct hw_str body);

/* Null unless the text is JSON. */
json_t *facts_parse(struct hw_str text);

/* Compact text, which lasts as long as the arena. */
const char *facts_dump(const json_t *facts, struct arena *arena);

/* From names and values. A value that is a list holds more such objects. */
json_t *facts_of_reply(const redisReply *reply);

/* From a result of one JSON text, which it frees. NULL gives NULL. */
json_t *facts_of_result(PGresult *result);

#endif
