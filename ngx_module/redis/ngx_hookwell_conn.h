/* One connection to one server: commands out, each reply to its handler. */

#ifndef _NGX_HOOKWELL_CONN_H_INCLUDED_
#define _NGX_HOOKWELL_CONN_H_INCLUDED_


#include "ngx_module/redis/ngx_hookwell_lookup.h"

#include <hiredis/hiredis.h>


/* How much is staged for one send(). */
#define NGX_HOOKWELL_STAGE_BYTES (64 * 1024)


typedef struct ngx_hookwell_conn_s     ngx_hookwell_conn_t;
typedef struct ngx_hookwell_expected_s ngx_hookwell_expected_t;

/* May close the connection. The reply is freed afterwards. */
typedef void (*ngx_hookwell_reply_pt)(ngx_hookwell_conn_t *conn,
                                      redisReply *reply, void *data);


/* How to reach, and log in to, the servers of one kind. */

typedef struct {
    ngx_resolver_t *resolver;
    ngx_ssl_t      *ssl;
    struct hw_str   user;
    struct hw_str   password;
    ngx_flag_t      login_optional;
    ngx_uint_t      db;
    ngx_msec_t      timeout; /* the longest silence */
} ngx_hookwell_access_t;


typedef enum {
    NGX_HOOKWELL_CLOSED = 0,
    NGX_HOOKWELL_DIALING,
    NGX_HOOKWELL_LOGGING_IN,
    NGX_HOOKWELL_READY
} ngx_hookwell_conn_state_e;


struct ngx_hookwell_conn_s {
    struct hw_redis_address address;
    ngx_hookwell_access_t  *access;

    void (*ready)(ngx_hookwell_conn_t *conn);

    /* Optional. Everything is sent, so more commands may be staged. */
    void (*drained)(ngx_hookwell_conn_t *conn);

    /* It failed to open, or broke, and is closed. */
    void (*lost)(ngx_hookwell_conn_t *conn, const char *why);

    void *data;

    ngx_hookwell_conn_state_e state;
    ngx_log_t                 log;
    ngx_event_t               silence;
    ngx_hookwell_lookup_t     lookup;
    ngx_uint_t                tried; /* of the addresses found */
    ngx_connection_t         *connection;

    ngx_buf_t     staged;
    struct hw_str borrowed; /* is sent after what is staged */
    ngx_flag_t    out_of_memory;

    redisReader             *reader;
    ngx_hookwell_expected_t *expected;
    ngx_hookwell_expected_t *last_expected;
    ngx_hookwell_expected_t *free_expected;
};


/* ngx_hookwell_dial.c */

/* Leads to ready() or lost(), perhaps before returning. */
void ngx_hookwell_conn_open(ngx_hookwell_conn_t *conn);

/* No handler is called after this. */
void ngx_hookwell_conn_close(ngx_hookwell_conn_t *conn);

/* Closes and calls lost(); while dialing, tries the next address first. */
void ngx_hookwell_conn_fail(ngx_hookwell_conn_t *conn, const char *fmt, ...);

/* Restarts the count of access->timeout. */
void ngx_hookwell_conn_wait(ngx_hookwell_conn_t *conn);


/* ngx_hookwell_conn.c */

/*
 * Stages a command. A long last word is borrowed instead of copied: it must
 * last until drained(), and until then nothing more may be staged.
 */
void ngx_hookwell_conn_command(ngx_hookwell_conn_t *conn,
                               const struct hw_str *words, ngx_uint_t n,
                               ngx_hookwell_reply_pt handler, void *data);

void ngx_hookwell_conn_send(ngx_hookwell_conn_t *conn);
void ngx_hookwell_conn_read_handler(ngx_event_t *rev);
void ngx_hookwell_conn_write_handler(ngx_event_t *wev);

/* The text of an error reply, less any words of ours that it quotes. */
struct hw_str ngx_hookwell_reply_error(redisReply *reply);


static ngx_inline ngx_flag_t
ngx_hookwell_conn_has_room(ngx_hookwell_conn_t *conn)
{
    return conn->borrowed.len == 0 && !conn->out_of_memory
           && conn->staged.last - conn->staged.start < NGX_HOOKWELL_STAGE_BYTES;
}


static ngx_inline struct hw_str
ngx_hookwell_reply_text(redisReply *reply)
{
    return hw_str(reply->str, reply->len);
}


static ngx_inline struct hw_str
ngx_hookwell_decimal(u_char buf[NGX_INT64_LEN], uint64_t n)
{
    return hw_str((char *) buf, ngx_sprintf(buf, "%uL", n) - buf);
}


#endif /* _NGX_HOOKWELL_CONN_H_INCLUDED_ */
