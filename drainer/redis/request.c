/* Building requests and looking into replies. */

#include "drainer/redis/redis.h"

#include <stdio.h>
#include <stdlib.h>

enum { DIGITS_MAX = 20 };

static const struct {
    const char *code;
    const char *hint;
} hints[] = {
    { "NOAUTH", "put USER:PASSWORD@ or ?password_file=PATH in the Redis URL" },
    { "WRONGPASS", "check the user and the password in the Redis URL" },
    { "NOPERM", "give the user the rights listed in docs/redis.md" },
    { "READONLY", "name the primary, or use redis+sentinel://" },
    { "MOVED", "this server is part of a cluster: use redis+cluster://" },
    { "CROSSSLOT", "this server is part of a cluster: use redis+cluster://" },
    { "MISCONF", "Redis cannot write to its disk: see its log" },
    { "OOM", "Redis is full: raise maxmemory, or let the backlog drain" },
};

/* Writes backwards from end: a batch has thousands, and printf() is slow. */
static char *decimal(char *end, uint64_t value)
{
    do {
        *--end = (char) ('0' + value % 10);
        value /= 10;
    } while (value > 0);
    return end;
}

void request_str(struct request *request, struct hw_str argument)
{
    char head[DIGITS_MAX + 3];
    char *end = head + sizeof(head);
    char *start = decimal(end - 2, argument.len) - 1;

    start[0] = '$';
    end[-2] = '\r';
    end[-1] = '\n';
    buffer_append(&request->encoded, start, (size_t) (end - start));
    buffer_append(&request->encoded, argument.data, argument.len);
    buffer_append(&request->encoded, "\r\n", 2);
    request->count++;
}

void request_words(struct request *request, const char *words)
{
    struct hw_str rest = hw_cstr(words);
    struct hw_str word;

    while (hw_str_split(&rest, ' ', &word)) {
        request_str(request, word);
    }
}

void request_int(struct request *request, int64_t argument)
{
    char text[DIGITS_MAX + 1];

    snprintf(text, sizeof(text), "%lld", (long long) argument);
    request_str(request, hw_cstr(text));
}

void request_script(struct request *request, const char *source, int keys)
{
    request->script = source;
    request_int(request, keys);
}

void request_free(struct request *request)
{
    buffer_free(&request->encoded);
    *request = (struct request){ 0 };
}

int redis_error(const redisReply *reply, struct error *err)
{
    const char *text = reply->type == REDIS_REPLY_ERROR
                           ? reply->str
                           : "ERR the reply has an unexpected form";

    error_set(err, "%s", text);
    snprintf(err->code, sizeof(err->code), "%.*s", (int) strcspn(text, " "),
             text);
    for (size_t i = 0; i < HW_COUNT(hints); i++) {
        if (strcmp(err->code, hints[i].code) == 0) {
            error_hint(err, "%s", hints[i].hint);
        }
    }
    return -1;
}

redisReply *reply_unless_error(redisReply *reply, struct error *err)
{
    if (reply == NULL || reply->type != REDIS_REPLY_ERROR) {
        return reply;
    }
    redis_error(reply, err);
    freeReplyObject(reply);
    return NULL;
}

int reply_done(redisReply *reply)
{
    if (reply == NULL) {
        return -1;
    }
    freeReplyObject(reply);
    return 0;
}

const redisReply *reply_at(const redisReply *reply, size_t index)
{
    return reply != NULL && index < reply->elements ? reply->element[index]
                                                    : NULL;
}

const redisReply *reply_field(const redisReply *reply, const char *name)
{
    for (size_t i = 0; reply_at(reply, i + 1) != NULL; i += 2) {
        if (hw_str_is(reply_str(reply->element[i]), name)) {
            return reply->element[i + 1];
        }
    }
    return NULL;
}

struct hw_str reply_str(const redisReply *reply)
{
    if (reply == NULL
        || (reply->type != REDIS_REPLY_STRING
            && reply->type != REDIS_REPLY_STATUS)) {
        return hw_str(NULL, 0);
    }
    return hw_str(reply->str, reply->len);
}

int64_t reply_int(const redisReply *reply)
{
    if (reply != NULL && reply->type == REDIS_REPLY_INTEGER) {
        return reply->integer;
    }
    return reply_str(reply).len == 0 ? 0 : strtoll(reply->str, NULL, 10);
}
