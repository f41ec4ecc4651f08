#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "drainer/config/settings.h"

#define SECRET "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"

static char folder[] = "/tmp/hookwell-config-XXXXXX";
static const char *const files[] = { "conf", "secret", "headers" };
static struct arena arena;

static const char *write_file(const char *name, const char *text)
{
    const char *path = arena_printf(&arena, "%s/%s", folder, name);
    FILE *file = fopen(path, "w");

    assert_non_null(file);
    fputs(text, file);
    fclose(file);
    return path;
}

static struct config *load(const char *text)
{
    struct config_sources sources = { .path = write_file("conf", text) };
    struct error err;
    struct config *config = config_load(&sources, &err);

    if (config == NULL) {
        fail_msg("%s", err.message);
    }
    return config;
}

static void defaults(void **state)
{
    struct config *config = load("");
    const struct policy *policy = &config_queue(config, "any")->policy;

    (void) state;
    assert_null(config->redis);
    assert_int_equal(config->connections, 4);
    assert_int_equal(policy->batch_size, 1000);
    assert_int_equal(policy->attempts, 10);
    assert_int_equal(policy->backoff.min_ms, 15000);
    assert_int_equal(policy->backoff.max_ms, 3600000);
    assert_int_equal(policy->timeout_ms, 20000);
    assert_int_equal(policy->claim_after_ms, 30000);
    assert_int_equal(policy->concurrency, 32);
    assert_int_equal(policy->on_dead, ON_DEAD_HOLD);
    assert_true(policy->payload && policy->rate == 0 && policy->keep_ms == 0);
    config_free(config);
}

static void inheritance_ignores_the_order_of_sections(void **state)
{
    struct config *config = load("attempts = 3\nrate = 0.5\nkeep = 30d\n"
                                 "[endpoint a/x]\nurl = http://x\n"
                                 "secret_file = secret\nbackoff = 2s\n"
                                 "[endpoint b/x]\nurl = http://x\n"
                                 "secret_file = secret\n"
                                 "[queue c]\n"
                                 "[queue a]\nattempts = 5\nrate = none\n");
    const struct policy *a = &config_queue(config, "a")->endpoints->policy;
    const struct policy *b = &config_queue(config, "b")->endpoints->policy;

    (void) state;
    assert_int_equal(config->queue_count, 3);
    assert_string_equal(config_queue(config, "c")->name, "c");
    assert_null(config_queue(config, "d")->name);
    assert_true(a->attempts == 5 && a->rate == 0);
    assert_true(a->backoff.min_ms == 2000 && a->backoff.max_ms == 2000);
    assert_true(b->attempts == 3 && b->rate == 0.5);
    assert_int_equal(b->keep_ms, INT64_C(30) * 86400000);
    config_free(config);
}

static void a_file_as_people_save_it(void **state)
{
    struct config *config = load(arena_printf(
        &arena,
        "\xEF\xBB\xBF; comment\r\n  Log-Format = JSON # why\r\n"
        "database = host=h password='a ;b' ; it's quoted\r\n\r\n"
        "[ Queue  %064d ] ; long\r\n\tkey: json:/a header:B\r"
        "  version=json:/v\n  rank = *.created , *,\n"
        "[endpoint q/e]\nurl = \"https://x/a;b?%05000d#c\"\n"
        "secret_file = secret\nheader = A:1\nheader_file = headers\n"
        "header = C: text/plain; x=y\n"
        "[schedule s]\ncron = 0 3 * * * ; nightly\nqueue = q\n"
        "payload = {\"a\": \"\\\" ; # \"} ; comment",
        1, 2));
    const struct queue *queue = config->queues;
    const struct endpoint *endpoint = config_queue(config, "q")->endpoints;
    struct hw_pool pool = arena_pool(&config->arena);
    struct hw_outgoing outgoing = {
        .id = HW_LITERAL("msg_p5jXN8AQM9LWM0D4loKWxJek"),
        .body = HW_LITERAL("{\"test\": 2432232314}"),
        .now_ms = 1614265330000,
    };
    struct hw_error problem;

    (void) state;
    assert_int_equal(config->log_format, LOG_JSON);
    assert_string_equal(config->database, "host=h password='a ;b'");
    assert_int_equal(strlen(queue->name), 64);
    assert_non_null(strchr(queue->key, ' '));
    assert_int_equal(queue->rank.count, 2);
    assert_string_equal(queue->rank.items[0], "*.created");
    assert_int_equal(strlen(endpoint->url), strlen("https://x/a;b?#c") + 5000);
    assert_true(hw_sign(&endpoint->signer, &outgoing, &pool, &problem));
    assert_true(hw_str_is(outgoing.headers[2].value,
                          "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="));
    assert_int_equal(endpoint->headers.count, 3);
    assert_string_equal(endpoint->headers.items[0], "A: 1");
    assert_string_equal(endpoint->headers.items[1], "B: 2");
    assert_string_equal(endpoint->headers.items[2], "C: text/plain; x=y");
    assert_string_equal(config->schedules->cron, "0 3 * * *");
    assert_string_equal(config->schedules->type, "s");
    assert_string_equal(config->schedules->payload, "{\"a\": \"\\\" ; # \"}");
    config_free(config);
}

