#include "drainer/stream/script.h"

#include <assert.h>
#include <pthread.h>

extern const char stream_prelude_lua[];

/* In the order in which the prelude names them. */
static const char *const suffixes[] = { "",         ":attempts", ":retry",
                                        ":history", ":dead",     ":state",
                                        ":failed",  ":alone",    ":places" };

/* The whole text of a script, which is kept for good. */
static const char *with_prelude(const char *source)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct {
        const char *source;
        struct buffer whole;
    } known[32];
    size_t i = 0;

    pthread_mutex_lock(&lock);
    while (known[i].source != NULL && known[i].source != source) {
        i++;
        assert(i < HW_COUNT(known));
    }
    if (known[i].source == NULL) {
        known[i].source = source;
        buffer_printf(&known[i].whole, "%s\n%s", stream_prelude_lua, source);
    }
    pthread_mutex_unlock(&lock);
    return known[i].whole.data;
}

void stream_script(struct request *request, const struct redis *redis,
                   const char *queue, const char *source)
{
    request_script(request, with_prelude(source), HW_COUNT(suffixes));
    for (size_t i = 0; i < HW_COUNT(suffixes); i++) {
        request_key(request, redis, queue, suffixes[i]);
    }
}
