#include "drainer/cli/output.h"

#include <stdlib.h>
#include <unistd.h>

#include "drainer/base/clock.h"
#include "drainer/base/text.h"

enum { BAR_COLUMNS = 24, REDRAW_MS = 200 };

static const char *const colours[] = {
    [TONE_HEADING] = "1",
    [TONE_GOOD] = "32",
    [TONE_WARNING] = "33",
    [TONE_BAD] = "1;31",
};

static bool is_screen(FILE *out)
{
    return isatty(fileno(out)) && !hw_str_is(hw_cstr(getenv("TERM")), "dumb");
}

void print_text(FILE *out, enum tone tone, struct hw_str text)
{
    struct buffer safe = { 0 };

    text_escape(&safe, text);
    if (tone != TONE_PLAIN && is_screen(out)
        && hw_cstr(getenv("NO_COLOR")).len == 0) {
        fprintf(out, "\033[%sm%s\033[0m", colours[tone], safe.data);
    } else {
        fputs(safe.data, out);
    }
    buffer_free(&safe);
}

static void print_labelled(enum tone tone, const char *label, const char *text)
{
    print_text(stderr, tone, hw_cstr(label));
    fputc(' ', stderr);
    print_text(stderr, TONE_PLAIN, hw_str_trim(hw_cstr(text)));
    fputc('\n', stderr);
}

void print_failure(const struct error *err)
{
    print_labelled(TONE_BAD, "error:", err->message);
    if (err->hint[0] != '\0') {
        print_labelled(TONE_WARNING, "hint:", err->hint);
    }
}

void format_count(struct buffer *out, int64_t count)
{
    char digits[24];
    int len = snprintf(digits, sizeof(digits), "%lld", (long long) count);

    for (int i = 0; i < len; i++) {
        if (i > (count < 0) && (len - i) % 3 == 0) {
            buffer_append(out, ",", 1);
        }
        buffer_append(out, &digits[i], 1);
    }
}

/* In steps of 1,024, as Redis and Postgres show them. */
void format_bytes(struct buffer *out, int64_t bytes)
{
    static const char *const units[] = { "B", "kB", "MB", "GB", "TB" };
    double size = (double) bytes;
    size_t unit = 0;

    while (size >= 1023.5 && unit + 1 < HW_COUNT(units)) {
        size /= 1024;
        unit++;
    }
    buffer_printf(out, "%.*f %s", unit > 0 && size < 9.95, size, units[unit]);
}

void format_duration(struct buffer *out, int64_t ms)
{
    static const struct {
        const char *name;
        uint64_t ms;
    } units[] = { { "d", 86400000 },
                  { "h", 3600000 },
                  { "m", 60000 },
                  { "s", 1000 },
                  { "ms", 1 } };
    unsigned long long left = ms < 0 ? -(uint64_t) ms : (uint64_t) ms;
    size_t unit = 0;

    while (unit + 1 < HW_COUNT(units) && left < units[unit].ms) {
        unit++;
    }
    buffer_printf(out, "%s%llu%s", ms < 0 ? "-" : "", left / units[unit].ms,
                  units[unit].name);
    left %= units[unit].ms;
    if (units[unit].ms > 1000 && left >= units[unit + 1].ms) {
        buffer_printf(out, " %llu%s", left / units[unit + 1].ms,
                      units[unit + 1].name);
    }
}

struct progress progress_start(const char *what, int64_t total)
{
    return (struct progress){
        .what = what,
        .total = total,
        .draw_at_ms = is_screen(stderr) && total > 0
                          ? monotonic_ms() + REDRAW_MS
                          : INT64_MAX,
    };
}

void progress_update(struct progress *progress, int64_t done)
{
    struct buffer line = { 0 };

    if (monotonic_ms() < progress->draw_at_ms) {
        return;
    }
    buffer_printf(&line, "\r%s [", progress->what);
    for (int64_t i = 1; i <= BAR_COLUMNS; i++) {
        bool filled = done * BAR_COLUMNS >= i * progress->total;

        buffer_append(&line, filled ? "#" : "-", 1);
    }
    buffer_printf(&line, "] ");
    format_count(&line, done);
    buffer_printf(&line, " of ");
    format_count(&line, progress->total);
    fprintf(stderr, "%s\033[K", line.data);
    buffer_free(&line);
    progress->draw_at_ms = monotonic_ms() + REDRAW_MS;
    progress->drawn = true;
}

void progress_end(struct progress *progress)
{
    if (progress->drawn) {
        fputs("\r\033[K", stderr);
        progress->drawn = false;
    }
}

int confirm(const char *question, struct error *err)
{
    char line[64] = "";
    struct hw_str answer;

    if (!isatty(STDIN_FILENO)) {
        error_set(err, "there is no terminal to ask on: %s", question);
        return error_hint(err, "add --yes to go ahead");
    }
    print_text(stderr, TONE_HEADING, hw_cstr(question));
    fputs(" [y/N] ", stderr);
    answer = hw_str_trim(hw_cstr(fgets(line, sizeof(line), stdin)));
    if (hw_str_is_nocase(answer, "y") || hw_str_is_nocase(answer, "yes")) {
        return 0;
    }
    return error_set(err, "not confirmed, so nothing was changed");
}