static void options_beat_the_environment_which_beats_the_file(void **state)
{
    const struct config_sources sources = {
        .path = write_file("conf", "redis = redis://file\nlisten = :1\n"
                                   "database = dbname=file\n"),
        .redis = "redis://option",
    };
    struct error err;
    struct config *config;

    (void) state;
    setenv("REDIS_URL", "unused, and so not checked", 1);
    setenv("DATABASE_URL", "dbname=variable\r\n", 1);
    config = config_load(&sources, &err);
    unsetenv("REDIS_URL");
    unsetenv("DATABASE_URL");
    assert_non_null(config);
    assert_string_equal(config->redis, "redis://option");
    assert_string_equal(config->database, "dbname=variable");
    assert_string_equal(config->listen, ":1");
    config_free(config);
}

/* Rows start: | `name` | `default`, or a word | `min` to `max` */
static void the_manual_lists_every_setting(void **state)
{
    struct hw_str manual;
    struct error err;
    size_t rows = 0;

    (void) state;
    assert_int_equal(file_read("docs/settings.md", SMALL_FILE_BYTES_MAX, &arena,
                               &manual, &err),
                     0);
    for (const char *at = manual.data; (at = strstr(at, "\n| `")); at++) {
        rows++;
    }
    for (const struct setting *one = settings; one->name; one++, rows--) {
        const char *start = arena_printf(&arena, "\n| `%s` | ", one->name);
        const char *row;

        if (one->initial != NULL) {
            start = arena_printf(&arena, "%s`%s` |", start, one->initial);
        } else if (one->required) {
            start = arena_printf(&arena, "%srequired |", start);
        }
        if (one->min != NULL) {
            start = arena_printf(&arena, "%s `%s` to `%s`", start, one->min,
                                 one->max);
        }
        row = strstr(manual.data, start);
        if (row == NULL) {
            fail_msg("docs/settings.md lacks a row that starts:%s", start);
        }
    }
    assert_int_equal(rows, 0);
}

static int make_folder(void **state)
{
    (void) state;
    unsetenv("REDIS_URL");
    unsetenv("DATABASE_URL");
    assert_non_null(mkdtemp(folder));
    write_file("secret", "\xEF\xBB\xBF" SECRET " \r\n\r\n");
    write_file("headers", "\n# Note: why\nB :  2\r\n");
    return 0;
}

static int remove_folder(void **state)
{
    (void) state;
    for (size_t i = 0; i < HW_COUNT(files); i++) {
        unlink(arena_printf(&arena, "%s/%s", folder, files[i]));
    }
    arena_free(&arena);
    return rmdir(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults),
        cmocka_unit_test(inheritance_ignores_the_order_of_sections),
        cmocka_unit_test(a_file_as_people_save_it),
        cmocka_unit_test(options_beat_the_environment_which_beats_the_file),
        cmocka_unit_test(the_manual_lists_every_setting),
    };

    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
