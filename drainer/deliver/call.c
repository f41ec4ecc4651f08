#include "drainer/deliver/call.h"

#include <stdlib.h>

#include "common/id.h"
#include "common/version.h"
#include "drainer/base/number.h"

enum { RESPONSE_BYTES_MAX = 1024 * 1024, RETRY_AFTER_S_MAX = 7 * 24 * 3600 };

/* They describe the sender's connection, not the event. */
static const char never_forwarded[] =
    "host content-length transfer-encoding connection expect upgrade "
    "keep-alive trailer te";

struct call *call_new(const struct destination *to, const PGresult *result,
                      int row)
{
    struct call *call = xcalloc(1, sizeof(*call));
    struct arena *arena = &call->arena;

    delivery_read(&call->delivery, result, row, arena);
    call->type = arena_copy(arena, db_str(result, row, DELIVERY_COLUMNS));
    call->headers =
        arena_copy(arena, db_str(result, row, DELIVERY_COLUMNS + 1));
    call->body = arena_copy(arena, db_str(result, row, DELIVERY_COLUMNS + 2));
    call->to = *to;
    if (call->body.data == NULL && call->delivery.outcome == OUTCOME_NONE) {
        delivery_fail_sql(
            &call->delivery, to,
            &(struct error){ "P0002", .message = "the event has been deleted" },
            arena);
    }
    return call;
}

void call_free(struct call *call)
{
    arena_free(&call->arena);
    free(call);
}

static size_t on_response(char *data, size_t size, size_t count, void *owner)
{
    struct call *call = owner;
    size_t len = size * count;

    if (call->response_bytes < RESPONSE_KEPT_BYTES) {
        size_t room = RESPONSE_KEPT_BYTES - call->response_bytes;

        memcpy(call->response + call->response_bytes, data,
               len < room ? len : room);
    }
    call->response_bytes += len;
    return call->response_bytes <= RESPONSE_BYTES_MAX ? len : 0;
}

CURL *call_new_handle(void)
{
    CURL *easy = curl_easy_init();
    const char *authorities = getenv("SSL_CERT_FILE");

    if (easy == NULL) {
        abort(); /* out of memory */
    }
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* Or a call that times out in a DNS lookup blocks until that ends. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "hookwell/" HW_VERSION);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_response);
    if (authorities != NULL) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, authorities);
    }
    return easy;
}

static bool has_header(const struct call *call, struct hw_str name)
{
    for (const struct curl_slist *line = call->header_lines; line != NULL;
         line = line->next) {
        if (strncasecmp(line->data, name.data, name.len) == 0
            && line->data[name.len] == ':') {
            return true;
        }
    }
    return false;
}

/* Borrows the text, which curl_slist_append() would copy. */
static void add_line(struct call *call, const char *text)
{
    struct curl_slist **end = &call->header_lines;

    while (*end != NULL) {
        end = &(*end)->next;
    }
    *end = arena_alloc(&call->arena, sizeof(**end));
    **end = (struct curl_slist){ .data = (char *) text };
}

/* The first of a name wins. An empty value keeps libcurl's own header out. */
static void add_header(struct call *call, struct hw_str name,
                       struct hw_str value)
{
    if (!has_header(call, name) && hw_is_text(value)) {
        add_line(call, arena_printf(&call->arena, "%.*s: %.*s", (int) name.len,
                                    name.data, (int) value.len,
                                    value.len > 0 ? value.data : ""));
    }
}

static bool is_forwarded(struct hw_str name)
{
    return hw_is_header_name(name)
           && hw_word_index(never_forwarded, ' ', name) < 0;
}

static void add_kept_headers(struct call *call, const struct hw_pool *pool)
{
    struct hw_json_walk walk;
    struct hw_str name;
    struct hw_str value;

    hw_json_walk_init(&walk, call->headers);
    while (hw_json_next(&walk)) {
        if (hw_json_decode(pool, walk.name, &name) && is_forwarded(name)
            && hw_json_decode(pool, walk.value, &value)) {
            add_header(call, name, value);
        }
    }
}

/* A receiver must read back the very bytes that were signed. */
static struct hw_str webhook_id(struct hw_str id, const struct hw_pool *pool)
{
    for (size_t i = 0; i < id.len; i++) {
        if (id.data[i] < '!' || id.data[i] > '~') {
            return hw_id_hash(pool, id);
        }
    }
    return id;
}

