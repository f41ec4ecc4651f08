/*
 * Job documents. Each becomes an entry whose body is the exact bytes of its
 * `payload`, or {}, and whose `job` field is an object that jsonb takes, with
 * these members, all optional:
 *
 *   at      when it is due, in milliseconds since 1970
 *   batch   the id of the array it came in
 *   then    an array of steps
 *   catch   one step
 *   cancel  the id to withdraw. Such an entry has a minted id, the type
 *           "cancel", and the document as its body
 *
 * A step is {"type": string, "body": string, "delay": milliseconds}, where
 * the body holds the payload's exact bytes and the delay is optional.
 */

#ifndef HW_JOB_H
#define HW_JOB_H

#include "common/entry.h"
#include "common/json.h"

enum {
    HW_JOB_BATCH_MAX = 10000,
    HW_JOB_CHAIN_MAX = 100,
    HW_JOB_CHAIN_BYTES_MAX = 1024 * 1024, /* `then` and `catch` together */
    HW_JOB_ID_MAX = 240 /* so that ID:100 and ID:catch are ids too */
};

struct hw_job {
    struct hw_str id; /* absent if it gives none */
    struct hw_str type;
    struct hw_str body;
    struct hw_str members; /* of the `job` field, without batch or braces */
    bool is_cancel;
};

enum { HW_JOB_MEMBER_COUNT = 8 };

/* Reads one document. */
struct hw_job_reader {
    bool refused;
    struct hw_error error; /* if refused; it names the field */
    struct hw_job job;     /* if not */

    struct hw_str document;
    int64_t now_ms;
    const struct hw_pool *pool;
    struct hw_json_walk walk;
    struct hw_str members[HW_JOB_MEMBER_COUNT];
    bool out_of_memory;
};

/* The document is a value that a scan has found to be JSON. */
void hw_job_reader_init(struct hw_job_reader *reader, struct hw_str document,
                        int64_t now_ms, const struct hw_pool *pool);
enum hw_step hw_job_reader_run(struct hw_job_reader *reader, size_t *budget);

/* The `job` field. The batch may be absent. Absent if memory runs out. */
struct hw_str hw_job_field(const struct hw_pool *pool, const struct hw_job *job,
                           struct hw_str batch);

#endif
