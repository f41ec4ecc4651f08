/* The Redis client, against a server that plays a fixed conversation. */

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "drainer/redis/redis.h"

enum { CLIENTS_MAX = 2, PATIENCE_MS = 30000 };

struct step {
    const char *heard; /* NULL ends the conversation */
    const char *said;  /* NULL hangs up */
    int client;
};

#define GREETING(client)                                                       \
    {                                                                          \
        "PING\r\n", "+PONG\r\n", client                                        \
    }

static struct {
    int listener;
    int port;
    const struct step *step;
    bool trickle;
    int clients[CLIENTS_MAX];
    pthread_t thread;
} server;

static const char script[] = "return 1";

static bool hear(int fd, const char *wanted)
{
    struct buffer heard = { 0 };
    bool found = false;

    while (!found && read(fd, buffer_extend(&heard, 1), 1) == 1) {
        found = strstr(heard.data, wanted) != NULL;
    }
    buffer_free(&heard);
    return found;
}

static void say(int fd, const char *text)
{
    size_t len = strlen(text);
    size_t piece = server.trickle ? 1 : len;

    for (size_t sent = 0; sent < len; sent += piece) {
        send(fd, text + sent, piece, MSG_NOSIGNAL);
        usleep(server.trickle ? 200 : 0);
    }
}

static void *serve(void *unused)
{
    for (; server.step->heard != NULL; server.step++) {
        int *fd = &server.clients[server.step->client];

        if (*fd == 0) {
            *fd = accept(server.listener, NULL, NULL);
            setsockopt(*fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
        }
        if (!hear(*fd, server.step->heard)) {
            break;
        }
        if (server.step->said == NULL) {
            close(*fd);
            *fd = 0;
        } else {
            say(*fd, server.step->said);
        }
    }
    return unused;
}

static int start_listening(void **state)
{
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t size = sizeof(address);
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    (void) state;
    if (bind(fd, (struct sockaddr *) &address, size) != 0 || listen(fd, 8) != 0
        || getsockname(fd, (struct sockaddr *) &address, &size) != 0) {
        return -1;
    }
    server.listener = fd;
    server.port = ntohs(address.sin_port);
    return 0;
}

static struct redis *begin(const char *scheme, const struct step *steps,
                           int64_t timeout_ms)
{
    char url[64];
    struct error err;

    snprintf(url, sizeof(url), "%s://127.0.0.1:%d", scheme, server.port);
    server.step = steps;
    pthread_create(&server.thread, NULL, serve, NULL);
    return redis_new(url, timeout_ms, &err);
}

static void finish(struct redis *redis)
{
    redis_free(redis);
    pthread_join(server.thread, NULL);
    assert_null(server.step->heard);
    for (int i = 0; i < CLIENTS_MAX; i++) {
        if (server.clients[i] != 0) {
            close(server.clients[i]);
        }
        server.clients[i] = 0;
    }
    server.trickle = false;
}

/* What XLEN gives, or -1. A wait that is overdue shortens no timeout. */
static int64_t length(struct redis *redis, uint64_t epoch, struct error *err)
{
    struct request request = { .epoch = epoch, .block_ms = -PATIENCE_MS };
    redisReply *reply;
    int64_t value;

    request_words(&request, "XLEN");
    request_key(&request, redis, "foo", "");
    reply = redis_call(redis, &request, err);
    assert_int_equal(request.count, 0);
    if (reply == NULL) {
        return -1;
    }
    value = reply_int(reply);
    freeReplyObject(reply);
    return value;
}

static void long_strings_are_left_out_past_the_limit(void **state)
{
    char text[400];
    const struct step steps[] = {
        GREETING(0), { "A\r\n", text, 0 }, { "B\r\n", text, 0 }, { 0 }
    };
    struct request requests[2] = { { .reply_bytes_max = 50 },
                                   { .reply_bytes_max = 200 } };
    redisReply *replies[2];
    struct error err;
    struct redis *redis;

    (void) state;
    snprintf(text, sizeof(text),
             "*4\r\n$2\r\nid\r\n$100\r\n%100s\r\n$1\r\nb\r\n$97\r\n%97s\r\n",
             "", "");
    server.trickle = true;
    redis = begin("redis", steps, PATIENCE_MS);
    request_words(&requests[0], "A");
    request_words(&requests[1], "B");
    assert_int_equal(redis_pipeline(redis, requests, 2, replies, &err), 0);
    assert_int_equal(reply_str(reply_field(replies[0], "id")).len, 100);
    assert_null(reply_str(reply_field(replies[0], "b")).data);
    assert_int_equal(reply_int(reply_field(replies[0], "b")), 97);
    assert_int_equal(reply_str(reply_field(replies[1], "b")).len, 97);
    freeReplyObject(replies[0]);
    freeReplyObject(replies[1]);
    finish(redis);
}

static void a_script_goes_by_digest_while_it_is_known(void **state)
{
    static const struct step steps[] = {
        GREETING(0),
        { "*3\r\n$4\r\nEVAL\r\n$8\r\nreturn 1\r\n$1\r\n0\r\n", ":0\r\n", 0 },
        { "e0e1f9fabfc9d4800c877a703b823ac0578ff8db", "-NOSCRIPT No\r\n", 0 },
        { "LAST", ":2\r\n", 0 },
        { "return 1", ":1\r\n", 0 },
        { 0 },
    };
    struct redis *redis = begin("redis", steps, PATIENCE_MS);
    struct request requests[3] = { 0 };
    redisReply *replies[3];
    struct error err;

    (void) state;
    request_script(&requests[0], script, 0);
    request_script(&requests[1], script, 0);
    request_words(&requests[2], "LAST");
    assert_int_equal(redis_pipeline(redis, requests, 3, replies, &err), 0);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(replies[i]->type, REDIS_REPLY_INTEGER);
        assert_int_equal(reply_int(replies[i]), i);
        freeReplyObject(replies[i]);
    }
    finish(redis);
}

