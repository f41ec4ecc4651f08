#include "drainer/redis/login.h"

#include "drainer/base/file.h"

/* Leaves request empty if there is no password. */
static int build_auth(const struct hw_redis_login *login,
                      struct request *request, struct error *err)
{
    struct arena arena = { 0 };
    struct strings lines = { 0 };
    const char *password = login->password;

    if (login->password_file != NULL) {
        if (file_secrets(login->password_file, &arena, &lines, err) != 0) {
            arena_free(&arena);
            return -1;
        }
        password = lines.items[0];
    }
    if (password != NULL) {
        request_words(request, "AUTH");
        if (login->user != NULL) {
            request_str(request, hw_cstr(login->user));
        }
        request_str(request, hw_cstr(password));
    }
    arena_free(&arena);
    return 0;
}

int login_check(const struct hw_redis_url *url, struct error *err)
{
    struct request request = { 0 };
    int rc = build_auth(&url->login, &request, err);

    if (rc == 0) {
        rc = build_auth(&url->sentinel_login, &request, err);
    }
    request_free(&request);
    return rc;
}

static int run(struct link *link, struct request *request, int64_t deadline_ms,
               struct error *err)
{
    return reply_done(link_call(link, request, deadline_ms, err));
}

/*
 * Brings out a refusal now: Redis answers a long command from a client that
 * has not logged in with a protocol error. Other errors concern PING alone.
 */
static int greet(struct link *link, int64_t deadline_ms, struct error *err)
{
    static const char *const refusals[] = { "", "ERR", "NOAUTH", "DENIED" };
    struct request request = { 0 };

    request_words(&request, "PING");
    if (run(link, &request, deadline_ms, err) == 0) {
        return 0;
    }
    for (size_t i = 0; i < HW_COUNT(refusals); i++) {
        if (strcmp(err->code, refusals[i]) == 0) {
            return -1;
        }
    }
    return 0;
}

/* A Sentinel may be behind the times. HELLO, unlike ROLE, needs no rights. */
static int expect_primary(struct link *link, int64_t deadline_ms,
                          struct error *err)
{
    struct request request = { 0 };
    redisReply *reply;
    bool primary;

    request_words(&request, "HELLO 2");
    reply = link_call(link, &request, deadline_ms, err);
    if (reply == NULL) {
        return -1;
    }
    primary = hw_str_is(reply_str(reply_field(reply, "role")), "master");
    freeReplyObject(reply);
    return primary ? 0 : error_set(err, "it is no longer the primary");
}

int login_to_server(struct link *link, const struct hw_redis_url *url,
                    int64_t deadline_ms, struct error *err)
{
    struct request request = { 0 };

    if (build_auth(&url->login, &request, err) != 0) {
        return -1;
    }
    if ((request.count == 0 ? greet(link, deadline_ms, err)
                            : run(link, &request, deadline_ms, err))
        != 0) {
        if (err->code[0] == '\0' && err->hint[0] == '\0') {
            error_hint(err, url->tls ? "Hookwell has no client certificate: "
                                       "set tls-auth-clients no"
                                     : "if this port needs TLS, use rediss:// "
                                       "or add ?tls=yes");
        }
        return -1;
    }
    if (url->db != 0) {
        request_words(&request, "SELECT");
        request_int(&request, url->db);
        if (run(link, &request, deadline_ms, err) != 0) {
            return -1;
        }
    }
    return url->mode == HW_REDIS_SENTINEL
               ? expect_primary(link, deadline_ms, err)
               : 0;
}

int login_to_sentinel(struct link *link, const struct hw_redis_url *url,
                      int64_t deadline_ms, struct error *err)
{
    struct request request = { 0 };

    if (build_auth(&url->sentinel_login, &request, err) != 0) {
        return -1;
    }
    /* Refused credentials may have been meant for the servers alone. */
    if (request.count > 0 && run(link, &request, deadline_ms, err) != 0
        && err->code[0] == '\0') {
        return -1;
    }
    return 0;
}
