#include "drainer/base/log.h"

#include <jansson.h>
#include <pthread.h>
#include <stdio.h>

#include "drainer/base/clock.h"
#include "drainer/base/text.h"

enum { RECENT_LINES = 64, FOLD_MS_MIN = 10000, FOLD_MS_MAX = 300000 };

enum part { QUEUE, DESTINATION, ID, MESSAGE, HINT, PART_COUNT };

static const char *const part_names[] = { "queue", "destination", "id",
                                          "message", "hint" };
static const char *const level_names[] = { "info", "warning", "error" };

struct line {
    enum log_level level;
    struct buffer parts[PART_COUNT]; /* escaped; empty when left out */
    int64_t repeats;                 /* since it was last written */
    int64_t fold_ms;                 /* 0 in a free place */
    int64_t due_ms;
    uint64_t last_use;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static enum log_format line_format;
static struct line recent[RECENT_LINES];
static uint64_t uses;

static void as_text(struct buffer *out, const char *time,
                    const struct line *line)
{
    buffer_printf(out, "%s %s: ", time, level_names[line->level]);
    for (int part = QUEUE; part < MESSAGE; part++) {
        if (line->parts[part].len > 0) {
            buffer_printf(out, "%s=%s ", part_names[part],
                          line->parts[part].data);
        }
    }
    buffer_printf(out, "%s", line->parts[MESSAGE].data);
    if (line->repeats > 0) {
        buffer_printf(out, " (repeated %lld time%s)", (long long) line->repeats,
                      line->repeats == 1 ? "" : "s");
    }
    if (line->parts[HINT].len > 0) {
        buffer_printf(out, "; hint: %s", line->parts[HINT].data);
    }
}

static int append_json(const char *data, size_t len, void *out)
{
    buffer_append(out, data, len);
    return 0;
}

static void as_json(struct buffer *out, const char *time,
                    const struct line *line)
{
    json_t *object =
        json_pack("{ssss}", "time", time, "level", level_names[line->level]);

    for (int part = 0; part < PART_COUNT; part++) {
        if (line->parts[part].len > 0) {
            json_object_set_new(object, part_names[part],
                                json_string(line->parts[part].data));
        }
    }
    if (line->repeats > 0) {
        json_object_set_new(object, "repeated", json_integer(line->repeats));
    }
    json_dump_callback(object, append_json, out, JSON_COMPACT);
    json_decref(object);
}

static void write_line(const struct line *line)
{
    char time[TIMESTAMP_SIZE];
    struct buffer out = { 0 };

    (line_format == LOG_JSON ? as_json : as_text)(
        &out, timestamp_text(wall_ms(), time), line);
    buffer_append(&out, "\n", 1);
    fwrite(out.data, 1, out.len, stderr);
    buffer_free(&out);
}

static void clear(struct line *line)
{
    for (int part = 0; part < PART_COUNT; part++) {
        buffer_free(&line->parts[part]);
    }
    *line = (struct line){ 0 };
}

static void retire(struct line *line)
{
    if (line->repeats > 0) {
        write_line(line);
    }
    clear(line);
}

/* A line that keeps coming is written ever less often. */
static void flush_due(int64_t now)
{
    for (struct line *line = recent; line < recent + RECENT_LINES; line++) {
        if (line->fold_ms == 0 || now < line->due_ms) {
            continue;
        }
        if (line->repeats == 0) {
            clear(line);
            continue;
        }
        write_line(line);
        line->repeats = 0;
        line->fold_ms =
            line->fold_ms > FOLD_MS_MAX / 2 ? FOLD_MS_MAX : 2 * line->fold_ms;
        line->due_ms = now + line->fold_ms;
    }
}

static bool same(const struct line *a, const struct line *b)
{
    for (int part = 0; part < PART_COUNT; part++) {
        if (!hw_str_equal(buffer_str(&a->parts[part]),
                          buffer_str(&b->parts[part]))) {
            return false;
        }
    }
    return a->level == b->level && a->fold_ms != 0;
}

/* Takes over the line's memory. */
static void record(struct line *line)
{
    int64_t now = monotonic_ms();
    struct line *oldest = recent;

    flush_due(now);
    for (struct line *seen = recent; seen < recent + RECENT_LINES; seen++) {
        if (same(seen, line)) {
            seen->repeats++;
            seen->last_use = ++uses;
            clear(line);
            return;
        }
        oldest = seen->last_use < oldest->last_use ? seen : oldest;
    }
    retire(oldest);
    write_line(line);
    line->fold_ms = FOLD_MS_MIN;
    line->due_ms = now + FOLD_MS_MIN;
    line->last_use = ++uses;
    *oldest = *line;
}

static void submit(enum log_level level, const struct subject *subject,
                   struct buffer *message, const char *hint)
{
    struct line line = { .level = level };

    if (subject != NULL) {
        text_escape(&line.parts[QUEUE], hw_cstr(subject->queue));
        text_escape(&line.parts[DESTINATION], hw_cstr(subject->destination));
        text_escape(&line.parts[ID], subject->id);
    }
    text_escape(&line.parts[MESSAGE], buffer_str(message));
    text_escape(&line.parts[HINT], hw_cstr(hint));
    buffer_free(message);

    pthread_mutex_lock(&lock);
    record(&line);
    pthread_mutex_unlock(&lock);
}

void log_set_format(enum log_format format)
{
    pthread_mutex_lock(&lock);
    line_format = format;
    pthread_mutex_unlock(&lock);
}

void log_line(enum log_level level, const struct subject *subject,
              const char *format, ...)
{
    struct buffer message = { 0 };
    va_list args;

    va_start(args, format);
    buffer_vprintf(&message, format, args);
    va_end(args);
    submit(level, subject, &message, NULL);
}

void log_error(const struct subject *subject, const char *what,
               const struct error *err)
{
    struct buffer message = { 0 };

    buffer_printf(&message, "%s: %s", what, err->message);
    submit(LOG_ERROR, subject, &message, err->hint);
}

void log_flush(bool all)
{
    pthread_mutex_lock(&lock);
    flush_due(monotonic_ms());
    for (size_t i = 0; all && i < RECENT_LINES; i++) {
        retire(&recent[i]);
    }
    pthread_mutex_unlock(&lock);
}
