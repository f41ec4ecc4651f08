#include "drainer/redis/link.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/sha.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "drainer/base/clock.h"
#include "drainer/redis/dial.h"

/*
 * The reader shifts what it has not parsed to the front of its buffer, so it
 * is fed in pieces that it can use up, which also stay in the CPU's cache.
 */
enum { READ_BYTES = 64 * 1024, IDLE_BUFFER_BYTES_MAX = 4 * READ_BYTES };

/* What a step on the socket gives instead of a count of bytes. */
enum { IO_FAILED = -1, IO_WAIT = -2 };

struct script {
    const char *source;
    char digest[2 * SHA_DIGEST_LENGTH + 1];
};

struct link {
    int fd;
    SSL *tls;
    short awaited; /* poll()'s event after IO_WAIT */
    struct buffer output;

    redisReader *reader;
    redisReplyObjectFunctions functions;
    const redisReplyObjectFunctions *stock;
    size_t reply_bytes;
    size_t reply_bytes_max;

    struct script *scripts; /* those sent on this connection */
    size_t script_count;
};

static const char *tls_reason(void)
{
    unsigned long code = ERR_get_error();
    const char *reason = ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code))
                                                : ERR_reason_error_string(code);

    ERR_clear_error();
    return reason == NULL ? "the server closed the connection" : reason;
}

SSL_CTX *link_tls_context(const char *ca, struct error *err)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());

    if (context == NULL) {
        error_set(err, "cannot set up TLS: %s", tls_reason());
        return NULL;
    }
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_read_ahead(context, 1);
    if ((ca == NULL ? SSL_CTX_set_default_verify_paths(context)
                    : SSL_CTX_load_verify_file(context, ca))
        != 1) {
        error_set(err, "cannot load certificates from %s: %s",
                  ca == NULL ? "the system" : ca, tls_reason());
        error_hint(err, "ca= names a PEM file of certificate authorities");
        SSL_CTX_free(context);
        return NULL;
    }
    return context;
}

static ssize_t tls_outcome(struct link *link, int result, struct error *err)
{
    if (result > 0) {
        return result;
    }
    switch (SSL_get_error(link->tls, result)) {
    case SSL_ERROR_WANT_READ:
        link->awaited = POLLIN;
        return IO_WAIT;
    case SSL_ERROR_WANT_WRITE:
        link->awaited = POLLOUT;
        return IO_WAIT;
    default:
        return error_set(err, "TLS: %s", tls_reason());
    }
}

static ssize_t socket_outcome(struct link *link, ssize_t result, short awaited,
                              struct error *err)
{
    if (result > 0) {
        return result;
    }
    if (result < 0 && (errno == EAGAIN || errno == EINTR)) {
        link->awaited = awaited;
        return IO_WAIT;
    }
    return error_set(err, "%s",
                     result == 0 ? "the server closed the connection"
                                 : strerror(errno));
}

static ssize_t read_some(struct link *link, char *data, int size,
                         struct error *err)
{
    if (link->tls != NULL) {
        ERR_clear_error();
        return tls_outcome(link, SSL_read(link->tls, data, size), err);
    }
    return socket_outcome(link, recv(link->fd, data, (size_t) size, 0), POLLIN,
                          err);
}

static ssize_t write_some(struct link *link, const char *data, size_t len,
                          struct error *err)
{
    if (link->tls != NULL) {
        int size = len > INT_MAX ? INT_MAX : (int) len;

        ERR_clear_error();
        return tls_outcome(link, SSL_write(link->tls, data, size), err);
    }
    return socket_outcome(link, send(link->fd, data, len, MSG_NOSIGNAL),
                          POLLOUT, err);
}

/* An address is matched against the certificate's addresses, without SNI. */
static bool expect_host(SSL *tls, const char *host)
{
    return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host) == 1
           || (SSL_set1_host(tls, host) == 1
               && SSL_set_tlsext_host_name(tls, host) == 1);
}

static int start_tls(struct link *link, SSL_CTX *context, const char *host,
                     int64_t deadline_ms, struct error *err)
{
    ssize_t outcome;
    long verdict;

    link->tls = SSL_new(context);
    if (link->tls == NULL || SSL_set_fd(link->tls, link->fd) != 1
        || !expect_host(link->tls, host)) {
        return error_set(err, "cannot set up TLS: %s", tls_reason());
    }
    do {
        ERR_clear_error();
        outcome = tls_outcome(link, SSL_connect(link->tls), err);
    } while (outcome == IO_WAIT
             && wait_for_socket(link->fd, link->awaited, deadline_ms));
    if (outcome > 0) {
        return 0;
    }

    verdict = SSL_get_verify_result(link->tls);
    if (verdict != X509_V_OK) {
        error_set(err, "its certificate is refused: %s",
                  X509_verify_cert_error_string(verdict));
        return error_hint(err,
                          "the certificate must name %s; for a private "
                          "authority, add ?ca=FILE to the URL",
                          host);
    }
    if (outcome == IO_WAIT) {
        error_set(err, "TLS: the handshake timed out");
    }
    return error_hint(err, "check that this is the server's tls-port");
}

static void *create_string(const redisReadTask *task, char *data, size_t len)
{
    struct link *link = task->privdata;

    if (link->reply_bytes_max != 0 && link->reply_bytes >= link->reply_bytes_max
        && len > REDIS_SHORT_STRING && task->type == REDIS_REPLY_STRING) {
        return link->stock->createInteger(task, (long long) len);
    }
    link->reply_bytes += len;
    return link->stock->createString(task, data, len);
}

