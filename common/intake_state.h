/*
 * Private to intake.c and intake_jobs.c. A request passes these stages, each
 * of which names the next. Those called enter_ make the entries.
 *
 *   verify -> select_values -> enter_whole
 *                           -> list_elements -> enter_elements
 *                           -> list_elements -> read_jobs -> enter_jobs
 */

#ifndef HW_INTAKE_STATE_H
#define HW_INTAKE_STATE_H

#include "common/id.h"
#include "common/job.h"
#include "common/plan.h"
#include "common/schemes/check.h"

/* Charged for each entry, on top of its bytes. */
enum { ENTRY_COST = 256 };

struct intake;
typedef enum hw_step stage_fn(struct intake *in, size_t *budget);

/* What only an array, or a job, needs. */
struct batch {
    struct hw_json_walk walk;
    struct hw_text list; /* of struct hw_str, one for each element */
    size_t count;
    size_t done;
    bool begun; /* whether work on the next one has paused */
    bool is_array;
    struct hw_message element;
    struct hw_job_reader reader;
    struct hw_job *jobs;
    struct hw_hash ids; /* of the jobs so far */
    struct hw_str id;
};

struct intake {
    struct hw_intake out;
    stage_fn *stage; /* NULL when finished */

    const struct hw_rules *rules;
    const struct hw_request *request;
    hw_mint_fn *mint;
    const struct hw_pool *pool;

    const struct hw_plan *plan;
    struct hw_message message; /* what is stored, if it is stored whole */
    struct hw_str *values;     /* of the plan's selectors, over all of it */
    struct hw_str headers;
    struct hw_text ids; /* the reply, so far */
    struct batch *batch;

    struct hw_check check; /* whose selection is ours once it has finished */
};

static inline struct hw_selectors id_selectors(const struct hw_plan *plan)
{
    return (struct hw_selectors){ plan->selectors.items, plan->id_count };
}

static inline struct hw_str next_element(const struct batch *batch)
{
    struct hw_str element;

    memcpy(&element, batch->list.data + batch->done * sizeof(element),
           sizeof(element));
    return element;
}

/* Whether the kept headers are too long to repeat in each of a batch. */
bool hw_intake_repeats_too_much(const struct intake *in);

/* Allocates the entries. Returns false if memory runs out. */
bool hw_intake_make_room(struct intake *in, size_t count);

/* An id that is absent is minted. Returns NULL if memory runs out. */
struct hw_entry *hw_intake_add_entry(struct intake *in, struct hw_str id,
                                     struct hw_str body);

/* These two end the work. `closing` ends the JSON that lists the ids. */
enum hw_step hw_intake_accept(struct intake *in, const char *closing);
enum hw_step hw_intake_refuse_job(struct intake *in);

/* Takes over once the batch's elements are listed. */
enum hw_step hw_intake_start_jobs(struct intake *in);

#endif
