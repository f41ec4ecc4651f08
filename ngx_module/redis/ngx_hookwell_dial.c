/* Opens a connection (addresses, TCP, TLS, AUTH, SELECT) and closes it. */

#include "ngx_module/redis/ngx_hookwell_conn.h"

#include <ngx_event_connect.h>


#define NGX_HOOKWELL_CONN_POOL_BYTES 1024
#define NGX_HOOKWELL_WHY_MAX 256


static void ngx_hookwell_dial_next(ngx_hookwell_conn_t *conn);


/* Returns NGX_OK, or fails the connection. */

static ngx_int_t
ngx_hookwell_dial_check(ngx_hookwell_conn_t *conn, redisReply *reply,
                        const char *command)
{
    struct hw_str error;

    if (reply->type == REDIS_REPLY_STATUS) {
        return NGX_OK;
    }

    error = ngx_hookwell_reply_error(reply);
    ngx_hookwell_conn_fail(conn, "%s failed: %*s", command, error.len,
                           error.data);

    return NGX_ERROR;
}


static void
ngx_hookwell_dial_done(ngx_hookwell_conn_t *conn)
{
    /* Pipelined behind a failed SELECT, events would land in database 0. */
    if (conn->expected == NULL) {
        conn->state = NGX_HOOKWELL_READY;
        conn->ready(conn);
    }
}


static void
ngx_hookwell_dial_authenticated(ngx_hookwell_conn_t *conn, redisReply *reply,
                                void *data)
{
    if (conn->access->login_optional
        || ngx_hookwell_dial_check(conn, reply, "AUTH") == NGX_OK)
    {
        ngx_hookwell_dial_done(conn);
    }
}


static void
ngx_hookwell_dial_selected(ngx_hookwell_conn_t *conn, redisReply *reply,
                           void *data)
{
    if (ngx_hookwell_dial_check(conn, reply, "SELECT") == NGX_OK) {
        ngx_hookwell_dial_done(conn);
    }
}


static void
ngx_hookwell_dial_log_in(ngx_hookwell_conn_t *conn)
{
    u_char                 db[NGX_INT64_LEN];
    ngx_uint_t             n = 0;
    struct hw_str          words[3];
    ngx_connection_t      *c = conn->connection;
    ngx_hookwell_access_t *access = conn->access;

    ngx_del_timer(&conn->silence);

    c->read->handler = ngx_hookwell_conn_read_handler;
    c->write->handler = ngx_hookwell_conn_write_handler;

    if (access->password.data) {
        words[n++] = hw_cstr("AUTH");

        if (access->user.data) {
            words[n++] = access->user;
        }

        words[n++] = access->password;
        ngx_hookwell_conn_command(conn, words, n,
                                  ngx_hookwell_dial_authenticated, NULL);
    }

    if (access->db) {
        words[0] = hw_cstr("SELECT");
        words[1] = ngx_hookwell_decimal(db, access->db);
        ngx_hookwell_conn_command(conn, words, 2, ngx_hookwell_dial_selected,
                                  NULL);
    }

    /* A greeting or a close may have come while nothing was reading. */
    ngx_post_event(c->read, &ngx_posted_events);

    if (access->password.data || access->db) {
        ngx_hookwell_conn_send(conn);

    } else {
        ngx_hookwell_dial_done(conn);
    }
}


static void
ngx_hookwell_dial_secured(ngx_connection_t *c)
{
    long                 rc;
    ngx_hookwell_conn_t *conn = c->data;

    if (!c->ssl->handshaked) {
        ngx_hookwell_conn_fail(conn, "the TLS handshake failed");
        return;
    }

    /* Covers the name too. Ciphers without a certificate are not offered. */
    rc = SSL_get_verify_result(c->ssl->connection);

    if (rc != X509_V_OK) {
        ngx_hookwell_conn_fail(conn,
                               "its TLS certificate is refused: %s; "
                               "check the host and ca= in hookwell_redis",
                               X509_verify_cert_error_string(rc));
        return;
    }

    ngx_hookwell_dial_log_in(conn);
}


static ngx_int_t
ngx_hookwell_dial_expect_host(SSL *ssl, char *host)
{
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host) == 1) {
        return NGX_OK;
    }

    return SSL_set1_host(ssl, host) == 1
                   && SSL_set_tlsext_host_name(ssl, host) == 1
               ? NGX_OK
               : NGX_ERROR;
}


static void
ngx_hookwell_dial_secure(ngx_hookwell_conn_t *conn)
{
    ngx_connection_t *c = conn->connection;

    if (ngx_ssl_create_connection(conn->access->ssl, c, NGX_SSL_CLIENT)
            != NGX_OK
        || ngx_hookwell_dial_expect_host(c->ssl->connection, conn->address.host)
               != NGX_OK)
    {
        ngx_hookwell_conn_fail(conn, "nginx cannot start TLS");
        return;
    }

    if (ngx_ssl_handshake(c) == NGX_AGAIN) {
        c->ssl->handler = ngx_hookwell_dial_secured;
        return;
    }

    ngx_hookwell_dial_secured(c);
}


static void
ngx_hookwell_dial_connected(ngx_event_t *ev)
{
    int                  err = 0;
    socklen_t            len = sizeof(err);
    ngx_connection_t    *c = ev->data;
    ngx_hookwell_conn_t *conn = c->data;

    if (getsockopt(c->fd, SOL_SOCKET, SO_ERROR, &err, &len) == -1) {
        err = ngx_socket_errno;
    }

    if (err) {
        ngx_hookwell_conn_fail(conn, "cannot connect: %s", strerror(err));
        return;
    }

    conn->state = NGX_HOOKWELL_LOGGING_IN;

    /* Does nothing to a unix socket, and only speed depends on it. */
    (void) ngx_tcp_nodelay(c);

    if (conn->access->ssl) {
        ngx_hookwell_dial_secure(conn);

    } else {
        ngx_hookwell_dial_log_in(conn);
    }
}


