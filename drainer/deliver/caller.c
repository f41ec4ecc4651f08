#include "drainer/deliver/caller.h"

#include <stdlib.h>

enum { CONNECTIONS_KEPT = 1024 };

static void release(struct call *call)
{
    call->delivery.outcome = OUTCOME_RELEASED;
    calls_move(&call->outlet->finished, &call->outlet->queued, call);
}

void outlet_release(struct outlet *outlet)
{
    while (outlet->queued.count > 0) {
        release(calls_first(&outlet->queued));
    }
}

static void launch(struct caller *caller, struct call *call)
{
    if (curl_multi_add_handle(caller->multi, call->easy) != CURLM_OK) {
        abort(); /* out of memory */
    }
}

static void start(struct caller *caller, struct call *call)
{
    calls_move(&call->outlet->running, &call->outlet->queued, call);
    call->easy = caller->spare_count > 0
                     ? caller->spare_handles[--caller->spare_count]
                     : call_new_handle();
    call_prepare(call);
    launch(caller, call);
}

static void finish(struct caller *caller, struct call *call)
{
    struct outlet *outlet = call->outlet;

    curl_multi_remove_handle(caller->multi, call->easy);
    caller->spare_handles = xrealloc(
        caller->spare_handles, (caller->spare_count + 1) * sizeof(CURL *));
    caller->spare_handles[caller->spare_count++] = call->easy;

    calls_move(&outlet->finished, &outlet->running, call);
    if (call->delivery.failure.kind == FAILURE_UNREACHABLE) {
        outlet_release(outlet);
    }
}

/* Returns whether any call finished. */
static bool turn_over(struct caller *caller)
{
    bool finished = false;
    struct outlet *outlet;
    CURLMsg *message;
    int left;

    while ((message = curl_multi_info_read(caller->multi, &left)) != NULL) {
        CURLcode result = message->data.result;
        struct call *call;
        char *owner;

        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        call = (struct call *) owner;
        if (call_reconnect(call, result)) {
            curl_multi_remove_handle(caller->multi, call->easy);
            launch(caller, call);
        } else {
            call_conclude(call, result);
            finish(caller, call);
            finished = true;
        }
    }
    SLIST_FOREACH (outlet, &caller->outlets, link) {
        struct call *call;

        while ((call = calls_first(&outlet->queued)) != NULL) {
            if (monotonic_ms() > call->start_by) {
                release(call);
                finished = true;
            } else if (outlet->running.count < outlet->slots) {
                start(caller, call);
            } else {
                break;
            }
        }
    }
    return finished;
}

static void *run(void *argument)
{
    struct caller *caller = argument;
    bool stopping = false;
    int running;

    while (!stopping) {
        bool finished;

        curl_multi_poll(caller->multi, NULL, 0, 1000, NULL);
        curl_multi_perform(caller->multi, &running);
        pthread_mutex_lock(&caller->lock);
        finished = turn_over(caller);
        stopping = caller->stopping;
        pthread_mutex_unlock(&caller->lock);
        if (finished) {
            bell_ring(caller->finished);
        }
    }
    return NULL;
}

int caller_start(struct caller *caller, struct bell *finished,
                 struct error *err)
{
    *caller =
        (struct caller){ .finished = finished, .multi = curl_multi_init() };
    pthread_mutex_init(&caller->lock, NULL);
    curl_multi_setopt(caller->multi, CURLMOPT_MAXCONNECTS,
                      (long) CONNECTIONS_KEPT);
    if (caller->multi == NULL
        || pthread_create(&caller->thread, NULL, run, caller) != 0) {
        curl_multi_cleanup(caller->multi);
        return error_set(err, "cannot start the thread that calls endpoints");
    }
    pthread_setname_np(caller->thread, "caller");
    return 0;
}

void caller_stop(struct caller *caller)
{
    struct outlet *outlet;

    pthread_mutex_lock(&caller->lock);
    caller->stopping = true;
    pthread_mutex_unlock(&caller->lock);
    caller_wake(caller);
    pthread_join(caller->thread, NULL);

    SLIST_FOREACH (outlet, &caller->outlets, link) {
        struct call *call;

        while ((call = calls_first(&outlet->running)) != NULL) {
            call->delivery.outcome = OUTCOME_RELEASED;
            finish(caller, call);
        }
        outlet_release(outlet);
    }
    while (caller->spare_count > 0) {
        curl_easy_cleanup(caller->spare_handles[--caller->spare_count]);
    }
    free(caller->spare_handles);
    curl_multi_cleanup(caller->multi);
    caller->multi = NULL;
}

void caller_add(struct caller *caller, struct outlet *outlet)
{
    calls_init(&outlet->queued);
    calls_init(&outlet->running);
    calls_init(&outlet->finished);
    pthread_mutex_lock(&caller->lock);
    SLIST_INSERT_HEAD(&caller->outlets, outlet, link);
    pthread_mutex_unlock(&caller->lock);
}

void caller_wake(struct caller *caller)
{
    if (caller->multi != NULL) {
        curl_multi_wakeup(caller->multi);
    }
}