static int start_reader(struct link *link, struct error *err)
{
    link->reader = redisReaderCreate();
    if (link->reader == NULL) {
        return error_set(err, "out of memory");
    }
    link->stock = link->reader->fn;
    link->functions = *link->stock;
    link->functions.createString = create_string;
    link->reader->fn = &link->functions;
    link->reader->privdata = link;
    link->reader->maxbuf = IDLE_BUFFER_BYTES_MAX;
    return 0;
}

struct link *link_open(const struct hw_redis_address *address, SSL_CTX *tls,
                       int64_t deadline_ms, struct error *err)
{
    struct link *link;
    int fd = dial(address, deadline_ms, err);

    if (fd < 0) {
        return NULL;
    }
    link = xcalloc(1, sizeof(*link));
    link->fd = fd;
    if (start_reader(link, err) != 0
        || (tls != NULL
            && start_tls(link, tls, address->host, deadline_ms, err) != 0)) {
        link_close(link);
        return NULL;
    }
    return link;
}

void link_close(struct link *link)
{
    if (link == NULL) {
        return;
    }
    if (link->reader != NULL) {
        redisReaderFree(link->reader);
    }
    SSL_free(link->tls);
    close(link->fd);
    buffer_free(&link->output);
    free(link->scripts);
    free(link);
}

bool link_alive(struct link *link)
{
    struct error ignored;
    char byte;

    return read_some(link, &byte, 1, &ignored) == IO_WAIT;
}

static void remember_script(struct link *link, const char *source)
{
    unsigned char digest[SHA_DIGEST_LENGTH];
    struct script *script;

    link->scripts =
        xrealloc(link->scripts, (link->script_count + 1) * sizeof(*script));
    script = &link->scripts[link->script_count++];
    script->source = source;
    SHA1((const unsigned char *) source, strlen(source), digest);
    for (size_t i = 0; i < sizeof(digest); i++) {
        snprintf(script->digest + 2 * i, 3, "%02x", digest[i]);
    }
}

/*
 * A connection's first use of a script sends its text. Waiting for NOSCRIPT
 * would let the requests behind it in a pipeline overtake it.
 */
static void queue_script(struct link *link, const char *source)
{
    for (size_t i = 0; i < link->script_count; i++) {
        if (link->scripts[i].source == source) {
            buffer_printf(&link->output, "$7\r\nEVALSHA\r\n$40\r\n%s\r\n",
                          link->scripts[i].digest);
            return;
        }
    }
    buffer_printf(&link->output, "$4\r\nEVAL\r\n$%zu\r\n%s\r\n", strlen(source),
                  source);
    remember_script(link, source);
}

void link_forget_scripts(struct link *link)
{
    link->script_count = 0;
}

void link_queue(struct link *link, const struct request *request)
{
    if (request->script == NULL) {
        buffer_printf(&link->output, "*%zu\r\n", request->count);
    } else {
        buffer_printf(&link->output, "*%zu\r\n", request->count + 2);
        queue_script(link, request->script);
    }
    buffer_append(&link->output, request->encoded.data, request->encoded.len);
}

int link_flush(struct link *link, int64_t deadline_ms, struct error *err)
{
    struct buffer *output = &link->output;

    for (size_t sent = 0; sent < output->len;) {
        ssize_t len =
            write_some(link, output->data + sent, output->len - sent, err);

        if (len > 0) {
            sent += (size_t) len;
        } else if (len == IO_FAILED) {
            return -1;
        } else if (!wait_for_socket(link->fd, link->awaited, deadline_ms)) {
            return error_set(err, "timed out sending a command");
        }
    }
    output->len = 0;
    if (output->capacity > IDLE_BUFFER_BYTES_MAX) {
        buffer_free(output);
    }
    return 0;
}

int link_receive(struct link *link, size_t bytes_max, int64_t deadline_ms,
                 redisReply **reply, struct error *err)
{
    char data[READ_BYTES];

    link->reply_bytes_max = bytes_max;
    for (;;) {
        void *whole = NULL;
        ssize_t len;

        *reply = NULL;
        if (redisReaderGetReply(link->reader, &whole) != REDIS_OK) {
            error_set(err, "%s", link->reader->errstr);
            return error_hint(err, "check that this is Redis's port");
        }
        if (whole != NULL) {
            link->reply_bytes = 0;
            *reply = whole;
            return 0;
        }
        len = read_some(link, data, sizeof(data), err);
        if (len > 0) {
            /* A failure here is what the next redisReaderGetReply() gives. */
            redisReaderFeed(link->reader, data, (size_t) len);
        } else if (len == IO_FAILED) {
            return -1;
        } else if (!wait_for_socket(link->fd, link->awaited, deadline_ms)) {
            return 0;
        }
    }
}

redisReply *link_call(struct link *link, struct request *request,
                      int64_t deadline_ms, struct error *err)
{
    redisReply *reply;

    link_queue(link, request);
    request_free(request);
    if (link_flush(link, deadline_ms, err) != 0
        || link_receive(link, 0, deadline_ms, &reply, err) != 0) {
        return NULL;
    }
    if (reply == NULL) {
        error_set(err, "no reply in time");
    }
    return reply_unless_error(reply, err);
}
