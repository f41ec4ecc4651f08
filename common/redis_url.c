#include "common/redis_url.h"

#include <stdio.h>

#include "common/encoding.h"
#include "common/slots.h"

enum {
    DB_MAX = 1000000,
    SOCKET_PATH_MAX = 107 /* what sockaddr_un holds */
};

static const struct scheme {
    const char *name;
    enum hw_redis_mode mode;
    bool tls;
    uint16_t port; /* 0 for a unix socket */
} schemes[] = {
    { "redis", HW_REDIS_SINGLE, false, 6379 },
    { "rediss", HW_REDIS_SINGLE, true, 6379 },
    { "unix", HW_REDIS_SINGLE, false, 0 },
    { "redis+sentinel", HW_REDIS_SENTINEL, false, 26379 },
    { "redis+cluster", HW_REDIS_CLUSTER, false, 6379 },
};

struct parser {
    const struct hw_pool *pool;
    const struct scheme *scheme;
    struct hw_redis_url *url;
    const char *db;
    const char *tls;
    const char *problem; /* the first one */
};

static void fail(struct parser *parser, const char *problem)
{
    if (parser->problem == NULL) {
        parser->problem = problem;
    }
}

static bool number(struct hw_str text, unsigned max, unsigned *value)
{
    int64_t parsed;

    if (!hw_integer_parse(text, &parsed) || parsed > max) {
        return false;
    }
    *value = (unsigned) parsed;
    return true;
}

/* Takes what precedes the last separator out of *rest, if there is one. */
static bool split_last(struct hw_str *rest, char separator, struct hw_str *head)
{
    for (size_t i = rest->len; i > 0; i--) {
        if (rest->data[i - 1] == separator) {
            *head = hw_str(rest->data, i - 1);
            *rest = hw_str(rest->data + i, rest->len - i);
            return true;
        }
    }
    return false;
}

/* Undoes percent-escapes. Gives "" after a failure, so parsing can go on. */
static const char *decode(struct parser *parser, struct hw_str text)
{
    char *out = hw_alloc(parser->pool, text.len + 1);
    size_t len = 0;

    if (out == NULL) {
        fail(parser, HW_OUT_OF_MEMORY);
        return "";
    }
    for (size_t i = 0; i < text.len; i++) {
        char c = text.data[i];

        if (c == '%') {
            int byte = text.len - i > 2 ? hw_hex_byte(text.data + i + 1) : -1;

            c = (char) (byte < 0 ? 0 : byte);
            i += 2;
        }
        if (c == '\0') {
            fail(parser, "it has a bad percent-escape: write a % as %25");
            return "";
        }
        out[len++] = c;
    }
    out[len] = '\0';
    return out;
}

static bool set_host(struct hw_redis_address *address, struct hw_str host)
{
    if (host.len > HW_REDIS_HOST_MAX || !hw_is_word(host, ".-_:")) {
        return false;
    }
    memcpy(address->host, host.data, host.len);
    address->host[host.len] = '\0';
    return true;
}

static bool set_port(struct hw_redis_address *address, struct hw_str port)
{
    unsigned value;

    if (!number(port, UINT16_MAX, &value) || value == 0) {
        return false;
    }
    address->port = (uint16_t) value;
    return true;
}

static void parse_seed(struct parser *parser, struct hw_str text,
                       struct hw_redis_address *seed)
{
    struct hw_str host = { 0 };

    if (hw_str_skip(&text, "[")) {
        hw_str_split(&text, ']', &host);
        if (text.data == NULL || (text.len > 0 && text.data[0] != ':')) {
            fail(parser, "write an IPv6 address as [ADDRESS]:PORT");
        }
        if (!hw_str_skip(&text, ":")) {
            text = hw_str(NULL, 0);
        }
    } else {
        hw_str_split(&text, ':', &host);
    }
    if (!set_host(seed, host)) {
        fail(parser, "a host is missing or malformed: write HOST:PORT or "
                     "[IPV6]:PORT, and a ? in a password as %3F");
    }
    seed->port = parser->scheme->port;
    if (text.data != NULL && !set_port(seed, text)) {
        fail(parser, "a port is not a number from 1 to 65535: write HOST:PORT "
                     "or [IPV6]:PORT, and a ? in a password as %3F");
    }
}

static void parse_servers(struct parser *parser, struct hw_str rest)
{
    struct hw_redis_url *url = parser->url;
    struct hw_str hosts = { 0 };
    struct hw_str piece = { 0 };

    hw_str_split(&rest, '/', &hosts);
    while (hw_str_split(&hosts, ',', &piece)) {
        if (url->seed_count == HW_REDIS_SEEDS_MAX) {
            fail(parser, "it names more than 32 servers: a few are enough");
            return;
        }
        parse_seed(parser, piece, &url->seeds[url->seed_count++]);
    }
    if (url->mode == HW_REDIS_SINGLE && url->seed_count > 1) {
        fail(parser, "several servers need redis+sentinel:// or "
                     "redis+cluster://");
    }
    if (url->mode == HW_REDIS_SENTINEL) {
        if (!hw_str_split(&rest, '/', &piece) || piece.len == 0) {
            fail(parser, "it lacks the primary's name: write "
                         "redis+sentinel://HOST:PORT,HOST:PORT/NAME");
            return;
        }
        url->primary = decode(parser, piece);
    }
    if (rest.len > 0) {
        parser->db = decode(parser, rest);
    }
}

