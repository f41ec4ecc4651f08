#include "drainer/cli/output.h"

#include <stdlib.h>
#include <unistd.h>

#include "drainer/base/clock.h"
#include "drainer/base/number.h"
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
