/* One HTTP request to an endpoint: how it is made, and what its reply means. */

#ifndef DELIVER_CALL_H
#define DELIVER_CALL_H

#include <curl/curl.h>
#include <sys/queue.h>

#include "drainer/deliver/delivery.h"

enum { RESPONSE_KEPT_BYTES = 256 };

struct call {
    TAILQ_ENTRY(call) link;
    struct outlet *outlet;
    struct destination to;
    struct delivery delivery;
    struct hw_str type;
    struct hw_str headers; /* a JSON object */
    struct hw_str body;
    struct arena arena;
    int64_t start_by; /* monotonic; after it, the call is released instead */

    CURL *easy; /* while it runs */
    struct curl_slist *header_lines;
    bool reconnected;
    int64_t took_ms;
    size_t response_bytes;
    char response[RESPONSE_KEPT_BYTES];
};

/* From a row of hookwell.renew_lease(). */
struct call *call_new(const struct destination *to, const PGresult *result,
                      int row);
void call_free(struct call *call);

/* A handle that any number of calls may use, one after another. */
CURL *call_new_handle(void);

/* Signs the call afresh, and sets call->easy up for it. */
void call_prepare(struct call *call);

/*
 * If the call met only connections that the endpoint had closed, sets it up to
 * be made on a new one, and returns true.
 */
bool call_reconnect(struct call *call, CURLcode result);

/* Sets the delivery's outcome. */
void call_conclude(struct call *call, CURLcode result);

#endif