static void parse_socket(struct parser *parser, struct hw_str rest)
{
    const char *path = decode(parser, rest);

    if (path[0] != '/' || path[1] == '\0') {
        fail(parser, "a socket's path must be absolute: write unix:///PATH");
    } else if (strlen(path) > SOCKET_PATH_MAX) {
        fail(parser, "a socket's path can be 107 bytes at most");
    } else {
        memcpy(parser->url->seeds->host, path, strlen(path) + 1);
        parser->url->seeds->port = 0;
        parser->url->seed_count = 1;
    }
}

static void parse_login(struct parser *parser, struct hw_str text)
{
    struct hw_redis_login *login = &parser->url->login;
    struct hw_str user = { 0 };

    hw_str_split(&text, ':', &user);
    if (user.len > 0) {
        login->user = decode(parser, user);
    }
    /* "USER:@" logs in a user who has no password. */
    if (text.len > 0 || (text.data != NULL && user.len > 0)) {
        login->password = decode(parser, text);
    }
}

static void parse_option(struct parser *parser, struct hw_str text)
{
    struct hw_redis_url *url = parser->url;
    const struct {
        const char *name;
        const char **value;
    } options[] = {
        { "password_file", &url->login.password_file },
        { "sentinel_user", &url->sentinel_login.user },
        { "sentinel_password", &url->sentinel_login.password },
        { "sentinel_password_file", &url->sentinel_login.password_file },
        { "ca", &url->ca },
        { "prefix", &url->prefix },
        { "tls", &parser->tls },
        { "db", &parser->db },
    };
    struct hw_str name = { 0 };

    hw_str_split(&text, '=', &name);
    for (size_t i = 0; i < HW_COUNT(options); i++) {
        if (!hw_str_is_nocase(name, options[i].name)) {
            continue;
        }
        if (text.len == 0) {
            fail(parser, "an option has no value: write ?NAME=VALUE&NAME=...");
        } else if (*options[i].value != NULL) {
            fail(parser, "an option or the database is given twice");
        } else {
            *options[i].value = decode(parser, text);
        }
        return;
    }
    fail(parser, "it has an unknown option: use password_file, tls, ca, "
                 "prefix, db, sentinel_user, sentinel_password or "
                 "sentinel_password_file");
}

static bool has_password(const struct hw_redis_login *login)
{
    return login->password != NULL || login->password_file != NULL;
}

/* nginx and the drainer would look for a relative path in different places. */
static void check_path(struct parser *parser, const char *path)
{
    if (path != NULL && path[0] != '/') {
        fail(parser, "the path of ca= or a password file must start with /");
    }
}

static void check_login(struct parser *parser,
                        const struct hw_redis_login *login)
{
    check_path(parser, login->password_file);
    if (login->password != NULL && login->password_file != NULL) {
        fail(parser, "it has both a password and a password file: keep one");
    }
    if (login->user != NULL && !has_password(login)) {
        fail(parser, "it has a user but no password: write USER:PASSWORD@, "
                     ":PASSWORD@ or USER@ with ?password_file=PATH");
    }
}

static void settle_logins(struct parser *parser)
{
    struct hw_redis_url *url = parser->url;

    check_login(parser, &url->login);
    check_login(parser, &url->sentinel_login);
    if (!has_password(&url->sentinel_login)) {
        url->sentinel_login = url->login;
    } else if (url->mode != HW_REDIS_SENTINEL) {
        fail(parser, "sentinel_ options need redis+sentinel://");
    }
}

static void settle_options(struct parser *parser)
{
    struct hw_redis_url *url = parser->url;

    if (parser->db != NULL && !number(hw_cstr(parser->db), DB_MAX, &url->db)) {
        fail(parser, "the database is not a number, as in redis://HOST:PORT/0");
    }
    if (url->db != 0 && url->mode == HW_REDIS_CLUSTER) {
        fail(parser, "a cluster has only database 0: use ?prefix=NAME");
    }

    if (hw_str_is_nocase(hw_cstr(parser->tls), "yes")) {
        url->tls = true;
    } else if (parser->tls != NULL
               && (url->tls || strcasecmp(parser->tls, "no") != 0)) {
        fail(parser, "tls must be yes, or no in a URL that is not rediss://");
    }
    if (url->tls && parser->scheme->port == 0) {
        fail(parser, "a unix socket has no TLS: remove tls=yes");
    }
    check_path(parser, url->ca);
    if (url->ca != NULL && !url->tls) {
        fail(parser, "ca= needs TLS: use rediss:// or add tls=yes");
    }

    if (url->prefix == NULL) {
        url->prefix = "hookwell";
    }
    if (strlen(url->prefix) > HW_REDIS_PREFIX_MAX
        || !hw_is_word(hw_cstr(url->prefix), "_.:-")) {
        fail(parser, "the prefix must match [A-Za-z0-9_.:-]{1,64}");
    }
}

