#include "drainer/store/tend.h"

#include <stdio.h>

#include "drainer/base/number.h"
#include "drainer/stream/script.h"

enum {
    TEND_MS = 1000,
    TEND_MS_PER_LANE = 10, /* so that a thousand queues do not keep it busy */
    GATHER_POLL_MS = 25,
};

extern const char stream_tend_lua[];

static struct request tend_request(const struct lane *lane)
{
    struct request request = { 0 };

    stream_script(&request, lane->stream.redis, lane->name, stream_tend_lua);
    request_str(&request, hw_cstr(lane->stream.consumer));
    request_int(&request, lane->policy->claim_after_ms);
    request_str(&request, hw_cstr(lane->cursor));
    request_int(&request, lane->born);
    return request;
}

static int64_t number(const redisReply *reply, const char *name)
{
    return reply_int(reply_field(reply, name));
}

static int64_t tend_interval(const struct lane *lane, size_t lane_count)
{
    int64_t interval = min_i64(TEND_MS, lane->policy->claim_after_ms / 2);

    if (lane->policy->batch_wait_ms > 0) {
        interval = min_i64(interval, GATHER_POLL_MS);
    }
    return max_i64(interval, TEND_MS_PER_LANE * (int64_t) lane_count);
}

static void report_losses(const struct lane *lane, const redisReply *reply)
{
    struct subject subject = { .queue = lane->name };

    if (number(reply, "vanished") > 0) {
        log_line(LOG_ERROR, &subject,
                 "possible loss: the stream or its group has vanished from "
                 "Redis, with any events not yet stored; check that Redis "
                 "keeps its data (hookwell doctor)");
    }
    if (number(reply, "lost") > 0) {
        log_line(LOG_ERROR, &subject, LOST_ENTRIES, number(reply, "lost"));
    }
}

static void tended(struct lane *lane, const redisReply *reply, int64_t wait_ms)
{
    const struct policy *policy = lane->policy;
    int64_t unread = number(reply, "unread");

    report_losses(lane, reply);
    snprintf(lane->cursor, sizeof(lane->cursor), "%s",
             reply_field(reply, "cursor")->str);
    lane->born = number(reply, "born");
    lane->last_ms = number(reply, "last_ms");
    lane->empty = number(reply, "length") == 0;
    lane->took_over |= number(reply, "mine") > 0 && !lane->holding;
    lane->holding = number(reply, "mine") > 0;
    lane->unread = unread > 0
                   && (number(reply, "unread_age_ms") >= policy->batch_wait_ms
                       || unread >= lane_batch_size(lane));
    if (lane->empty
        || (size_t) number(reply, "unread_bytes") > lane->entry_bytes) {
        lane_expect(lane, (size_t) number(reply, "unread_bytes"));
    }

    if (number(reply, "more")) {
        wait_ms = min_i64(wait_ms, TEND_MS_PER_LANE);
    }
    lane->tend_at = monotonic_ms() + wait_ms;
}

int lanes_tend(const struct lanes *lanes, struct error *err)
{
    enum { PIPELINE_MAX = 256 };
    struct request requests[PIPELINE_MAX];
    redisReply *replies[PIPELINE_MAX];
    struct lane *due[PIPELINE_MAX];
    int64_t now = monotonic_ms();
    size_t count = 0;

    for (size_t i = 0; i < lanes->count && count < PIPELINE_MAX; i++) {
        struct lane *lane = lanes->items[i];

        if (lane_is_ready(lane, now) && lane->tend_at <= now) {
            due[count] = lane;
            requests[count++] = tend_request(lane);
        }
    }
    if (count > 0
        && redis_pipeline(due[0]->stream.redis, requests, count, replies, err)
               != 0) {
        return -1;
    }
    for (size_t i = 0; i < count; i++) {
        if (replies[i]->type == REDIS_REPLY_ERROR) {
            /* Perhaps only this queue's shard, or key, is in trouble. */
            redis_error(replies[i], err);
            log_error(&(struct subject){ .queue = due[i]->name },
                      "cannot read the stream", err);
            due[i]->rest_until = monotonic_ms() + TEND_MS / 4;
        } else {
            tended(due[i], replies[i], tend_interval(due[i], lanes->count));
        }
        freeReplyObject(replies[i]);
    }
    return 0;
}