static void
ngx_hookwell_dial_next(ngx_hookwell_conn_t *conn)
{
    ngx_int_t             rc;
    ngx_str_t             name = ngx_string("Redis");
    ngx_connection_t     *c;
    ngx_peer_connection_t peer = {
        .sockaddr = &conn->lookup.found.sockaddrs[conn->tried].sockaddr,
        .socklen = conn->lookup.found.socklens[conn->tried],
        .name = &name,
        .get = ngx_event_get_peer,
        .log = &conn->log,
        .log_error = NGX_ERROR_ERR,
    };

    conn->state = NGX_HOOKWELL_DIALING;
    conn->tried++;

    rc = ngx_event_connect_peer(&peer);

    if (rc != NGX_OK && rc != NGX_AGAIN) {
        ngx_hookwell_conn_fail(conn, "cannot connect: %s",
                               rc == NGX_DECLINED ? strerror(ngx_socket_errno)
                                                  : "nginx is out of sockets");
        return;
    }

    c = conn->connection = peer.connection;
    c->data = conn;
    c->read->handler = c->write->handler = ngx_hookwell_dial_connected;
    c->pool = ngx_create_pool(NGX_HOOKWELL_CONN_POOL_BYTES, &conn->log);

    conn->reader = redisReaderCreate();

    if (c->pool == NULL || conn->reader == NULL) {
        ngx_hookwell_conn_fail(conn, "nginx is out of memory");
        return;
    }

    ngx_hookwell_conn_wait(conn);

    if (rc == NGX_OK) {
        ngx_hookwell_dial_connected(c->write);
    }
}


static void
ngx_hookwell_dial_found(ngx_hookwell_lookup_t *lookup)
{
    ngx_hookwell_conn_t *conn = lookup->data;

    if (lookup->found.count == 0) {
        ngx_hookwell_conn_fail(conn, "cannot resolve the name: %s",
                               gai_strerror(lookup->found.error));
        return;
    }

    ngx_hookwell_dial_next(conn);
}


static void
ngx_hookwell_conn_silent(ngx_event_t *ev)
{
    ngx_hookwell_conn_t *conn = ev->data;

    ngx_hookwell_conn_fail(conn, "no answer for %Mms", conn->access->timeout);
}


void
ngx_hookwell_conn_wait(ngx_hookwell_conn_t *conn)
{
    /* nginx would not move a timer by less than 300ms. */
    if (conn->silence.timer_set) {
        ngx_del_timer(&conn->silence);
    }

    ngx_add_timer(&conn->silence, conn->access->timeout);
}


void
ngx_hookwell_conn_open(ngx_hookwell_conn_t *conn)
{
    /* nginx would log every attempt. The owner logs an outage once. */
    conn->log = *ngx_cycle->log;

    if (conn->log.log_level < NGX_LOG_DEBUG) {
        conn->log.log_level = ngx_min(conn->log.log_level, NGX_LOG_ALERT);
    }

    conn->silence.handler = ngx_hookwell_conn_silent;
    conn->silence.data = conn;
    conn->silence.log = &conn->log;
    conn->silence.cancelable = 1;

    conn->lookup.address = &conn->address;
    conn->lookup.resolver = conn->access->resolver;
    conn->lookup.log = &conn->log;
    conn->lookup.handler = ngx_hookwell_dial_found;
    conn->lookup.data = conn;

    conn->state = NGX_HOOKWELL_DIALING;
    conn->tried = 0;

    ngx_hookwell_lookup_start(&conn->lookup);
}


void
ngx_hookwell_conn_close(ngx_hookwell_conn_t *conn)
{
    ngx_pool_t       *pool;
    ngx_connection_t *c = conn->connection;

    conn->state = NGX_HOOKWELL_CLOSED;

    ngx_hookwell_lookup_cancel(&conn->lookup);

    if (conn->silence.timer_set) {
        ngx_del_timer(&conn->silence);
    }

    if (c == NULL) {
        return;
    }

    if (c->ssl) {
        c->ssl->no_wait_shutdown = 1;
        c->ssl->no_send_shutdown = 1;
        (void) ngx_ssl_shutdown(c);
    }

    pool = c->pool;
    ngx_close_connection(c);

    if (pool) {
        ngx_destroy_pool(pool);
    }

    if (conn->reader) {
        redisReaderFree(conn->reader);
    }

    ngx_free(conn->staged.start);
    ngx_memzero(&conn->staged, sizeof(ngx_buf_t));

    conn->connection = NULL;
    conn->reader = NULL;
    conn->borrowed = hw_str(NULL, 0);
    conn->out_of_memory = 0;
    conn->expected = conn->free_expected = NULL;
}


void
ngx_hookwell_conn_fail(ngx_hookwell_conn_t *conn, const char *fmt, ...)
{
    u_char     why[NGX_HOOKWELL_WHY_MAX];
    va_list    args;
    ngx_flag_t another;

    va_start(args, fmt);
    *ngx_vslprintf(why, why + sizeof(why) - 1, fmt, args) = '\0';
    va_end(args);

    another = conn->state == NGX_HOOKWELL_DIALING
              && conn->tried < conn->lookup.found.count;

    ngx_hookwell_conn_close(conn);

    if (another) {
        ngx_hookwell_dial_next(conn);

    } else {
        conn->lost(conn, (char *) why);
    }
}
