#include "drainer/stream/stream.h"

#include <stdio.h>

#include "common/json.h"
#include "drainer/stream/script.h"

/* How soon an entry is tried again while the store is down. */
enum { PROBE_MS = 1000 };

extern const char stream_ack_lua[], stream_fail_lua[], stream_turn_lua[],
    stream_stall_lua[], stream_leave_lua[], stream_peek_lua[];

static struct request start(const struct stream *stream, const char *script)
{
    struct request request = { .epoch = stream->epoch };

    stream_script(&request, stream->redis, stream->queue, script);
    return request;
}

int stream_ack(const struct stream *stream, struct hw_str ids,
               const struct tally *tally, struct error *err)
{
    struct request request = start(stream, stream_ack_lua);

    request_int(&request, tally->stored);
    request_int(&request, tally->duplicates);
    request_int(&request, tally->conflicts);
    request_int(&request, tally->unversioned);
    request_int(&request, tally->lost);
    request_int(&request, tally->batch_ms);
    request_str(&request, ids);
    return reply_done(redis_call(stream->redis, &request, err));
}

static redisReply *failures_so_far(const struct stream *stream,
                                   const struct refusal *refusals, size_t count,
                                   struct error *err)
{
    struct request request = { .epoch = stream->epoch };

    request_words(&request, "HMGET");
    request_key(&request, stream->redis, stream->queue, ":attempts");
    for (size_t i = 0; i < count; i++) {
        request_str(&request, refusals[i].entry->id);
    }
    return redis_call(stream->redis, &request, err);
}

static void add_refusal(struct request *request, const struct refusal *refusal,
                        int64_t delay_ms)
{
    const struct error *error = &refusal->error;
    struct arena arena = { 0 };
    struct hw_pool pool = arena_pool(&arena);
    struct hw_str quoted = hw_json_quote(&pool, hw_cstr(error->message));
    char at[TIMESTAMP_SIZE];

    timestamp_text(wall_ms(), at);
    request_str(request, refusal->entry->id);
    request_str(request, refusal->event_id);
    request_str(request, hw_cstr(error->code));
    request_str(request, hw_cstr(error->message));
    request_str(request,
                hw_cstr(arena_printf(
                    &arena, "{\"at\":\"%s\",\"code\":\"%s\",\"error\":%.*s}",
                    at, error->code, (int) quoted.len, quoted.data)));
    request_int(request, delay_ms);
    arena_free(&arena);
}

int stream_fail(const struct stream *stream, const struct policy *policy,
                struct refusal *refusals, size_t count, bool others_stored,
                bool *down, struct error *err)
{
    redisReply *reply = failures_so_far(stream, refusals, count, err);
    struct request request;

    if (reply == NULL) {
        return -1;
    }
    request = start(stream, stream_fail_lua);
    request_str(&request, hw_cstr(stream->consumer));
    request_int(&request, policy->attempts);
    request_int(&request, others_stored);
    request_int(&request, stream->recoveries);
    request_int(&request, PROBE_MS);
    for (size_t i = 0; i < count; i++) {
        int failures = (int) reply_int(reply->element[i]) + 1;

        add_refusal(&request, &refusals[i],
                    backoff_ms(policy->backoff, failures));
    }
    freeReplyObject(reply);

    reply = redis_call(stream->redis, &request, err);
    if (reply == NULL) {
        return -1;
    }
    *down = reply_int(reply->element[0]);
    for (size_t i = 0; i < count; i++) {
        struct hw_str fate = reply_str(reply->element[i + 1]);

        refusals[i].fate = hw_str_is(fate, "dead")      ? REFUSAL_DEAD
                           : hw_str_is(fate, "waiting") ? REFUSAL_WAITING
                                                        : REFUSAL_TAKEN;
    }
    freeReplyObject(reply);
    return 0;
}

int stream_turn(const struct stream *stream, const struct page *page, bool take,
                enum turn *turn, char blocker[ENTRY_ID_MAX], struct error *err)
{
    struct request request = start(stream, stream_turn_lua);
    redisReply *reply;

    request_str(&request, hw_cstr(stream->consumer));
    request_str(&request, page->entries[0].id);
    request_str(&request, page->entries[page->count - 1].id);
    request_int(&request, (int64_t) page->count);
    request_int(&request, take);
    reply = redis_call(stream->redis, &request, err);
    if (reply == NULL) {
        return -1;
    }
    if (reply->type == REDIS_REPLY_NIL) {
        *turn = TURN_NOW;
    } else if (hw_str_is(reply_str(reply), "again")) {
        *turn = TURN_READ_AGAIN;
    } else {
        *turn = TURN_LATER;
        snprintf(blocker, ENTRY_ID_MAX, "%s", reply->str);
    }
    freeReplyObject(reply);
    return 0;
}

void stream_stall(const struct stream *stream, const struct error *why)
{
    struct request request = start(stream, stream_stall_lua);
    struct error ignored;

    request_str(&request, hw_cstr(why->message));
    reply_done(redis_call(stream->redis, &request, &ignored));
}

void stream_leave(const struct stream *stream)
{
    struct request request = start(stream, stream_leave_lua);
    struct error ignored;

    request_str(&request, hw_cstr(stream->consumer));
    reply_done(redis_call(stream->redis, &request, &ignored));
}

int stream_peek(const struct stream *stream, bool *busy, struct error *why,
                struct error *err)
{
    struct request request = start(stream, stream_peek_lua);
    redisReply *reply = redis_call(stream->redis, &request, err);

    if (reply == NULL) {
        return -1;
    }
    *busy = reply_int(reply->element[0]);
    error_set(why, "%.*s", (int) reply_str(reply->element[1]).len,
              reply->element[1]->str != NULL ? reply->element[1]->str : "");
    freeReplyObject(reply);
    return 0;
}
