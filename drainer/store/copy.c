#include "drainer/store/copy.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define COPY_SQL                                                               \
    "COPY hookwell.events (queue, id, type, key, stale, job_batch, seq,"       \
    " received_at, headers, body, payload) FROM STDIN (FORMAT binary)"

enum { COLUMNS = 11, CHUNK_BYTES = 64 * 1024 };

static const int64_t YEAR_2000_US = 946684800000000;

struct writer {
    struct db *db;
    size_t len;
    char chunk[CHUNK_BYTES];
};

static void flush(struct writer *out)
{
    db_copy_data(out->db, hw_str(out->chunk, out->len));
    out->len = 0;
}

static void put(struct writer *out, const void *data, size_t len)
{
    const char *rest = data;

    while (len > 0) {
        size_t room = CHUNK_BYTES - out->len;
        size_t part = len < room ? len : room;

        memcpy(out->chunk + out->len, rest, part);
        out->len += part;
        rest += part;
        len -= part;
        if (out->len == CHUNK_BYTES) {
            flush(out);
        }
    }
}

static void put_integer(struct writer *out, int64_t value, size_t bytes)
{
    uint64_t big = htobe64((uint64_t) value);

    put(out, (const char *) &big + sizeof(big) - bytes, bytes);
}

static void put_number(struct writer *out, int64_t value, size_t bytes)
{
    put_integer(out, (int64_t) bytes, 4);
    put_integer(out, value, bytes);
}

static void put_bytes(struct writer *out, struct hw_str value)
{
    put_integer(out, value.data == NULL ? -1 : (int64_t) value.len, 4);
    if (value.data != NULL) {
        put(out, value.data, value.len);
    }
}

static void put_jsonb(struct writer *out, struct hw_str value)
{
    put_integer(out, value.data == NULL ? -1 : (int64_t) value.len + 1, 4);
    if (value.data != NULL) {
        put_integer(out, 1, 1); /* the format's version */
        put(out, value.data, value.len);
    }
}

static void put_row(struct writer *out, struct hw_str queue,
                    const struct event *event)
{
    put_integer(out, COLUMNS, 2);
    put_bytes(out, queue);
    put_bytes(out, event->id);
    put_bytes(out, event->type);
    put_bytes(out, event->key);
    put_number(out, event->stale, 1);
    put_bytes(out, event->job_batch);
    put_number(out, event->seq, 8);
    put_number(out, event->received_us - YEAR_2000_US, 8);
    put_jsonb(out, event->headers);
    put_bytes(out, event->body);
    put_jsonb(out, event->payload);
}

/* From a context like "COPY events, line 7", in any language; or 0. */
static size_t failed_line(const struct db *db)
{
    const char *at = strstr(db_error_field(db, PG_DIAG_CONTEXT), "COPY events");

    return at == NULL ? 0 : strtoul(at + strcspn(at, "0123456789"), NULL, 10);
}

int copy_begin(struct db *db, int64_t timeout_ms, struct error *err)
{
    char sql[sizeof(COPY_SQL) + 64];

    snprintf(sql, sizeof(sql),
             "SET LOCAL statement_timeout = %" PRId64 "; " COPY_SQL,
             timeout_ms);
    return db_script(db, sql, err);
}

int copy_events(struct db *db, const char *queue, struct event *const *events,
                size_t count, const struct event **suspect, struct error *err)
{
    static const char header[19] = "PGCOPY\n\377\r\n";
    struct writer out;
    size_t line;

    out.db = db;
    out.len = 0;
    put(&out, header, sizeof(header));
    for (size_t i = 0; i < count; i++) {
        put_row(&out, hw_cstr(queue), events[i]);
    }
    put_integer(&out, -1, 2);
    flush(&out);
    if (db_copy_end(db, err) == 0) {
        return 0;
    }

    line = failed_line(db);
    *suspect = line >= 1 && line <= count ? events[line - 1] : NULL;
    return -1;
}
