#include "drainer/store/lane.h"

#include <stdio.h>
#include <stdlib.h>

#include "drainer/base/number.h"

enum { RACES_MAX = 8 };

static struct lane *lane_new(const char *name, const struct stream *like)
{
    struct lane *lane = xcalloc(1, sizeof(*lane));

    snprintf(lane->name, sizeof(lane->name), "%s", name);
    strcpy(lane->cursor, "0-0");
    lane->stream = *like;
    lane->stream.queue = lane->name;
    return lane;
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
        const struct queue *queue = config_queue(config, lane->name);

        named += order >= 0;
        if (order < 0 && lane->listed) {
            /* Perhaps Redis lost its data: look once more. */
            lane->empty = false;
            lane->tend_at = 0;
        }
        lane->listed = order >= 0;
        if (lane->queue != queue) {
            lane->queue = queue;
            lane->gate = GATE_UNKNOWN;
        }
        if (lane->listed || !lane->empty) {
            merged.items[merged.count++] = lane;
        } else {
            free(lane);
        }
    }
    free(lanes->items);
    *lanes = merged;
}

void lanes_free(struct lanes *lanes)
{
    for (size_t i = 0; i < lanes->count; i++) {
        free(lanes->items[i]);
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
    /* While nothing gets stored, each entry takes a transaction to refuse. */
    const int64_t probe_size = 200;
    int64_t size = lane->queue->policy.batch_size;
    int64_t fitting = BATCH_BYTES_MAX / ((int64_t) lane->entry_bytes + 1);

    if (lane->failures > 0 && size > probe_size) {
        size = probe_size;
    }
    return min_i64(size, max_i64(fitting, 1));
}

/*
 * A race wastes a COPY, and taking turns wastes a connection. So drainers take
 * turns for longer, the more often they race.
 */
void lane_note_race(struct lane *lane, bool lost)
{
    if (lost) {
        lane->races += lane->races < RACES_MAX;
        lane->exclusive_left = 1 << (lane->races - 1);
    } else if (lane->exclusive_left > 0) {
        lane->exclusive_left--;
    } else {
        lane->races -= lane->races > 0;
    }
}

void lane_rest(struct lane *lane)
{
    const struct backoff pace = { 50, 2000 };

    lane->rest_until = monotonic_ms() + backoff_ms(pace, ++lane->failures);
}

void lane_set_gate(struct lane *lane, enum gate gate, bool announce)
{
    struct subject subject = { .queue = lane->name };
    enum gate was = lane->gate;

    lane->gate = gate;
    if (gate == was) {
        return;
    }
    lane->tend_at = 0;
    if (!announce) {
        return;
    }
    if (gate == GATE_PAUSED) {
        log_line(LOG_INFO, &subject, "paused");
    } else if (gate == GATE_RULES_DIFFER) {
        log_line(LOG_WARNING, &subject, LEFT_ALONE);
    } else if (was != GATE_UNKNOWN) {
        log_line(LOG_INFO, &subject, "storing again");
    }
}
