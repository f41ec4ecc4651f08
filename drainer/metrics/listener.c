#include "drainer/metrics/listener.h"

#include <microhttpd.h>
#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

#include "drainer/metrics/health.h"

enum { CONNECTIONS_MAX = 256, IDLE_SECONDS = 10 };

struct listener {
    const struct drainer *drainer;
    struct MHD_Daemon *daemon;
    pthread_mutex_t lock;
    struct buffer metrics;
};

static unsigned answer_metrics(struct listener *listener, struct buffer *body)
{
    pthread_mutex_lock(&listener->lock);
    buffer_printf(body, "%s", buffer_str(&listener->metrics).data);
    pthread_mutex_unlock(&listener->lock);
    return MHD_HTTP_OK;
}

static unsigned answer_health(struct listener *listener, struct buffer *body)
{
    const char *job = health_wedged(listener->drainer, monotonic_ms());

    if (job != NULL) {
        buffer_printf(body, "the %s thread is stuck\n", job);
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    }
    buffer_printf(body, "ok\n");
    return MHD_HTTP_OK;
}

static enum MHD_Result answer(void *owner, struct MHD_Connection *connection,
                              const char *path, const char *method,
                              const char *version, const char *upload,
                              size_t *upload_size, void **state)
{
    struct MHD_Response *response;
    struct buffer body = { 0 };
    enum MHD_Result queued;
    unsigned status;

    (void) version, (void) upload, (void) upload_size, (void) state;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
        status = MHD_HTTP_METHOD_NOT_ALLOWED;
    } else if (strcmp(path, "/metrics") == 0) {
        status = answer_metrics(owner, &body);
    } else if (strcmp(path, "/healthz") == 0) {
        status = answer_health(owner, &body);
    } else {
        status = MHD_HTTP_NOT_FOUND;
        buffer_printf(&body, "try /metrics or /healthz\n");
    }
    response = MHD_create_response_from_buffer(body.len, body.data,
                                               MHD_RESPMEM_MUST_COPY);
    buffer_free(&body);
    if (response == NULL) {
        return MHD_NO;
    }
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    queued = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return queued;
}

/* A bare port stays on this machine; ":PORT" is every IPv4 address. */
static struct addrinfo *resolve(const char *address, struct error *err)
{
    const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
    const char *colon = strrchr(address, ':');
    struct hw_str host = hw_cstr(colon == NULL ? "127.0.0.1" : "0.0.0.0");
    struct addrinfo *found = NULL;
    struct arena arena = { 0 };
    int failure;

    if (colon != NULL && colon > address) {
        host = hw_str(address, (size_t) (colon - address));
    }
    if (hw_str_skip(&host, "[") && host.len > 0) {
        host.len--;
    }
    failure = getaddrinfo(arena_string(&arena, host),
                          colon == NULL ? address : colon + 1, &hints, &found);
    arena_free(&arena);
    if (failure != 0) {
        error_set(err, "%s", gai_strerror(failure));
    }
    return found;
}

/* Ours to open, since libmicrohttpd would not say why it could not. */
static int open_socket(const char *address, struct error *err)
{
    struct addrinfo *found = resolve(address, err);
    const int on = 1;
    int fd;

    if (found == NULL) {
        return -1;
    }
    fd =
        socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0
        || bind(fd, found->ai_addr, found->ai_addrlen) != 0
        || listen(fd, SOMAXCONN) != 0) {
        error_set(err, "%m");
        if (fd >= 0) {
            close(fd);
        }
        fd = -1;
    }
    freeaddrinfo(found);
    return fd;
}

struct listener *listener_start(const struct drainer *drainer,
                                const char *address, struct error *err)
{
    int fd = open_socket(address, err);
    struct listener *listener;

    if (fd < 0) {
        error_prefix(err, "cannot listen on %s", address);
        error_hint(err,
                   "give each drainer an address of its own with --listen");
        return NULL;
    }
    listener = xcalloc(1, sizeof(*listener));
    listener->drainer = drainer;
    pthread_mutex_init(&listener->lock, NULL);
    listener->daemon = MHD_start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer,
        listener, MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned) CONNECTIONS_MAX, MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned) IDLE_SECONDS, MHD_OPTION_END);
    if (listener->daemon == NULL) {
        error_set(err, "cannot start serving on %s", address);
        free(listener);
        return NULL;
    }
    return listener;
}

void listener_stop(struct listener *listener)
{
    if (listener != NULL) {
        MHD_stop_daemon(listener->daemon);
        buffer_free(&listener->metrics);
        free(listener);
    }
}

void listener_publish(struct listener *listener, struct buffer metrics)
{
    pthread_mutex_lock(&listener->lock);
    buffer_free(&listener->metrics);
    listener->metrics = metrics;
    pthread_mutex_unlock(&listener->lock);
}