static void add_headers(struct call *call)
{
    const struct strings *extra = &call->to.endpoint->headers;
    struct hw_pool pool = arena_pool(&call->arena);
    struct hw_outgoing outgoing = { .body = call->body,
                                    .id = webhook_id(call->delivery.id, &pool),
                                    .now_ms = wall_ms() };
    struct hw_error ignored; /* the secrets were checked when they were read */

    hw_sign(&call->to.endpoint->signer, &outgoing, &pool, &ignored);
    for (size_t i = 0; i < outgoing.header_count; i++) {
        add_header(call, outgoing.headers[i].name, outgoing.headers[i].value);
    }
    add_header(call, hw_cstr("hookwell-type"), call->type);
    add_line(call, arena_printf(&call->arena, "hookwell-attempt: %d",
                                (int) call->delivery.tries.spent + 1));
    for (size_t i = 0; i < extra->count; i++) {
        add_line(call, extra->items[i]);
    }
    add_kept_headers(call, &pool);
    add_header(call, hw_cstr("content-type"), hw_cstr(""));
    add_header(call, hw_cstr("expect"), hw_cstr(""));
}

void call_prepare(struct call *call)
{
    CURL *easy = call->easy;

    add_headers(call);
    curl_easy_setopt(easy, CURLOPT_URL, call->to.endpoint->url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, call->header_lines);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE,
                     (curl_off_t) call->body.len);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, call->body.data);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS,
                     (long) call->to.policy->timeout_ms);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, call);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, call);
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, 0L);
}

/*
 * libcurl itself tries again after a closed connection, but only five times,
 * and older versions count those over the whole life of a handle.
 */
bool call_reconnect(struct call *call, CURLcode result)
{
    long connects = 0;
    long status = 0;

    if (call->reconnected
        || (result != CURLE_SEND_ERROR && result != CURLE_RECV_ERROR)) {
        return false;
    }
    curl_easy_getinfo(call->easy, CURLINFO_NUM_CONNECTS, &connects);
    curl_easy_getinfo(call->easy, CURLINFO_RESPONSE_CODE, &status);
    call->reconnected = connects == 0 && status == 0;
    curl_easy_setopt(call->easy, CURLOPT_FRESH_CONNECT,
                     (long) call->reconnected);
    return call->reconnected;
}

/* Why a call got no status. */
static const char *cause_of(const struct call *call, CURLcode result)
{
    long sent = 0;

    /* These two may follow a try on a kept connection that had been closed. */
    curl_easy_getinfo(call->easy, CURLINFO_REQUEST_SIZE, &sent);
    if (sent == 0 || result == CURLE_COULDNT_CONNECT
        || result == CURLE_COULDNT_RESOLVE_HOST) {
        return CAUSE_UNSENT;
    }
    return result == CURLE_OPERATION_TIMEDOUT ? CAUSE_TIMEOUT : CAUSE_RESET;
}

static void fail(struct call *call, long status, CURLcode result,
                 struct hw_text *note)
{
    struct error *why = arena_alloc(&call->arena, sizeof(*why));
    const char *cause = arena_printf(&call->arena, "%ld", status);
    curl_off_t seconds = 0;

    if (status < 200) {
        cause = cause_of(call, result);
        error_set(why, "%s", curl_easy_strerror(result));
    } else {
        curl_easy_getinfo(call->easy, CURLINFO_RETRY_AFTER, &seconds);
        error_set(why, "HTTP %ld", status);
    }
    delivery_fail(&call->delivery, &call->to,
                  seconds > 0 ? CAUSE_RETRY_AFTER : cause, why);
    if (seconds > 0) {
        seconds = min_i64(seconds, RETRY_AFTER_S_MAX);
        call->delivery.failure.delay_ms = seconds * 1000;
        hw_text_printf(note, ",\"retry_after\":%d", (int) seconds);
    }
    hw_text_puts(note, ",\"error\":");
    hw_json_add_string(note, hw_cstr(why->message));
}

void call_conclude(struct call *call, CURLcode result)
{
    struct hw_pool pool = arena_pool(&call->arena);
    struct hw_text note = { .pool = &pool };
    curl_off_t took_us = 0;
    long status = 0;

    curl_easy_getinfo(call->easy, CURLINFO_TOTAL_TIME_T, &took_us);
    call->took_ms = took_us / 1000;

    /* The status is the answer, whatever becomes of the rest of the reply. */
    curl_easy_getinfo(call->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status < 200) {
        hw_text_printf(&note, "{\"code\":\"curl %d\"", (int) result);
    } else {
        hw_text_printf(&note, "{\"status\":%ld", status);
    }
    if (status / 100 == 2) {
        call->delivery.outcome = OUTCOME_DONE;
    } else {
        fail(call, status, result, &note);
    }
    if (call->response_bytes > 0) {
        hw_text_puts(&note, ",\"response\":");
        hw_json_add_string(
            &note,
            hw_str(call->response, call->response_bytes < RESPONSE_KEPT_BYTES
                                       ? call->response_bytes
                                       : RESPONSE_KEPT_BYTES));
    }
    hw_text_puts(&note, "}");
    call->delivery.note = arena_string(&call->arena, hw_text_str(&note));
}
