/*
 * Linked with --wrap=batch_store, this makes a drainer that acknowledges a
 * batch before committing it. The drill must catch that drainer.
 */

#include "drainer/store/batch.h"

__typeof__(batch_store) __real_batch_store, __wrap_batch_store;

int __wrap_batch_store(struct worker *worker, struct lane *lane,
                       struct page *page, struct arena *arena,
                       struct error *err)
{
    struct buffer ids = { 0 };
    struct request request;
    int rc;

    for (size_t i = 0; i < page->count; i++) {
        buffer_append(&ids, page->entries[i].id.data, page->entries[i].id.len);
        buffer_append(&ids, " ", 1);
    }
    request = stream_ack(&lane->stream, buffer_str(&ids), &(struct tally){ 0 });
    rc = reply_done(redis_call(lane->stream.redis, &request, err));
    buffer_free(&ids);
    return rc != 0 ? rc : __real_batch_store(worker, lane, page, arena, err);
}
