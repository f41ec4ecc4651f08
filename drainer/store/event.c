#include "drainer/store/event.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "common/encoding.h"
#include "common/id.h"
#include "common/payload.h"
#include "common/time.h"

enum { VERSION_BYTES_MAX = 100 };

/* An object, repaired if need be so that jsonb takes it; else absent. */
static struct hw_str object_of(struct hw_str text, struct hw_json_find *finds,
                               size_t count, const struct hw_pool *pool)
{
    struct hw_json_scan scan;
    size_t budget = SIZE_MAX;

    hw_json_scan_init(&scan, text, finds, count);
    hw_json_scan_run(&scan, &budget);
    if (scan.verdict > HW_JSON_REPAIRABLE || !hw_json_is(scan.value, '{')
        || text.len > HW_PAYLOAD_MAX) {
        return hw_str(NULL, 0);
    }
    return scan.verdict == HW_JSON_CLEAN ? scan.value
                                         : hw_json_repair(pool, scan.value);
}

static struct hw_str decoded(struct hw_str value, const struct hw_pool *pool)
{
    struct hw_str bytes;

    hw_json_decode(pool, value, &bytes);
    return bytes;
}

static struct hw_str name_of(struct hw_str bytes, const struct hw_pool *pool)
{
    return bytes.len > 0 ? hw_id_safe(pool, bytes) : hw_str(NULL, 0);
}

/* Stream ids repeat after a failover, so one alone names nothing. */
static struct hw_str made_up_id(struct hw_str origin, struct hw_str body,
                                const struct hw_pool *pool)
{
    struct hw_digest digest = hw_sha256(body);
    struct hw_text id = { .pool = pool };

    hw_text_add(&id, origin);
    hw_text_puts(&id, "-");
    hw_encode(&id, HW_HEX, hw_digest_str(&digest));
    return hw_text_str(&id);
}

/* Returns the content type. Headers that make no sense are kept as text. */
static struct hw_str read_headers(struct event *event, struct hw_str given,
                                  const struct hw_pool *pool)
{
    struct hw_json_find type = { .pointer = HW_LITERAL("/content-type") };
    struct hw_text wrapped = { .pool = pool };

    event->headers =
        object_of(given.len > 0 ? given : hw_cstr("{}"), &type, 1, pool);
    if (event->headers.data != NULL) {
        return decoded(type.value, pool);
    }
    hw_text_puts(&wrapped, "{\"unreadable\":");
    hw_json_add_string(&wrapped, given);
    hw_text_puts(&wrapped, "}");
    event->headers = hw_text_str(&wrapped);
    return hw_str(NULL, 0);
}

static bool is_step(struct hw_str step)
{
    struct hw_str delay = hw_json_get(step, "/delay");
    int64_t ms;

    return hw_json_is(hw_json_get(step, "/body"), '"')
           && (delay.data == NULL || hw_integer_parse(delay, &ms));
}

static bool are_steps(struct hw_str array)
{
    struct hw_json_walk walk;

    hw_json_walk_init(&walk, array);
    while (hw_json_next(&walk)) {
        if (!is_step(walk.value)) {
            return false;
        }
    }
    return hw_json_is(array, '[');
}

/* See common/job.h. The module writes it well, but redis-cli may not. */
static int read_job(struct event *event, struct hw_str job,
                    const struct hw_pool *pool, struct error *err)
{
    enum { AT, BATCH, THEN, CATCH, CANCEL, STEP, ROOT, UNORDERED, MEMBERS };
    struct hw_json_find finds[MEMBERS] = {
        [AT] = { .pointer = HW_LITERAL("/at") },
        [BATCH] = { .pointer = HW_LITERAL("/batch") },
        [THEN] = { .pointer = HW_LITERAL("/then") },
        [CATCH] = { .pointer = HW_LITERAL("/catch") },
        [CANCEL] = { .pointer = HW_LITERAL("/cancel") },
        [STEP] = { .pointer = HW_LITERAL("/step") },
        [ROOT] = { .pointer = HW_LITERAL("/root") },
        [UNORDERED] = { .pointer = HW_LITERAL("/unordered") },
    };
    struct hw_str object = object_of(job, finds, MEMBERS, pool);
    struct hw_str at = finds[AT].value;
    bool long_ago = hw_str_skip(&at, "-");
    int64_t number = 0;

    if (object.data == NULL
        || (finds[STEP].value.data != NULL
            && !hw_integer_parse(finds[STEP].value, &number))
        || (at.data != NULL && !hw_integer_parse(at, &event->due_ms))
        || (finds[THEN].value.data != NULL && !are_steps(finds[THEN].value))
        || (finds[CATCH].value.data != NULL && !is_step(finds[CATCH].value))) {
        return error_set(err, "the entry's job field is malformed");
    }
    event->due_ms = long_ago ? 0 : event->due_ms;
    event->is_job = true;
    event->job_batch = name_of(decoded(finds[BATCH].value, pool), pool);
    event->cancels = hw_json_is(finds[CANCEL].value, '"');
    event->unordered = hw_str_is(finds[UNORDERED].value, "true");
    if (event->cancels || finds[ROOT].value.data != NULL
        || finds[CATCH].value.data != NULL
        || hw_json_get(finds[THEN].value, "/0").data != NULL) {
        event->sequel = object;
    }
    return 0;
}

