#include "drainer/metrics/news.h"

#include "drainer/base/text.h"

enum {
    GROWTH_PAUSES = 10, /* of alert_after, between alerts of a growing count */
    REMINDER_MS = 24 * 3600 * 1000,
    WITNESS_MS = 600000,
    LINES_MAX = 20,
};

struct bulletin {
    struct buffer *out;
    size_t lines;
};

/* Slack would take <...> for a link, or a mention. */
static void add_text(struct buffer *out, const char *text)
{
    struct buffer safe = { 0 };

    text_escape(&safe, hw_cstr(text));
    for (size_t i = 0; i < safe.len; i++) {
        char c = safe.data[i];

        if (c == '&' || c == '<' || c == '>') {
            buffer_printf(out, "&%s;",
                          c == '&'   ? "amp"
                          : c == '<' ? "lt"
                                     : "gt");
        } else {
            buffer_append(out, &c, 1);
        }
    }
    buffer_free(&safe);
}

static void add_line(struct bulletin *bulletin, const char *label,
                     const json_t *finding)
{
    if (bulletin->lines++ >= LINES_MAX) {
        return;
    }
    buffer_printf(bulletin->out, "\n*%s:* ", label);
    add_text(bulletin->out, fact_text(finding, "subject"));
    buffer_printf(bulletin->out, ": ");
    add_text(bulletin->out, fact_text(finding, "text"));
    if (fact_text(finding, "fix") != NULL) {
        buffer_printf(bulletin->out, ". Fix: ");
        add_text(bulletin->out, fact_text(finding, "fix"));
    }
}

static bool is_news(const json_t *finding, const json_t *before,
                    const struct situation *now)
{
    int64_t since_ms = now->now_ms - fact_int(before, "at_ms");

    if (before == NULL) {
        return fact_int(finding, "count") > 0
               || fact_int(finding, "outage_ms") >= now->alert_after_ms;
    }
    return since_ms >= REMINDER_MS
           || (fact_int(finding, "count") > fact_int(before, "count")
               && since_ms >= GROWTH_PAUSES * now->alert_after_ms);
}

/* What one drainer alone saw is not over because another does not see it. */
static bool may_end(const json_t *before, const struct situation *now)
{
    const json_t *witness = json_object_get(before, "witness");
    json_t *drainer;

    for (size_t i = 0; (drainer = json_array_get(now->drainers, i)); i++) {
        if (json_equal(json_object_get(drainer, "name"), witness)
            && fact_is(drainer, "alive")) {
            return true;
        }
    }
    return witness == NULL
           || now->now_ms - fact_int(before, "at_ms") >= WITNESS_MS;
}

static json_t *memo_of(const json_t *finding, int64_t now_ms)
{
    return json_pack(
        "{sOsOsO*sO*sI}", "subject", json_object_get(finding, "subject"),
        "text", json_object_get(finding, "text"), "count",
        json_object_get(finding, "count"), "witness",
        json_object_get(finding, "witness"), "at_ms", (json_int_t) now_ms);
}

void news_write(struct buffer *out, json_t *announced,
                const struct situation *now)
{
    struct bulletin bulletin = { out, 0 };
    json_t *ended = json_copy(announced);
    struct arena arena = { 0 };
    json_t *one;

    for (size_t i = 0; (one = json_array_get(now->findings, i)) != NULL; i++) {
        const char *key = arena_printf(&arena, "%s %s", fact_text(one, "code"),
                                       fact_text(one, "subject"));

        json_object_del(ended, key);
        if (is_news(one, json_object_get(announced, key), now)) {
            add_line(&bulletin, "Problem", one);
            json_object_set_new(announced, key, memo_of(one, now->now_ms));
        }
    }
    for (void *at = json_object_iter(ended); at != NULL && now->is_complete;
         at = json_object_iter_next(ended, at)) {
        if (may_end(json_object_iter_value(at), now)) {
            add_line(&bulletin, "Resolved", json_object_iter_value(at));
            json_object_del(announced, json_object_iter_key(at));
        }
    }
    if (bulletin.lines > LINES_MAX) {
        buffer_printf(out, "\nAnd %zu more: see hookwell status",
                      bulletin.lines - LINES_MAX);
    }
    json_decref(ended);
    arena_free(&arena);
}