static void a_lost_connection_ends_the_epoch(void **state)
{
    static const struct step steps[] = {
        GREETING(0), { "{foo}\r\n", NULL, 0 },
        GREETING(0), { "{foo}\r\n", "-READONLY replica\r\n", 0 },
        GREETING(1), { "{foo}\r\n", ":5\r\n", 1 },
        { 0 },
    };
    struct redis *redis = begin("redis", steps, PATIENCE_MS);
    uint64_t epoch = redis_epoch(redis);
    struct error err;

    (void) state;
    assert_int_equal(length(redis, epoch, &err), -1);
    assert_string_equal(err.code, "");
    assert_int_equal(length(redis, epoch, &err), -1);
    assert_non_null(strstr(err.message, "replaced"));
    assert_int_equal(length(redis, redis_epoch(redis), &err), -1);
    assert_string_equal(err.code, "READONLY");
    assert_int_equal(length(redis, redis_epoch(redis), &err), 5);
    finish(redis);
}

static void a_late_reply_goes_to_nobody(void **state)
{
    static const struct step steps[] = {
        GREETING(0), { "{foo}\r\n", ":1", 0 },
        GREETING(1), { "{foo}\r\n", ":2\r\n", 1 },
        { 0 },
    };
    struct redis *redis = begin("redis", steps, 4000);
    struct error err;

    (void) state;
    assert_int_equal(length(redis, 0, &err), -1);
    assert_non_null(strstr(err.message, "no reply in time"));
    assert_int_equal(length(redis, 0, &err), 2);
    finish(redis);
}

static void a_moving_slot_is_waited_for(void **state)
{
    char slots[80];
    char ask[40];
    const struct step steps[] = {
        GREETING(0),
        { "SLOTS\r\n", slots, 0 },
        GREETING(1),
        { "{foo}\r\n", "-TRYAGAIN later\r\n", 1 },
        { "{foo}\r\n", ask, 1 },
        { "ASKING\r\n", "+OK\r\n", 1 },
        { "{foo}\r\n", ":3\r\n", 1 },
        { 0 },
    };
    struct redis *redis;
    struct error err;

    (void) state;
    snprintf(slots, sizeof(slots),
             "*1\r\n*3\r\n:0\r\n:16383\r\n*2\r\n$0\r\n\r\n:%d\r\n",
             server.port);
    snprintf(ask, sizeof(ask), "-ASK 12182 :%d\r\n", server.port);
    redis = begin("redis+cluster", steps, PATIENCE_MS);
    assert_int_equal(length(redis, redis_epoch(redis), &err), 3);
    finish(redis);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_strings_are_left_out_past_the_limit),
        cmocka_unit_test(a_script_goes_by_digest_while_it_is_known),
        cmocka_unit_test(a_lost_connection_ends_the_epoch),
        cmocka_unit_test(a_late_reply_goes_to_nobody),
        cmocka_unit_test(a_moving_slot_is_waited_for),
    };

    return cmocka_run_group_tests(tests, start_listening, NULL);
}
