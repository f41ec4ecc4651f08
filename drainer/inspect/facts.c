#include "drainer/inspect/facts.h"

#include <stdlib.h>

#include "common/encoding.h"
#include "drainer/base/text.h"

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

json_t *fact_of_text(struct hw_str text)
{
    struct buffer escaped = { 0 };
    json_t *string;

    if (text.data == NULL) {
        return json_null();
    }
    string = json_stringn(text.data, text.len);
    if (string == NULL) {
        text_escape(&escaped, text);
        string = json_string(escaped.data);
        buffer_free(&escaped);
    }
    return string;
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
    json_object_set_new(facts, name, fact_of_text(text));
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

void fact_set_contents(json_t *event, struct hw_str headers, struct hw_str body)
{
    struct arena arena = { 0 };
    struct hw_pool pool = arena_pool(&arena);
    struct hw_text encoded = { .pool = &pool };
    json_t *parsed = facts_parse(headers);

    json_object_set_new(event, "headers", parsed);
    if (json_is_null(parsed)) {
        fact_set_text(event, "headers", headers);
    }
    if (hw_utf8_valid(body)) {
        fact_set_text(event, "body", body);
    } else {
        hw_encode(&encoded, HW_BASE64, body);
        fact_set_text(event, "body_base64", hw_text_str(&encoded));
    }
    arena_free(&arena);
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
        return fact_of_text(reply_str(reply));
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
