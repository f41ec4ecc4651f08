/* The protocol on an open connection. */

#include "ngx_module/redis/ngx_hookwell_conn.h"


/* A last word this long is sent from where it lies. */
#define NGX_HOOKWELL_BORROW_BYTES (32 * 1024)

/* After sending this much, other connections get their turn. */
#define NGX_HOOKWELL_SEND_SLICE_BYTES (512 * 1024)

#define NGX_HOOKWELL_READ_BYTES (16 * 1024)

/* A type, a length and CRLF, and the CRLF that ends a word. */
#define NGX_HOOKWELL_FRAMING_BYTES (1 + NGX_SIZE_T_LEN + 2 + 2)


/* Replies match commands by order alone. */

struct ngx_hookwell_expected_s {
    ngx_hookwell_reply_pt    handler;
    void                    *data;
    ngx_uint_t               count;
    ngx_hookwell_expected_t *next;
};


static ngx_int_t
ngx_hookwell_conn_expect(ngx_hookwell_conn_t  *conn,
                         ngx_hookwell_reply_pt handler, void *data)
{
    ngx_hookwell_expected_t *e = conn->last_expected;

    if (conn->expected && e->handler == handler && e->data == data) {
        e->count++;
        return NGX_OK;
    }

    e = conn->free_expected;

    if (e) {
        conn->free_expected = e->next;

    } else {
        e = ngx_palloc(conn->connection->pool, sizeof(ngx_hookwell_expected_t));
        if (e == NULL) {
            return NGX_ERROR;
        }
    }

    *e = (ngx_hookwell_expected_t){ handler, data, 1, NULL };

    if (conn->expected) {
        conn->last_expected->next = e;

    } else {
        conn->expected = e;
    }

    conn->last_expected = e;

    return NGX_OK;
}


static ngx_int_t
ngx_hookwell_conn_reserve(ngx_hookwell_conn_t *conn, size_t size)
{
    size_t     unsent;
    u_char    *p;
    ngx_buf_t *b = &conn->staged;

    unsent = b->last - b->pos;

    /* One that grew for a long command is replaced once that is sent. */
    if (b->start && (size_t) (b->end - b->last) >= size
        && (unsent > 0 || b->end - b->start == 2 * NGX_HOOKWELL_STAGE_BYTES))
    {
        return NGX_OK;
    }
    size = ngx_max(unsent + size, 2 * NGX_HOOKWELL_STAGE_BYTES);

    p = ngx_alloc(size, &conn->log);
    if (p == NULL) {
        return NGX_ERROR;
    }

    if (b->start) {
        ngx_memcpy(p, b->pos, unsent);
        ngx_free(b->start);
    }

    b->start = b->pos = p;
    b->last = p + unsent;
    b->end = p + size;

    return NGX_OK;
}


/* Spares ngx_sprintf() a dozen calls an event. */

static u_char *
ngx_hookwell_put_length(u_char *p, u_char type, size_t n)
{
    u_char digits[NGX_SIZE_T_LEN], *d = digits;

    do {
        *d++ = (u_char) ('0' + n % 10);
        n /= 10;
    } while (n);

    *p++ = type;

    while (d > digits) {
        *p++ = *--d;
    }

    return ngx_cpymem(p, CRLF, 2);
}


void
ngx_hookwell_conn_command(ngx_hookwell_conn_t *conn, const struct hw_str *words,
                          ngx_uint_t n, ngx_hookwell_reply_pt handler,
                          void *data)
{
    size_t     size;
    u_char    *p;
    ngx_uint_t i, copied;

    copied = words[n - 1].len < NGX_HOOKWELL_BORROW_BYTES ? n : n - 1;
    size = (n + 1) * NGX_HOOKWELL_FRAMING_BYTES;

    for (i = 0; i < copied; i++) {
        size += words[i].len;
    }

    if (ngx_hookwell_conn_reserve(conn, size) != NGX_OK
        || ngx_hookwell_conn_expect(conn, handler, data) != NGX_OK)
    {
        conn->out_of_memory = 1;
        return;
    }

    p = ngx_hookwell_put_length(conn->staged.last, '*', n);

    for (i = 0; i < copied; i++) {
        p = ngx_hookwell_put_length(p, '$', words[i].len);
        p = ngx_cpymem(p, words[i].data, words[i].len);
        p = ngx_cpymem(p, CRLF, 2);
    }

    if (copied < n) {
        p = ngx_hookwell_put_length(p, '$', words[copied].len);
        conn->borrowed = words[copied];
    }

    conn->staged.last = p;
}


/* The next bytes to send, or none. */

static struct hw_str
ngx_hookwell_conn_unsent(ngx_hookwell_conn_t *conn)
{
    ngx_buf_t *b = &conn->staged;

    if (b->pos == b->last) {
        b->pos = b->last = b->start;

        if (conn->borrowed.len) {
            return conn->borrowed;
        }

        if (conn->borrowed.data) {
            conn->borrowed.data = NULL;

            b->last = ngx_cpymem(b->last, CRLF, 2);
        }

        if (conn->drained) {
            conn->drained(conn);
        }
    }

    return hw_str((char *) b->pos, b->last - b->pos);
}


