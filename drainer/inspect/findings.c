#include "drainer/inspect/findings.h"

#include "drainer/base/number.h"

static const char *const levels[] = { "ok", "note", "warning", "problem" };

static void set_formatted(json_t *one, const char *name, const char *format,
                          va_list args) HW_PRINTF(3, 0);

static void set_formatted(json_t *one, const char *name, const char *format,
                          va_list args)
{
    struct buffer text = { 0 };

    buffer_vprintf(&text, format, args);
    fact_set_text(one, name, buffer_str(&text));
    buffer_free(&text);
}

void finding(struct findings *findings, enum level level, const char *code,
             const char *format, ...)
{
    va_list args;

    if (findings->list == NULL) {
        findings->list = json_array();
    }
    findings->last = json_pack("{ssss}", "level", levels[level], "code", code);
    json_array_append_new(findings->list, findings->last);
    fact_set_text(findings->last, "subject", hw_cstr(findings->subject));
    va_start(args, format);
    set_formatted(findings->last, "text", format, args);
    va_end(args);
}

void finding_fix(struct findings *findings, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    set_formatted(findings->last, "fix", format, args);
    va_end(args);
}

void finding_error(struct findings *findings, const char *error)
{
    if (error != NULL) {
        fact_set_text(findings->last, "error", hw_cstr(error));
    }
}

const char *say_duration(struct findings *findings, int64_t ms)
{
    struct buffer text = { 0 };

    format_duration(&text, ms);
    return buffer_keep(&text, &findings->arena);
}

const char *say_bytes(struct findings *findings, int64_t bytes)
{
    struct buffer text = { 0 };

    format_bytes(&text, bytes);
    return buffer_keep(&text, &findings->arena);
}

const char *say_count(struct findings *findings, int64_t count, int64_t cap,
                      const char *one, const char *many)
{
    struct buffer text = { 0 };

    format_count(&text, count);
    buffer_printf(&text, "%s %s", cap > 0 && count >= cap ? "+" : "",
                  count == 1 ? one : many);
    return buffer_keep(&text, &findings->arena);
}

enum level finding_level(const json_t *one)
{
    enum level level = LEVEL_PROBLEM;

    while (level > LEVEL_OK
           && strcmp(levels[level], fact_text(one, "level")) != 0) {
        level--;
    }
    return level;
}

size_t findings_count(const json_t *list, enum level level)
{
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(list); i++) {
        count += finding_level(json_array_get(list, i)) == level;
    }
    return count;
}

json_t *findings_finish(struct findings *findings)
{
    json_t *sorted = json_array();

    for (int level = LEVEL_PROBLEM; level >= LEVEL_OK; level--) {
        for (size_t i = 0; i < json_array_size(findings->list); i++) {
            json_t *one = json_array_get(findings->list, i);

            if ((int) finding_level(one) == level) {
                json_array_append(sorted, one);
            }
        }
    }
    json_decref(findings->list);
    arena_free(&findings->arena);
    return sorted;
}