static void set_name(struct parser *parser, struct hw_str location)
{
    size_t size = strlen(parser->scheme->name) + sizeof("://") + location.len;
    char *name = hw_alloc(parser->pool, size);

    if (name == NULL) {
        fail(parser, HW_OUT_OF_MEMORY);
        return;
    }
    snprintf(name, size, "%s://%.*s", parser->scheme->name, (int) location.len,
             location.data);
    parser->url->name = name;
}

static const struct scheme *take_scheme(struct hw_str *text)
{
    struct hw_str name;

    if (hw_str_split(text, ':', &name) && hw_str_skip(text, "//")) {
        for (size_t i = 0; i < HW_COUNT(schemes); i++) {
            if (hw_str_is_nocase(name, schemes[i].name)) {
                return &schemes[i];
            }
        }
    }
    return NULL;
}

const char *hw_redis_url_parse(struct hw_str text, const struct hw_pool *pool,
                               struct hw_redis_url *url)
{
    struct parser parser = { .pool = pool, .url = url };
    struct hw_str location = { 0 };
    struct hw_str piece;
    bool bare_path;

    text = hw_str_trim(text);
    parser.scheme = take_scheme(&text);
    if (parser.scheme == NULL) {
        return "it must start with redis://, rediss://, unix://, "
               "redis+sentinel:// or redis+cluster://";
    }
    *url = (struct hw_redis_url){
        .mode = parser.scheme->mode,
        .tls = parser.scheme->tls,
        .seeds = hw_alloc(pool, HW_REDIS_SEEDS_MAX * sizeof(*url->seeds)),
    };
    if (url->seeds == NULL) {
        return HW_OUT_OF_MEMORY;
    }

    /* Up to the last @, so that a generated password's / and @ need no care. */
    hw_str_split(&text, '?', &location);
    bare_path = location.len > 0 && location.data[0] == '/';
    if (!bare_path && split_last(&location, '@', &piece)) {
        parse_login(&parser, piece);
    }
    if (parser.scheme->port == 0) {
        parse_socket(&parser, location);
    } else {
        parse_servers(&parser, location);
    }
    while (hw_str_split(&text, '&', &piece)) {
        if (piece.len > 0) {
            parse_option(&parser, piece);
        }
    }
    settle_logins(&parser);
    settle_options(&parser);
    set_name(&parser, location);
    return parser.problem;
}

struct hw_str hw_redis_key(const struct hw_redis_url *url, struct hw_str queue,
                           const char *suffix, char out[HW_REDIS_KEY_MAX])
{
    if (queue.data == NULL) {
        snprintf(out, HW_REDIS_KEY_MAX, "%s:%s", url->prefix, suffix);
    } else {
        snprintf(out, HW_REDIS_KEY_MAX, "%s:{%.*s}%s", url->prefix,
                 (int) queue.len, queue.data, suffix);
    }
    return hw_cstr(out);
}

struct hw_str hw_redis_key_queue(struct hw_str key)
{
    struct hw_str prefix;

    split_last(&key, '{', &prefix);
    return hw_str(key.data, key.len - 1);
}

bool hw_redis_address_set(struct hw_redis_address *address, struct hw_str host,
                          struct hw_str port)
{
    return set_host(address, host) && set_port(address, port);
}

bool hw_redis_address_equal(const struct hw_redis_address *a,
                            const struct hw_redis_address *b)
{
    return a->port == b->port && strcmp(a->host, b->host) == 0;
}

const char *hw_redis_address_text(const struct hw_redis_address *address,
                                  char out[HW_REDIS_ADDRESS_TEXT_MAX])
{
    if (address->port == 0) {
        snprintf(out, HW_REDIS_ADDRESS_TEXT_MAX, "%s", address->host);
    } else {
        snprintf(out, HW_REDIS_ADDRESS_TEXT_MAX,
                 strchr(address->host, ':') == NULL ? "%s:%u" : "[%s]:%u",
                 address->host, (unsigned) address->port);
    }
    return out;
}

bool hw_redirect_parse(struct hw_str error, const struct hw_redis_address *from,
                       struct hw_redirect *redirect)
{
    struct hw_str slot;
    struct hw_str host;

    redirect->ask = hw_str_skip(&error, "ASK ");
    if (!redirect->ask && !hw_str_skip(&error, "MOVED ")) {
        return false;
    }
    /* Redis puts no brackets around an IPv6 address here. */
    return hw_str_split(&error, ' ', &slot)
           && number(slot, HW_SLOTS - 1, &redirect->slot)
           && split_last(&error, ':', &host)
           && hw_redis_address_set(&redirect->to,
                                   host.len == 0 ? hw_cstr(from->host) : host,
                                   error);
}
