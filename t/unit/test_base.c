#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>
#include <unistd.h>

#include "drainer/base/clock.h"
#include "drainer/base/log.h"
#include "drainer/base/text.h"

static void errors_gain_prefixes_and_stay_in_bounds(void **state)
{
    struct error err = { .code = "OLD", .hint = "old" };

    (void) state;
    assert_int_equal(error_set(&err, "b"), -1);
    assert_string_equal(err.code, "");
    assert_string_equal(err.hint, "");
    error_set(&err, "(%s)", err.message);
    error_prefix(&err, "a%d", 1);
    assert_string_equal(err.message, "a1: (b)");
    error_prefix(&err, "%600s", "x");
    assert_int_equal(strlen(err.message), sizeof(err.message) - 1);
}

static void arenas_and_buffers_keep_what_they_hold(void **state)
{
    struct arena arena = { 0 };
    struct buffer buffer = { 0 };
    char **texts = NULL;

    (void) state;
    for (size_t i = 0; i < 300; i++) {
        texts = arena_grow(&arena, texts, i, sizeof(*texts));
        assert_null(texts[i]);
        texts[i] = arena_printf(&arena, "%*s", (int) (i * i), "");
        assert_int_equal((uintptr_t) texts[i] % _Alignof(max_align_t), 0);
    }
    for (size_t i = 0; i < 300; i++) {
        assert_int_equal(strlen(texts[i]), i * i);
        buffer_printf(&buffer, "%*s", (int) i, "");
        assert_int_equal(strlen(buffer.data), i * (i + 1) / 2);
    }
    buffer_free(&buffer);
    arena_free(&arena);
}

static void backoff_doubles_within_its_bounds(void **state)
{
    const struct backoff backoff = { 1000, 60000 };
    int64_t first = backoff_ms(backoff, 1000000);
    bool jittered = false;

    (void) state;
    for (int i = 0; i < 100; i++) {
        assert_int_equal(backoff_ms(backoff, 1), 1000);
        assert_in_range(backoff_ms(backoff, 3), 3000, 4000);
        assert_in_range(backoff_ms(backoff, 1000000), 45000, 60000);
        assert_int_equal(backoff_ms((struct backoff){ 50, 50 }, i), 50);
        jittered = jittered || backoff_ms(backoff, 1000000) != first;
    }
    assert_true(jittered);
}

static void assert_escaped(const char *text, const char *shown, size_t columns)
{
    struct buffer out = { 0 };

    assert_int_equal(text_escape(&out, hw_cstr(text)), columns);
    assert_string_equal(out.data, shown);
    buffer_free(&out);
}

static void only_harmless_text_passes(void **state)
{
    (void) state;
    assert_escaped("", "", 0);
    assert_escaped("é日本", "é日本", 5);
    assert_escaped("a\r\n\033[2J\177", "a\\r\\n\\x1b[2J\\x7f", 16);
    assert_escaped("\xc2\x9b", "\\xc2\\x9b", 8);
    assert_escaped("\xe2\x80\xae\xe2\x80\xac", "\\xe2\\x80\\xae\\xe2\\x80\\xac",
                   24);
    assert_escaped("\xed\xa0\x80", "\\xed\\xa0\\x80", 12);
    assert_escaped("\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80", 16);
    assert_escaped("\xe6\x97", "\\xe6\\x97", 8);
}

/* Logs some lines, and returns them with each time replaced by T. */
static const char *logged(enum log_format format)
{
    static char text[1024];
    const struct subject subject = { "q", NULL, { "a\nb\0", 4 } };
    const struct error err = { .message = "\"no\"", .hint = "mend it" };
    int usual = dup(STDERR_FILENO);
    FILE *file = tmpfile();

    dup2(fileno(file), STDERR_FILENO);
    log_set_format(format);
    for (int i = 0; i < 1000; i++) {
        log_error(&subject, "store", &err);
        log_flush(false);
    }
    log_line(LOG_INFO, NULL, "%d", 7);
    log_flush(true);
    dup2(usual, STDERR_FILENO);
    close(usual);
    rewind(file);
    text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
    fclose(file);
    for (char *zone; (zone = strchr(text, 'Z')) != NULL;) {
        *zone = 'T';
        memmove(zone - 23, zone, strlen(zone) + 1);
    }
    return text;
}

static void repeated_lines_are_folded(void **state)
{
    (void) state;
    assert_string_equal(
        logged(LOG_TEXT),
        "T error: queue=q id=a\\nb\\x00 store: \"no\"; hint: mend it\n"
        "T info: 7\n"
        "T error: queue=q id=a\\nb\\x00 store: \"no\" (repeated 999 times); "
        "hint: mend it\n");
    assert_non_null(
        strstr(logged(LOG_JSON),
               "{\"time\":\"T\",\"level\":\"info\",\"message\":\"7\"}\n"
               "{\"time\":\"T\",\"level\":\"error\",\"queue\":\"q\","
               "\"id\":\"a\\\\nb\\\\x00\",\"message\":\"store: \\\"no\\\"\","
               "\"hint\":\"mend it\",\"repeated\":999}\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_gain_prefixes_and_stay_in_bounds),
        cmocka_unit_test(arenas_and_buffers_keep_what_they_hold),
        cmocka_unit_test(backoff_doubles_within_its_bounds),
        cmocka_unit_test(only_harmless_text_passes),
        cmocka_unit_test(repeated_lines_are_folded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
