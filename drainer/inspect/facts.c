#include "drainer/inspect/facts.h"

#include <stdlib.h>

#include "drainer/cli/report.h"

int64_t fact_int(const json_t *facts, const char *name)
{
    return json_integer_value(json_object_get(facts, name));
}

double fact_real(const json_t *facts, const char *name)
{
    return json_number_value(json_object_get(facts, name));
}

bool fact_is(const json_t *facts, const char *name)
{
    return json_is_true(json_object_get(facts, name));
}

const char *fact_text(const json_t *facts, const char *name)
{
    return json_string_value(json_object_get(facts, name));
}

json_t *fact_at(const json_t *facts, const char *name, size_t n)
{
    return json_array_get(json_object_get(facts, name), n);
}

void fact_set_int(json_t *facts, const char *name, int64_t value)
{
    json_object_set_new(facts, name, json_integer(value));
}

void fact_set_real(json_t *facts, const char *name, double value)
{
    json_object_set_new(facts, name, json_real(value));
}

void fact_set_text(json_t *facts, const char *name, struct hw_str text)
{
    json_object_set_new(facts, name, report_text(text));
}

void fact_set_time(json_t *facts, const char *name, int64_t ms)
{
    char text[TIMESTAMP_SIZE];

    fact_set_text(facts, name, hw_cstr(timestamp_text(ms, text)));
}

void fact_set_error(json_t *facts, const struct error *err)
{
    fact_set_text(facts, "error", hw_str_trim(hw_cstr(err->message)));
    if (err->hint[0] != '\0') {
        fact_set_text(facts, "hint", hw_cstr(err->hint));
    }
}

json_t *facts_parse(struct hw_str text)
{
    json_t *facts = json_loadb(text.data, text.len, JSON_ALLOW_NUL, NULL);

    return facts != NULL ? facts : json_null();
}

const char *facts_dump(const json_t *facts, struct arena *arena)
{
    char *text = json_dumps(facts, JSON_COMPACT | JSON_ENSURE_ASCII);
    const char *kept = arena_string(arena, hw_cstr(text));

    free(text);
    return kept;
}

static json_t *value_of(const redisReply *reply)
{
    json_t *list;

    if (reply->type == REDIS_REPLY_INTEGER) {
        return json_integer(reply->integer);
    }
    if (reply->type != REDIS_REPLY_ARRAY) {
        return report_text(reply_str(reply));
    }
    list = json_array();
    for (size_t i = 0; i < reply->elements; i++) {
        json_array_append_new(list, facts_of_reply(reply->element[i]));
    }
    return list;
}

json_t *facts_of_reply(const redisReply *reply)
{
    json_t *facts = json_object();

    for (size_t i = 0; i + 1 < reply->elements; i += 2) {
        json_object_set_new(facts, reply->element[i]->str,
                            value_of(reply->element[i + 1]));
    }
    return facts;
}

json_t *facts_of_result(PGresult *result)
{
    json_t *facts = result != NULL ? facts_parse(db_str(result, 0, 0)) : NULL;

    PQclear(result);
    return facts;
}
