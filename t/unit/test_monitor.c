/* The judgements that take too long, or a wrong clock, to stage for real. */

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <netinet/in.h>
#include <unistd.h>

#include "drainer/deliver/call.h"
#include "drainer/inspect/advice.h"
#include "drainer/inspect/rates.h"
#include "drainer/metrics/health.h"
#include "drainer/metrics/listener.h"
#include "drainer/metrics/news.h"

enum { MINUTE = 60000 };

/* With ' for ". */
static json_t *json(const char *text)
{
    char copy[512];
    size_t len = strlen(text);

    for (size_t i = 0; i < len; i++) {
        copy[i] = (char) (text[i] == '\'' ? '"' : text[i]);
    }
    return facts_parse(hw_str(copy, len));
}

static void wedged_only_beyond_every_timeout(void **state)
{
    struct queue slow = { .policy.timeout_ms = 60 * MINUTE };
    struct config config = { .connections = 4,
                             .default_queue.policy.timeout_ms = 20000,
                             .queues = &slow };
    struct worker workers[] = { { .job = "unstarted" },
                                { .job = "store", .seen_ms = 1 } };
    struct drainer drainer = { .config = &config,
                               .workers = workers,
                               .worker_count = 2 };

    (void) state;
    assert_null(health_wedged(&drainer, MINUTE));
    assert_string_equal(health_wedged(&drainer, 5 * MINUTE), "store");
    config.queue_count = 1;
    assert_null(health_wedged(&drainer, 90 * MINUTE));
}

static int free_port(void)
{
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t len = sizeof(address);
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    assert_int_equal(bind(fd, (struct sockaddr *) &address, len), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *) &address, &len), 0);
    close(fd);
    return ntohs(address.sin_port);
}

static void a_wedged_drainer_fails_its_health_check(void **state)
{
    struct config config = { .connections = 4 };
    struct worker worker = { .job = "store",
                             .seen_ms = monotonic_ms() - 60 * MINUTE };
    struct drainer drainer = { .config = &config,
                               .workers = &worker,
                               .worker_count = 1 };
    struct arena arena = { 0 };
    const char *address = arena_printf(&arena, "127.0.0.1:%d", free_port());
    struct error err;
    struct listener *listener = listener_start(&drainer, address, &err);
    CURL *easy = call_new_handle();
    long status = 0;

    (void) state;
    assert_non_null(listener);
    curl_easy_setopt(easy, CURLOPT_URL,
                     arena_printf(&arena, "http://%s/healthz", address));
    curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    assert_int_equal(curl_easy_perform(easy), CURLE_OK);
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    assert_int_equal(status, 503);
    curl_easy_cleanup(easy);
    listener_stop(listener);
    arena_free(&arena);
}

static void expect_news(json_t *announced, int minute, const char *findings,
                        const char *expected)
{
    json_t *list = json(findings);
    struct situation now = { .findings = list,
                             .is_complete = true,
                             .now_ms = (int64_t) minute * MINUTE,
                             .alert_after_ms = MINUTE };
    struct buffer text = { 0 };

    news_write(&text, announced, &now);
    assert_string_equal(buffer_str(&text).data, expected);
    buffer_free(&text);
    json_decref(list);
}

#define FINDING(more) "[{'code':'c','subject':'q','text':'<!here>'," more "}]"
#define PROBLEM "\n*Problem:* q: &lt;!here&gt;"
#define RESOLVED "\n*Resolved:* q: &lt;!here&gt;"

static void a_count_is_repeated_sparingly(void **state)
{
    json_t *announced = json_object();

    (void) state;
    expect_news(announced, 0, FINDING("'count':1,'error':'body'"), PROBLEM);
    expect_news(announced, 9, FINDING("'count':2"), "");
    expect_news(announced, 10, FINDING("'count':2"), PROBLEM);
    expect_news(announced, 1449, FINDING("'count':2"), "");
    expect_news(announced, 1450, FINDING("'count':2"), PROBLEM);
    expect_news(announced, 1451, "[]", RESOLVED);
    expect_news(announced, 1452, "[]", "");
    json_decref(announced);
}

static void an_outage_must_last_and_its_witness_agree(void **state)
{
    json_t *announced = json_object();

    (void) state;
    expect_news(announced, 0, FINDING("'outage_ms':59999"), "");
    expect_news(announced, 1, FINDING("'outage_ms':60000,'witness':'w'"),
                PROBLEM);
    expect_news(announced, 2, "[]", "");
    expect_news(announced, 11, "[]", RESOLVED);
    json_decref(announced);
}

static void rates_and_forecasts(void **state)
{
    json_t *sample = json("{'at_ms':0,'queues':{'up':{'backlog':1000},"
                          "'down':{'backlog':1100,'finished':100}}}");
    json_t *survey =
        json("{'redis':{'now_ms':10000,'shards':[{'name':'s','used_bytes':3000,"
             "'max_bytes':12000}]},'queues':["
             "{'name':'up','shard':'s','backlog':2000,'length':2000},"
             "{'name':'down','shard':'s','backlog':1000,'length':1000,"
             "'stored_total':400}]}");
    json_t *down = fact_at(survey, "queues", 1);

    (void) state;
    rates_add(survey, sample);
    assert_int_equal(fact_real(down, "in_rate"), 20);
    assert_int_equal(fact_real(down, "out_rate"), 30);
    assert_int_equal(fact_int(down, "catch_up_ms"), 100000);
    assert_null(json_object_get(fact_at(survey, "queues", 0), "catch_up_ms"));
    assert_int_equal(
        fact_int(fact_at(json_object_get(survey, "redis"), "shards", 0),
                 "full_in_ms"),
        100000);
    json_decref(sample);
    json_decref(survey);
}

static void a_slow_answer_is_no_skew(void **state)
{
    struct findings out = { 0 };

    (void) state;
    advise_on_clock(&out, 10000, 15000, 20000);
    assert_null(out.last);
    advise_on_clock(&out, 10000, 5000, 20000);
    assert_non_null(strstr(fact_text(out.last, "text"), "5s behind"));
    json_decref(findings_finish(&out));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wedged_only_beyond_every_timeout),
        cmocka_unit_test(a_wedged_drainer_fails_its_health_check),
        cmocka_unit_test(a_count_is_repeated_sparingly),
        cmocka_unit_test(an_outage_must_last_and_its_witness_agree),
        cmocka_unit_test(rates_and_forecasts),
        cmocka_unit_test(a_slow_answer_is_no_skew),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
