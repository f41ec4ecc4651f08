/*
 * A "resolver" is asked first. It knows neither /etc/hosts nor search domains,
 * so what it cannot find goes to getaddrinfo(), in a thread that shares no
 * memory with the worker and answers through a socket.
 */

#include "ngx_module/redis/ngx_hookwell_lookup.h"

#include <pthread.h>


#define NGX_HOOKWELL_RESOLVER_TIMEOUT_MS 1000


typedef struct {
    ngx_socket_t            fd;
    struct hw_redis_address address;
} ngx_hookwell_question_t;


static void
ngx_hookwell_addrs_add(ngx_hookwell_addrs_t *addrs, const void *sockaddr,
                       socklen_t socklen, in_port_t port)
{
    if (addrs->count < NGX_HOOKWELL_ADDRS_MAX) {
        ngx_memcpy(&addrs->sockaddrs[addrs->count], sockaddr, socklen);
        ngx_inet_set_port(&addrs->sockaddrs[addrs->count].sockaddr, port);
        addrs->socklens[addrs->count++] = socklen;
    }
}


static void
ngx_hookwell_getaddrinfo(const struct hw_redis_address *address, int flags,
                         ngx_hookwell_addrs_t *addrs)
{
    struct addrinfo *list, *ai;
    struct addrinfo  hints = { .ai_flags = flags, .ai_socktype = SOCK_STREAM };

    ngx_memzero(addrs, sizeof(ngx_hookwell_addrs_t));

    addrs->error = getaddrinfo(address->host, NULL, &hints, &list);
    if (addrs->error != 0) {
        return;
    }

    for (ai = list; ai; ai = ai->ai_next) {
        ngx_hookwell_addrs_add(addrs, ai->ai_addr, ai->ai_addrlen,
                               address->port);
    }

    freeaddrinfo(list);
}


static void *
ngx_hookwell_lookup_thread(void *data)
{
    ngx_hookwell_addrs_t     addrs;
    ngx_hookwell_question_t *question = data;

    ngx_hookwell_getaddrinfo(&question->address, 0, &addrs);

    /* Fails if the worker has lost interest. */
    (void) send(question->fd, &addrs, sizeof(addrs), MSG_NOSIGNAL);

    (void) ngx_close_socket(question->fd);
    ngx_free(question);

    return NULL;
}


/* The thread closes fd, if it starts. */

static ngx_int_t
ngx_hookwell_lookup_spawn(ngx_hookwell_lookup_t *lookup, ngx_socket_t fd)
{
    int                      err;
    sigset_t                 all, before;
    pthread_t                thread;
    ngx_hookwell_question_t *question;

    question = ngx_alloc(sizeof(ngx_hookwell_question_t), lookup->log);
    if (question == NULL) {
        return NGX_ERROR;
    }

    question->fd = fd;
    question->address = *lookup->address;

    /* Signals must wake the event loop, not this thread. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    err = pthread_create(&thread, NULL, ngx_hookwell_lookup_thread, question);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if (err != 0) {
        ngx_free(question);
        return NGX_ERROR;
    }

    pthread_detach(thread);

    return NGX_OK;
}


static void
ngx_hookwell_lookup_finish(ngx_hookwell_lookup_t *lookup)
{
    ngx_hookwell_lookup_cancel(lookup);
    lookup->handler(lookup);
}


static void
ngx_hookwell_lookup_answered(ngx_event_t *rev)
{
    ngx_connection_t      *c = rev->data;
    ngx_hookwell_lookup_t *lookup = c->data;

    if (recv(c->fd, &lookup->found, sizeof(lookup->found), MSG_DONTWAIT) < 0
        && ngx_socket_errno == NGX_EAGAIN && !c->close)
    {
        return;
    }

    ngx_hookwell_lookup_finish(lookup);
}


static void
ngx_hookwell_lookup_ask_system(ngx_hookwell_lookup_t *lookup)
{
    ngx_socket_t      fds[2];
    ngx_connection_t *c;

    /* Stands unless the thread answers. */
    lookup->found.error = EAI_AGAIN;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds) == -1) {
        ngx_hookwell_lookup_finish(lookup);
        return;
    }

    c = ngx_get_connection(fds[0], lookup->log);

    if (c == NULL) {
        (void) ngx_close_socket(fds[0]);

    } else {
        lookup->channel = c;
        c->data = lookup;
        c->read->log = c->write->log = lookup->log;
        c->read->handler = ngx_hookwell_lookup_answered;

        if (ngx_handle_read_event(c->read, 0) == NGX_OK
            && ngx_hookwell_lookup_spawn(lookup, fds[1]) == NGX_OK)
        {
            return;
        }
    }

    (void) ngx_close_socket(fds[1]);
    ngx_hookwell_lookup_finish(lookup);
}


static void
ngx_hookwell_lookup_resolved(ngx_resolver_ctx_t *query)
{
    ngx_uint_t             i;
    ngx_hookwell_lookup_t *lookup = query->data;

    if (query->state != NGX_OK) {
        ngx_hookwell_lookup_cancel(lookup);
        ngx_hookwell_lookup_ask_system(lookup);
        return;
    }

    for (i = 0; i < query->naddrs; i++) {
        ngx_hookwell_addrs_add(&lookup->found, query->addrs[i].sockaddr,
                               query->addrs[i].socklen, lookup->address->port);
    }

    ngx_hookwell_lookup_finish(lookup);
}


static ngx_int_t
ngx_hookwell_lookup_ask_resolver(ngx_hookwell_lookup_t *lookup)
{
    ngx_resolver_ctx_t *query;

    query = ngx_resolve_start(lookup->resolver, NULL);
    if (query == NULL || query == NGX_NO_RESOLVER) {
        return NGX_DECLINED;
    }

    query->name.data = (u_char *) lookup->address->host;
    query->name.len = ngx_strlen(lookup->address->host);
    query->handler = ngx_hookwell_lookup_resolved;
    query->data = lookup;
    query->timeout = NGX_HOOKWELL_RESOLVER_TIMEOUT_MS;
    query->cancelable = 1;

    lookup->query = query;

    if (ngx_resolve_name(query) != NGX_OK) {
        lookup->query = NULL;
        return NGX_DECLINED;
    }

    return NGX_OK;
}


void
ngx_hookwell_lookup_start(ngx_hookwell_lookup_t *lookup)
{
    struct sockaddr_un path = { .sun_family = AF_UNIX };

    if (lookup->address->port == 0) {
        ngx_cpystrn((u_char *) path.sun_path, (u_char *) lookup->address->host,
                    sizeof(path.sun_path));
        lookup->found.count = 0;
        ngx_hookwell_addrs_add(&lookup->found, &path, sizeof(path), 0);

    } else {
        ngx_hookwell_getaddrinfo(lookup->address, AI_NUMERICHOST,
                                 &lookup->found);
    }

    if (lookup->found.count > 0) {
        ngx_hookwell_lookup_finish(lookup);

    } else if (ngx_hookwell_lookup_ask_resolver(lookup) != NGX_OK) {
        ngx_hookwell_lookup_ask_system(lookup);
    }
}


void
ngx_hookwell_lookup_cancel(ngx_hookwell_lookup_t *lookup)
{
    if (lookup->query) {
        ngx_resolve_name_done(lookup->query);
        lookup->query = NULL;
    }

    if (lookup->channel) {
        ngx_close_connection(lookup->channel);
        lookup->channel = NULL;
    }
}
