#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <fcntl.h>
#include <pty.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

#include "drainer/base/number.h"
#include "drainer/cli/report.h"
#include "drainer/inspect/facts.h"

static void assert_figure(void (*format)(struct buffer *, int64_t),
                          int64_t value, const char *expected)
{
    struct buffer out = { 0 };

    format(&out, value);
    assert_string_equal(out.data, expected);
    buffer_free(&out);
}

static void figures(void **state)
{
    (void) state;
    assert_figure(format_count, 0, "0");
    assert_figure(format_count, -123456, "-123,456");
    assert_figure(format_count, 1234567, "1,234,567");
    assert_figure(format_bytes, 1023, "1023 B");
    assert_figure(format_bytes, 1536, "1.5 kB");
    assert_figure(format_bytes, 1024 * 1024 - 1, "1.0 MB");
    assert_figure(format_bytes, INT64_C(25) << 30, "25 GB");
    assert_figure(format_duration, 0, "0ms");
    assert_figure(format_duration, 59999, "59s");
    assert_figure(format_duration, -200000, "-3m 20s");
    assert_figure(format_duration, 86400000 + 60000, "1d");
}

static char *printed(const json_t *report, bool as_json)
{
    static const struct column columns[] = {
        { .key = "id", .title = "ID" },
        { .key = "count", .title = "COUNT", .cell = CELL_COUNT },
        { .key = "done", .title = "DONE", .cell = CELL_PERCENT },
        { .key = "paused", .title = "PAUSED" },
        { 0 },
    };
    static const struct report_part parts[] = {
        { "rows", columns, NULL },
        { "absent", columns, NULL },
        { "one", columns, NULL },
        { "none", columns, "Nothing here." },
        { 0 },
    };
    char *text;
    size_t len;
    FILE *out = open_memstream(&text, &len);

    report_print(out, report, parts, as_json);
    fclose(out);
    return text;
}

static void one_report_is_tables_or_json(void **state)
{
    json_t *report = json_pack(
        "{s[{so si sf sb} {so sn}] s{so si} s[]}", "rows", "id",
        fact_of_text(hw_cstr("日本")), "count", 1234567, "done", 0.99999,
        "paused", 1, "id", fact_of_text(hw_cstr("\033[2J")), "count", "one",
        "id", fact_of_text(hw_cstr("\xff")), "count", 5, "none");
    char *table = printed(report, false);
    char *json = printed(report, true);
    json_t *reread = json_loads(json, 0, NULL);

    (void) state;
    assert_string_equal(table, "ID           COUNT   DONE  PAUSED\n"
                               "日本     1,234,567  99.9%  yes\n"
                               "\\x1b[2J          -      -  -\n"
                               "\n"
                               "ID      \\xff\n"
                               "COUNT   5\n"
                               "DONE    -\n"
                               "PAUSED  -\n"
                               "\n"
                               "Nothing here.\n");
    assert_true(json_equal(reread, report));
    json_decref(reread);
    json_decref(report);
    free(table);
    free(json);
}

/* Asks and shows progress with fd as stdin and stderr. */
static int converse(int fd, struct error *err)
{
    int in = dup(STDIN_FILENO);
    int out = dup(STDERR_FILENO);
    struct progress progress;
    int rc;

    dup2(fd, STDIN_FILENO);
    dup2(fd, STDERR_FILENO);
    rc = confirm("Drop?", err);
    progress = progress_start("Dropping", 4000);
    for (int i = 0; rc == 0 && !progress.drawn && i < 1000; i++) {
        usleep(10000);
        progress_update(&progress, 1000);
    }
    progress_end(&progress);
    fputs("end", stderr);
    dup2(in, STDIN_FILENO);
    dup2(out, STDERR_FILENO);
    close(in);
    close(out);
    return rc;
}

static void only_a_terminal_is_asked(void **state)
{
    struct termios modes;
    int nothing = open("/dev/null", O_RDWR);
    char seen[512] = "";
    struct error err;
    int user;
    int terminal;

    (void) state;
    setenv("TERM", "xterm", 1);
    unsetenv("NO_COLOR");
    assert_int_equal(converse(nothing, &err), -1);
    assert_non_null(strstr(err.hint, "--yes"));

    assert_int_equal(openpty(&user, &terminal, NULL, NULL, NULL), 0);
    /* The echo of the answer could land in the middle of the question. */
    assert_int_equal(tcgetattr(terminal, &modes), 0);
    modes.c_lflag &= ~(tcflag_t) ECHO;
    assert_int_equal(tcsetattr(terminal, TCSANOW, &modes), 0);
    assert_int_equal(write(user, "Yes\n\n", 5), 5);
    assert_int_equal(converse(terminal, &err), 0);
    while (strstr(seen, "end") == NULL) {
        size_t len = strlen(seen);

        assert_true(read(user, seen + len, sizeof(seen) - len - 1) > 0);
    }
    assert_non_null(strstr(seen, "\033[1mDrop?\033[0m [y/N] "));
    assert_non_null(strstr(seen, "[######------------------] 1,000 of 4,000"));
    assert_int_equal(converse(terminal, &err), -1);
    assert_non_null(strstr(err.message, "not confirmed"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(figures),
        cmocka_unit_test(one_report_is_tables_or_json),
        cmocka_unit_test(only_a_terminal_is_asked),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
