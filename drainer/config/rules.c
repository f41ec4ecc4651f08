#include "drainer/config/rules.h"

#include <stdio.h>

#include "common/entry.h"

enum { SCHEDULE_KEY_MAX = 2 * HW_QUEUE_NAME_MAX + 2 };

/* NULL for an empty one, which json_pack() then leaves out. */
static json_t *list_of(struct strings list)
{
    json_t *array = list.count > 0 ? json_array() : NULL;

    for (size_t i = 0; i < list.count; i++) {
        json_array_append_new(array, json_string(list.items[i]));
    }
    return array;
}

static void add_to(json_t *rules, const char *part, const char *name,
                   json_t *value)
{
    if (json_object_get(rules, part) == NULL) {
        json_object_set_new(rules, part, json_object());
    }
    json_object_set_new(json_object_get(rules, part), name, value);
}

static const char *on_dead(const struct policy *policy)
{
    return policy->on_dead == ON_DEAD_HOLD ? "hold" : "skip";
}

/* A URL may hold a token, so only a fingerprint is recorded. */
static json_t *describe_endpoint(const struct endpoint *endpoint)
{
    struct hw_digest digest = hw_sha256(hw_cstr(endpoint->url));
    const uint8_t *url = (const uint8_t *) digest.bytes;

    return json_pack(
        "{sssoso*}", "on_dead", on_dead(&endpoint->policy), "url",
        json_sprintf("%02x%02x%02x%02x", url[0], url[1], url[2], url[3]),
        "types", list_of(endpoint->types));
}

static json_t *describe_queue(const struct queue *queue)
{
    const struct policy *policy = &queue->policy;
    json_t *rules =
        json_pack("{ss*ss*so*so*so*}", "key", queue->key, "version",
                  queue->version, "rank", list_of(queue->rank), "payload",
                  policy->payload ? NULL : json_false(), "keep_ms",
                  policy->keep_ms > 0 ? json_integer(policy->keep_ms) : NULL);

    if (queue->apply != NULL) {
        add_to(rules, "destinations", APPLY,
               json_pack("{ssss}", "on_dead", on_dead(policy), "function",
                         queue->apply));
    }
    for (size_t i = 0; i < queue->endpoint_count; i++) {
        add_to(rules, "destinations", queue->endpoints[i].name,
               describe_endpoint(&queue->endpoints[i]));
    }
    return rules;
}

static const char *schedule_key(const struct schedule *schedule,
                                char key[SCHEDULE_KEY_MAX])
{
    snprintf(key, SCHEDULE_KEY_MAX, "%s/%s", schedule->queue, schedule->name);
    return key;
}

json_t *rules_of_file(const struct config *config)
{
    json_t *rules = json_pack("{sos{}}", "defaults",
                              describe_queue(&config->default_queue), "queues");
    char key[SCHEDULE_KEY_MAX];

    for (size_t i = 0; i < config->queue_count; i++) {
        add_to(rules, "queues", config->queues[i].name,
               describe_queue(&config->queues[i]));
    }
    for (size_t i = 0; i < config->schedule_count; i++) {
        const struct schedule *one = &config->schedules[i];

        add_to(rules_of_queue(rules, one->queue), "schedules",
               schedule_key(one, key),
               json_pack("{ssssssssss}", "cron", one->cron, "timezone",
                         one->timezone, "type", one->type, "payload",
                         one->payload, "missed",
                         one->missed == MISSED_ONCE ? "once" : "skip"));
    }
    return rules;
}

json_t *rules_of_queue(const json_t *rules, const char *queue)
{
    json_t *own = json_object_get(json_object_get(rules, "queues"), queue);

    return own != NULL ? own : json_object_get(rules, "defaults");
}

json_t *rules_of_part(const json_t *rules, const char *queue, const char *part,
                      const char *name)
{
    return json_object_get(json_object_get(rules_of_queue(rules, queue), part),
                           name);
}

json_t *rules_of_schedule(const json_t *rules, const struct schedule *schedule)
{
    char key[SCHEDULE_KEY_MAX];

    return rules_of_part(rules, schedule->queue, "schedules",
                         schedule_key(schedule, key));
}

struct strings rules_differing(const json_t *file, const json_t *recorded,
                               struct arena *arena)
{
    struct strings names = { 0 };
    const char *name;
    json_t *own;

    json_object_foreach (json_object_get(file, "queues"), name, own) {
        if (!json_equal(own, rules_of_queue(recorded, name))) {
            strings_add(&names, arena, hw_cstr(name));
        }
    }
    if (!json_equal(rules_of_queue(file, OTHER_QUEUES),
                    rules_of_queue(recorded, OTHER_QUEUES))) {
        strings_add(&names, arena, hw_cstr(OTHER_QUEUES));
    }
    return names;
}

static struct hw_selectors selectors_of(const json_t *text, struct arena *arena)
{
    struct hw_pool pool = arena_pool(arena);
    struct hw_selectors list = { 0 };
    struct hw_error ignored; /* they were checked before they were recorded */

    if (text != NULL) {
        hw_selectors_parse(&list,
                           arena_copy(arena, hw_cstr(json_string_value(text))),
                           &pool, &ignored);
    }
    return list;
}

struct store_rules store_rules_parse(struct hw_str text, struct arena *arena)
{
    json_t *json = json_loadb(text.data, text.len, 0, NULL);
    struct store_rules rules = {
        .text = arena_string(arena, text),
        .key = selectors_of(json_object_get(json, "key"), arena),
        .version = selectors_of(json_object_get(json, "version"), arena),
        .payload = !json_is_false(json_object_get(json, "payload")),
        .destinations =
            json_integer_value(json_object_get(json, "destinations")),
    };
    json_t *pattern;
    size_t i;

    json_array_foreach (json_object_get(json, "rank"), i, pattern) {
        strings_add(&rules.rank, arena, hw_cstr(json_string_value(pattern)));
    }
    json_decref(json);
    return rules;
}
