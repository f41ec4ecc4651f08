#include "drainer/store/lane.h"

#include <stdio.h>
#include <stdlib.h>

#include "drainer/base/number.h"

static struct lane *lane_new(const char *name, const struct stream *like)
{
    struct lane *lane = xcalloc(1, sizeof(*lane));

    snprintf(lane->name, sizeof(lane->name), "%s", name);
    strcpy(lane->cursor, "0-0");
    lane->stream = *like;
    lane->stream.queue = lane->name;
    return lane;
}

static void lane_free(struct lane *lane)
{
    arena_free(&lane->arena);
    free(lane);
}

void lanes_follow(struct lanes *lanes, struct strings names,
                  const struct config *config, const struct stream *like)
{
    struct lanes merged = {
        xcalloc(lanes->count + names.count + 1, sizeof(struct lane *)), 0
    };
    size_t old = 0;
    size_t named = 0;

    while (old < lanes->count || named < names.count) {
        int order = old == lanes->count ? 1
                    : named == names.count
                        ? -1
                        : strcmp(lanes->items[old]->name, names.items[named]);
        struct lane *lane = order > 0 ? lane_new(names.items[named], like)
                                      : lanes->items[old++];

        named += order >= 0;
        if (order < 0 && lane->listed) {
            /* Perhaps Redis lost its data: look once more. */
            lane->empty = false;
            lane->tend_at = 0;
        }
        lane->listed = order >= 0;
        lane->policy = &config_queue(config, lane->name)->policy;
        if (lane->listed || !lane->empty) {
            merged.items[merged.count++] = lane;
        } else {
            lane_free(lane);
        }
    }
    free(lanes->items);
    *lanes = merged;
}

void lanes_free(struct lanes *lanes)
{
    for (size_t i = 0; i < lanes->count; i++) {
        lane_free(lanes->items[i]);
    }
    free(lanes->items);
}

bool lane_is_ready(const struct lane *lane, int64_t now)
{
    return lane->gate == GATE_OPEN && lane->rest_until <= now;
}

void lane_expect(struct lane *lane, size_t entry_bytes)
{
    size_t half = lane->entry_bytes / 2;

    lane->entry_bytes = entry_bytes > half ? entry_bytes : half;
}

int64_t lane_batch_size(const struct lane *lane)
{
    /* Each event makes a row for each destination, and those take time too. */
    int64_t fitting = min_i64(
        BATCH_BYTES_MAX / ((int64_t) lane->entry_bytes + 1),
        2 * lane->policy->batch_size / max_i64(lane->rules.destinations, 1));

    return lane->slowed
               ? 1
               : min_i64(lane->policy->batch_size, max_i64(fitting, 1));
}

int64_t lane_timeout_ms(const struct lane *lane, size_t bytes)
{
    const size_t bytes_per_ms = 4096;

    return min_i64(lane->policy->timeout_ms,
                   max_i64(SHARED_TIMEOUT_MS, 4 * lane->last_ms)
                       + (int64_t) (bytes / bytes_per_ms));
}

void lane_rest(struct lane *lane)
{
    const struct backoff pace = { 50, 2000 };

    lane->rest_until = monotonic_ms() + backoff_ms(pace, ++lane->failures);
}

void lane_set_rules(struct lane *lane, struct hw_str rules, bool paused,
                    bool announce)
{
    if (announce && paused != (lane->gate == GATE_PAUSED)) {
        log_line(LOG_INFO, &(struct subject){ .queue = lane->name }, "%s",
                 paused ? "paused" : "storing again");
    }
    arena_free(&lane->arena);
    lane->rules = store_rules_parse(rules, &lane->arena);
    lane->gate = paused ? GATE_PAUSED : GATE_OPEN;
    lane->tend_at = 0;
}
