#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/redis_url.h"
#include "common/slots.h"
#include "drainer/base/memory.h"

static struct arena arena;

static const char *parse(const char *text, struct hw_redis_url *url)
{
    struct hw_pool pool = arena_pool(&arena);

    return hw_redis_url_parse(hw_cstr(text), &pool, url);
}

static void show(struct buffer *out, const char *label, const char *value)
{
    if (value != NULL) {
        buffer_printf(out, " %s=%s", label, value);
    }
}

static void assert_url(const char *text, const char *expected)
{
    char address[HW_REDIS_ADDRESS_TEXT_MAX];
    struct buffer out = { 0 };
    struct hw_redis_url url;

    assert_null(parse(text, &url));
    for (size_t i = 0; i < url.seed_count; i++) {
        buffer_printf(&out, "%s,",
                      hw_redis_address_text(&url.seeds[i], address));
    }
    buffer_printf(&out, " db=%u%s", url.db, url.tls ? " tls" : "");
    show(&out, "primary", url.primary);
    show(&out, "user", url.login.user);
    show(&out, "password", url.login.password);
    show(&out, "file", url.login.password_file);
    show(&out, "ca", url.ca);
    assert_string_equal(out.data, expected);
    buffer_free(&out);
}

static void every_form(void **state)
{
    (void) state;
    assert_url("redis://h", "h:6379, db=0");
    assert_url(" REDIS://h:1/\r\n", "h:1, db=0");
    assert_url("redis://u:p@h:7/3", "h:7, db=3 user=u password=p");
    assert_url("redis://:a%40%2f%3F%25@h", "h:6379, db=0 password=a@/?%");
    assert_url("redis://:a/b+c@d:e=@h", "h:6379, db=0 password=a/b+c@d:e=");
    assert_url("redis://u:@h", "h:6379, db=0 user=u password=");
    assert_url("redis://u@h?password_file=/a@b",
               "h:6379, db=0 user=u file=/a@b");
    assert_url("redis://[::1]:7", "[::1]:7, db=0");
    assert_url("rediss://[::1]?ca=/a%20b&", "[::1]:6379, db=0 tls ca=/a b");
    assert_url("unix:///run/r@1.sock?db=2", "/run/r@1.sock, db=2");
    assert_url("unix://u:p@/s", "/s, db=0 user=u password=p");
    assert_url("redis+sentinel://a,b:2/m/1?tls=yes",
               "a:26379,b:2, db=1 tls primary=m");
    assert_url("redis+cluster://a:1,[::2]:2", "a:1,[::2]:2, db=0");
}

static void mistakes_are_named_without_the_password(void **state)
{
    static const char *const cases[][2] = {
        { "", "must start with" },
        { "localhost:6379", "must start with" },
        { "redis://", "host is missing" },
        { "redis://:SECRET?x@h", "%3F" },
        { "redis://u:SECRET", "port is not" },
        { "redis://h:0", "port is not" },
        { "redis://h:65536", "port is not" },
        { "redis://::1", "[IPV6]" },
        { "redis://[::1", "[ADDRESS]:PORT" },
        { "redis://SECRET@h", "no password" },
        { "redis://:SECRET%@h", "%25" },
        { "redis://:SECRET%00@h", "%25" },
        { "redis://:SECRET@h?password_file=/f", "both" },
        { "redis://h?password=SECRET", "unknown option" },
        { "redis://h?password_file=f", "start with /" },
        { "redis://h?prefix", "no value" },
        { "redis://h?prefix={a}", "prefix must" },
        { "redis://h/1?db=2", "twice" },
        { "redis://h/x", "not a number" },
        { "redis://a,b", "several servers" },
        { "redis://h?ca=/f", "needs TLS" },
        { "redis://h?tls=1", "tls must be" },
        { "rediss://h?tls=no", "tls must be" },
        { "redis://h?sentinel_password=SECRET", "need redis+sentinel" },
        { "unix://s", "absolute" },
        { "unix:///s?tls=yes", "no TLS" },
        { "redis+sentinel://a,b", "primary's name" },
        { "redis+cluster://a/1", "only database 0" },
    };
    struct hw_redis_url url;

    (void) state;
    for (size_t i = 0; i < HW_COUNT(cases); i++) {
        const char *problem = parse(cases[i][0], &url);

        if (problem == NULL || strstr(problem, cases[i][1]) == NULL
            || strstr(problem, "SECRET") != NULL) {
            fail_msg("%s: %s", cases[i][0], problem ? problem : "accepted");
        }
    }
}

static void sentinels_share_the_login_unless_told(void **state)
{
    struct hw_redis_url url;

    (void) state;
    assert_null(parse("redis+sentinel://u:p@a/m", &url));
    assert_string_equal(url.sentinel_login.user, "u");
    assert_null(parse("redis+sentinel://u:p@a/m?sentinel_password=q", &url));
    assert_null(url.sentinel_login.user);
    assert_string_equal(url.sentinel_login.password, "q");
    assert_string_equal(url.name, "redis+sentinel://a/m");
}

static void keys(void **state)
{
    char key[HW_REDIS_KEY_MAX];
    struct hw_redis_url url;

    (void) state;
    assert_null(parse("redis://h", &url));
    assert_string_equal(hw_redis_key(&url, hw_cstr("q"), ":dead", key).data,
                        "hookwell:{q}:dead");
    assert_null(parse("redis://h?prefix=a:b", &url));
    assert_string_equal(hw_redis_key(&url, hw_cstr(NULL), "queues", key).data,
                        "a:b:queues");
}

/* The numbers are what CLUSTER KEYSLOT gives. */
static void slots(void **state)
{
    (void) state;
    assert_int_equal(hw_slot(hw_cstr("123456789")), 0x31c3);
    assert_int_equal(hw_slot(hw_cstr("foo")), 12182);
    assert_int_equal(hw_slot(hw_cstr("a:{foo}:{b}")), 12182);
    assert_int_equal(hw_slot(hw_cstr("foo{}{bar}")), 8363);
    assert_int_equal(hw_slot(hw_cstr("foo{{bar}}zap")), 4015);
    assert_int_equal(hw_slot(hw_cstr("{foo")), 13308);
}

static void redirections(void **state)
{
    const struct hw_redis_address from = { "here", 1 };
    struct hw_redirect to;

    (void) state;
    assert_true(hw_redirect_parse(hw_cstr("MOVED 16383 ::1:7"), &from, &to));
    assert_false(to.ask);
    assert_int_equal(to.slot, 16383);
    assert_string_equal(to.to.host, "::1");
    assert_true(hw_redirect_parse(hw_cstr("ASK 0 :7"), &from, &to));
    assert_true(to.ask);
    assert_string_equal(to.to.host, "here");
    assert_int_equal(to.to.port, 7);
    assert_false(hw_redirect_parse(hw_cstr("MOVED 16384 a:1"), &from, &to));
    assert_false(hw_redirect_parse(hw_cstr("MOVED 1 ?:1"), &from, &to));
    assert_false(hw_redirect_parse(hw_cstr("MOVED 1"), &from, &to));
    assert_false(hw_redirect_parse(hw_cstr("ERR 1 a:1"), &from, &to));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form),
        cmocka_unit_test(mistakes_are_named_without_the_password),
        cmocka_unit_test(sentinels_share_the_login_unless_told),
        cmocka_unit_test(keys),
        cmocka_unit_test(slots),
        cmocka_unit_test(redirections),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    arena_free(&arena);
    return failures;
}