void
ngx_hookwell_conn_send(ngx_hookwell_conn_t *conn)
{
    size_t            total = 0;
    ssize_t           n;
    struct hw_str     bytes;
    ngx_connection_t *c = conn->connection;

    for (;;) {
        bytes = ngx_hookwell_conn_unsent(conn);

        if (conn->out_of_memory) {
            ngx_hookwell_conn_fail(conn, "nginx is out of memory");
            return;
        }

        if (bytes.len == 0 || !c->write->ready) {
            break;
        }

        if (total >= NGX_HOOKWELL_SEND_SLICE_BYTES) {
            ngx_post_event(c->write, &ngx_posted_next_events);
            break;
        }

        n = c->send(c, (u_char *) bytes.data,
                    ngx_min(bytes.len, NGX_HOOKWELL_SEND_SLICE_BYTES));

        if (n == NGX_AGAIN) {
            break;
        }

        if (n <= 0) {
            ngx_hookwell_conn_fail(conn, "the connection broke");
            return;
        }

        total += n;

        if (conn->staged.pos < conn->staged.last) {
            conn->staged.pos += n;

        } else {
            conn->borrowed = hw_str(bytes.data + n, bytes.len - n);
        }
    }

    if (ngx_handle_write_event(c->write, 0) != NGX_OK) {
        ngx_hookwell_conn_fail(conn, "nginx cannot watch the connection");

    } else if (conn->expected && (total > 0 || !conn->silence.timer_set)) {
        ngx_hookwell_conn_wait(conn);
    }
}


void
ngx_hookwell_conn_write_handler(ngx_event_t *wev)
{
    ngx_connection_t *c = wev->data;

    ngx_hookwell_conn_send(c->data);
}


struct hw_str
ngx_hookwell_reply_error(redisReply *reply)
{
    char *quote;

    if (reply->type != REDIS_REPLY_ERROR) {
        return hw_cstr("an unexpected reply");
    }

    /* "Unknown command" goes on to show a password or part of a body. */
    quote = strstr(reply->str, ", with args");

    return hw_str(reply->str,
                  quote ? (size_t) (quote - reply->str) : (size_t) reply->len);
}


static void
ngx_hookwell_conn_deliver(ngx_hookwell_conn_t *conn, redisReply *reply)
{
    struct hw_str            error;
    ngx_hookwell_expected_t *e = conn->expected;

    if (e == NULL) {
        error = ngx_hookwell_reply_error(reply);
        ngx_hookwell_conn_fail(conn, "%*s", error.len, error.data);
        return;
    }

    if (--e->count == 0) {
        conn->expected = e->next;
        e->next = conn->free_expected;
        conn->free_expected = e;
    }

    e->handler(conn, reply, e->data);
}


/* Returns NGX_ERROR once the connection is closed. */

static ngx_int_t
ngx_hookwell_conn_parse(ngx_hookwell_conn_t *conn, u_char *buf, size_t len)
{
    void *reply;

    /* A failure to feed is reported by the next call. */
    (void) redisReaderFeed(conn->reader, (char *) buf, len);

    while (redisReaderGetReply(conn->reader, &reply) == REDIS_OK) {
        if (reply == NULL) {
            return NGX_OK;
        }

        ngx_hookwell_conn_deliver(conn, reply);
        freeReplyObject(reply);

        if (conn->state == NGX_HOOKWELL_CLOSED) {
            return NGX_ERROR;
        }
    }

    ngx_hookwell_conn_fail(conn, "it does not speak as Redis does (%s)",
                           conn->reader->errstr);

    return NGX_ERROR;
}


void
ngx_hookwell_conn_read_handler(ngx_event_t *rev)
{
    u_char               buf[NGX_HOOKWELL_READ_BYTES];
    ssize_t              n;
    ngx_flag_t           heard = 0;
    ngx_connection_t    *c = rev->data;
    ngx_hookwell_conn_t *conn = c->data;

    if (c->close) {
        ngx_hookwell_conn_fail(conn, "nginx is shutting down");
        return;
    }

    do {
        n = c->recv(c, buf, sizeof(buf));

        if (n == NGX_AGAIN) {
            break;
        }

        if (n <= 0) {
            ngx_hookwell_conn_fail(conn, "the connection was closed");
            return;
        }

        if (ngx_hookwell_conn_parse(conn, buf, n) != NGX_OK) {
            return;
        }

        heard = 1;

    } while (rev->ready);

    if (ngx_handle_read_event(rev, 0) != NGX_OK) {
        ngx_hookwell_conn_fail(conn, "nginx cannot watch the connection");

    } else if (conn->expected == NULL && conn->silence.timer_set) {
        ngx_del_timer(&conn->silence);

    } else if (conn->expected && heard) {
        ngx_hookwell_conn_wait(conn);
    }
}