/* A number as it is, or a time as its seconds since 1970; else absent. */
static struct hw_str version_of(struct hw_str value, struct arena *arena)
{
    int64_t us;

    if (value.len == 0 || value.len > VERSION_BYTES_MAX) {
        return hw_str(NULL, 0);
    }
    if (hw_time_parse(value, &us)) {
        return hw_cstr(arena_printf(arena, "%" PRId64 "e-6", us));
    }
    if (hw_integer_parse(value, &us) /* perhaps with leading zeros */
        || (strchr("-0123456789", value.data[0]) != NULL
            && hw_json_scan(value, NULL, 0) == HW_JSON_CLEAN)) {
        return value;
    }
    return hw_str(NULL, 0);
}

/* The place, from 1, of the longest pattern that matches; else 0. */
static int rank_of(struct hw_str type, struct strings patterns,
                   struct arena *arena)
{
    const char *name = type.len > 0 ? arena_string(arena, type) : "";
    size_t longest = 0;
    int rank = 0;

    for (size_t i = 0; i < patterns.count; i++) {
        size_t len = strlen(patterns.items[i]);

        if (len > longest
            && fnmatch(patterns.items[i], name, FNM_NOESCAPE) == 0) {
            longest = len;
            rank = (int) i + 1;
        }
    }
    return rank;
}

struct header_source {
    struct hw_str headers;
    const struct hw_pool *pool;
};

static struct hw_str find_header(void *owner, struct hw_str name)
{
    const struct header_source *source = owner;
    struct hw_json_walk walk;

    hw_json_walk_init(&walk, source->headers);
    while (hw_json_next(&walk)) {
        if (hw_json_string_is(walk.name, name)) {
            return decoded(walk.value, source->pool);
        }
    }
    return hw_str(NULL, 0);
}

/* The payload, the key and the version all come out of one scan. */
static void read_body(struct event *event, struct hw_str content_type,
                      const struct store_rules *rules, struct arena *arena)
{
    struct hw_pool pool = arena_pool(arena);
    struct header_source source = { event->headers, &pool };
    struct hw_message message = { .content_type = content_type,
                                  .body = event->body,
                                  .header = find_header,
                                  .owner = &source };
    struct hw_selectors key = rules->key;
    size_t count = key.count + rules->version.count;
    struct hw_selector *all = arena_calloc(arena, count, sizeof(*all));
    struct hw_str *values;

    for (size_t i = 0; i < count; i++) {
        all[i] = i < key.count ? key.items[i] : rules->version.items[0];
    }
    hw_payload(&pool, &message, (struct hw_selectors){ all, count }, &values,
               rules->payload ? &event->payload : NULL);
    if (key.count > 0) {
        hw_id_make(&pool, key, values, &event->key);
    }
    if (event->key.data != NULL && count > key.count) {
        event->version = version_of(values[key.count], arena);
        event->rank = rank_of(event->type, rules->rank, arena);
    }
}

int event_read(struct event *event, const struct hw_entry *entry,
               struct hw_str origin, const struct store_rules *rules,
               struct arena *arena, struct error *err)
{
    const struct hw_str *fields = entry->fields;
    struct hw_pool pool = arena_pool(arena);

    *event = (struct event){ .id = name_of(fields[HW_FIELD_ID], &pool),
                             .type = name_of(fields[HW_FIELD_TYPE], &pool),
                             .body = fields[HW_FIELD_BODY] };
    if (event->id.data == NULL) {
        event->id = made_up_id(origin, event->body, &pool);
    }
    if (event->body.data == NULL) {
        return error_set(err, "the entry has no body field");
    }
    if (fields[HW_FIELD_JOB].data != NULL
        && read_job(event, fields[HW_FIELD_JOB], &pool, err) != 0) {
        return -1;
    }
    read_body(event, read_headers(event, fields[HW_FIELD_HEADERS], &pool),
              rules, arena);
    return 0;
}
