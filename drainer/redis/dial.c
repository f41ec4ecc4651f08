#include "drainer/redis/dial.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#include "drainer/base/clock.h"

/* Returns 0 or an errno. */
static int await_connection(int fd, int64_t deadline_ms)
{
    int failure = ETIMEDOUT;
    socklen_t size = sizeof(failure);

    if (wait_for_socket(fd, POLLOUT, deadline_ms)
        && getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &size) != 0) {
        return errno;
    }
    return failure;
}

static int connect_to(const struct sockaddr *to, socklen_t size,
                      int64_t deadline_ms, struct error *err)
{
    int fd =
        socket(to->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int failure = fd < 0 || connect(fd, to, size) != 0 ? errno : 0;

    if (failure == EINPROGRESS) {
        failure = await_connection(fd, deadline_ms);
    }
    if (failure == 0) {
        return fd;
    }
    if (fd >= 0) {
        close(fd);
    }
    error_set(err, "cannot connect: %s", strerror(failure));
    return error_hint(err, "check that it is running, and the Redis URL");
}

static int dial_unix(const char *path, int64_t deadline_ms, struct error *err)
{
    struct sockaddr_un to = { .sun_family = AF_UNIX };

    memcpy(to.sun_path, path, strnlen(path, sizeof(to.sun_path) - 1));
    return connect_to((struct sockaddr *) &to, sizeof(to), deadline_ms, err);
}

int dial(const struct hw_redis_address *address, int64_t deadline_ms,
         struct error *err)
{
    const struct addrinfo wanted = { .ai_socktype = SOCK_STREAM };
    const int on = 1;
    struct addrinfo *found;
    char port[8];
    int failure;
    int fd = -1;

    if (address->port == 0) {
        return dial_unix(address->host, deadline_ms, err);
    }
    snprintf(port, sizeof(port), "%u", (unsigned) address->port);
    failure = getaddrinfo(address->host, port, &wanted, &found);
    if (failure != 0) {
        return error_set(err, "cannot look up the host: %s",
                         gai_strerror(failure));
    }
    for (struct addrinfo *to = found; to != NULL && fd < 0; to = to->ai_next) {
        /* An address that is silent must leave time for the next. */
        int64_t until_ms = to->ai_next == NULL
                               ? deadline_ms
                               : (monotonic_ms() + deadline_ms) / 2;

        fd = connect_to(to->ai_addr, to->ai_addrlen, until_ms, err);
    }
    freeaddrinfo(found);
    if (fd >= 0) {
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    }
    return fd;
}
