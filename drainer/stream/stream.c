#include "drainer/stream/stream.h"

#include <inttypes.h>

#include "common/json.h"
#include "drainer/stream/script.h"

extern const char stream_ack_lua[], stream_fail_lua[], stream_hurry_lua[],
    stream_stall_lua[], stream_leave_lua[], stream_peek_lua[];

struct request stream_request(const struct stream *stream, const char *script)
{
    struct request request = { .epoch = stream->epoch };

    stream_script(&request, stream->redis, stream->queue, script);
    return request;
}

struct request stream_ack(const struct stream *stream, struct hw_str ids,
                          const struct tally *tally)
{
    struct request request = stream_request(stream, stream_ack_lua);

    request_int(&request, tally->stored);
    request_int(&request, tally->duplicates);
    request_int(&request, tally->conflicts);
    request_int(&request, tally->unversioned);
    request_int(&request, tally->lost);
    request_int(&request, tally->batch_ms);
    request_int(&request, tally->alone);
    request_str(&request, ids);
    return request;
}

static void add_note(struct request *request, const struct refusal *refusal)
{
    struct arena arena = { 0 };
    struct hw_pool pool = arena_pool(&arena);
    struct hw_text note = { .pool = &pool };
    char at[TIMESTAMP_SIZE];

    hw_text_printf(&note, "{\"at\":\"%s\",\"code\":\"%s\",\"error\":",
                   timestamp_text(wall_ms(), at), refusal->error->code);
    hw_json_add_string(&note, hw_cstr(refusal->error->message));
    if (refusal->failure.attempt > 0) {
        hw_text_printf(&note, ",\"attempt\":%" PRId64,
                       refusal->failure.attempt);
    }
    hw_text_puts(&note, ",\"id\":");
    hw_json_add_string(&note, refusal->event_id);
    hw_text_puts(&note, "}");
    request_str(request, hw_text_str(&note));
    arena_free(&arena);
}

int stream_fail(const struct stream *stream, struct refusal *refusal,
                struct error *err)
{
    struct request request = stream_request(stream, stream_fail_lua);
    const struct failure *failure = &refusal->failure;
    redisReply *reply;

    request_str(&request, refusal->entry->id);
    request_int(&request,
                refusal->entry->is_retry ? refusal->entry->tries.spent : -1);
    request_str(&request, refusal->event_id);
    request_int(&request, refusal->has_place);
    request_str(&request, hw_cstr(failure_name(failure->kind)));
    request_int(&request, failure->attempt);
    request_int(&request, failure->dead);
    request_int(&request, failure->alone);
    request_int(&request, failure->delay_ms);
    request_str(&request, hw_cstr(refusal->error->code));
    request_str(&request, hw_cstr(refusal->error->message));
    add_note(&request, refusal);
    reply = redis_call(stream->redis, &request, err);
    refusal->recorded = reply_int(reply_at(reply, 0));
    refusal->doubts = reply_int(reply_at(reply, 1));
    return reply_done(reply);
}

int64_t stream_hurry(const struct stream *stream, const struct entry *entries,
                     size_t count, struct error *err)
{
    struct request request = stream_request(stream, stream_hurry_lua);
    redisReply *reply;
    int64_t hurried;

    for (size_t i = 0; i < count; i++) {
        request_str(&request, entries[i].id);
    }
    reply = redis_call(stream->redis, &request, err);
    hurried = reply_int(reply);
    return reply_done(reply) == 0 ? hurried : -1;
}

static void tell(const struct stream *stream, const char *script,
                 const char *argument)
{
    struct request request = stream_request(stream, script);
    struct error ignored;

    request_str(&request, hw_cstr(argument));
    reply_done(redis_call(stream->redis, &request, &ignored));
}

void stream_stall(const struct stream *stream, const struct error *why)
{
    tell(stream, stream_stall_lua, why->message);
}

void stream_leave(const struct stream *stream)
{
    tell(stream, stream_leave_lua, stream->consumer);
}

int stream_peek(const struct stream *stream, bool *busy, bool *down,
                struct error *err)
{
    struct request request = stream_request(stream, stream_peek_lua);
    redisReply *reply = redis_call(stream->redis, &request, err);

    *busy = reply_int(reply_at(reply, 0));
    *down = reply_str(reply_at(reply, 1)).data != NULL;
    return reply_done(reply);
}
