/* The stages of a request whose body is a job, or an array of them. */

#include "common/intake_state.h"

static enum hw_step enter_jobs(struct intake *in, size_t *budget)
{
    struct batch *batch = in->batch;

    while (in->out.entry_count < batch->count) {
        const struct hw_job *job = &batch->jobs[in->out.entry_count];
        struct hw_str field;
        struct hw_entry *entry;

        if (hw_spend(budget, ENTRY_COST + job->members.len) == 0) {
            return HW_AGAIN;
        }
        field = hw_job_field(in->pool, job, batch->id);
        entry = hw_intake_add_entry(in, job->id, job->body);
        if (entry == NULL || field.data == NULL) {
            return HW_NO_MEMORY;
        }
        entry->fields[HW_FIELD_TYPE] = job->type;
        entry->fields[HW_FIELD_JOB] = field;
    }
    return hw_intake_accept(in, batch->is_array ? "]}" : "}");
}

/* Without an id of its own, a job has the request's, or a minted one. */
static bool identify_job(struct intake *in, struct hw_job *job)
{
    struct hw_selectors list = id_selectors(in->plan);
    struct batch *batch = in->batch;

    if (job->id.data == NULL && !job->is_cancel
        && !(batch->is_array
                 ? hw_id_make_indexed(in->pool, list, in->values, batch->done,
                                      &job->id)
                 : hw_id_make(in->pool, list, in->values, &job->id))) {
        return false;
    }
    if (job->id.data == NULL) {
        job->id = in->mint(in->request->message.owner);
    } else if (job->id.len > HW_JOB_ID_MAX) {
        job->id = hw_id_hash(in->pool, job->id);
    }
    hw_hash_add(&batch->ids, job->id);
    hw_hash_add(&batch->ids, hw_cstr("\n"));
    return job->id.data != NULL;
}

/* A batch is named after its jobs, so a sender's retry gets the same name. */
static enum hw_step name_batch(struct intake *in)
{
    struct hw_digest digest = hw_hash_finish(&in->batch->ids);
    struct hw_text id = { .pool = in->pool };

    in->stage = enter_jobs;
    if (!in->batch->is_array) {
        hw_text_puts(&in->ids, "{\"id\":");
        return HW_DONE;
    }
    hw_text_puts(&id, "batch_");
    hw_encode(&id, HW_HEX, hw_str(digest.bytes, 16));
    in->batch->id = hw_text_str(&id);
    hw_text_puts(&in->ids, "{\"batch\":");
    hw_json_add_string(&in->ids, in->batch->id);
    hw_text_puts(&in->ids, ",\"ids\":[");
    return id.failed ? HW_NO_MEMORY : HW_DONE;
}

static enum hw_step read_jobs(struct intake *in, size_t *budget)
{
    struct batch *batch = in->batch;
    struct hw_job_reader *reader = &batch->reader;

    for (; batch->done < batch->count; batch->done++) {
        enum hw_step step;

        if (!batch->begun) {
            hw_job_reader_init(reader, next_element(batch), in->request->now_ms,
                               in->pool);
        }
        step = hw_job_reader_run(reader, budget);
        batch->begun = step == HW_AGAIN;
        if (step != HW_DONE) {
            return step;
        }
        if (reader->refused) {
            in->out.reason = reader->error;
            if (batch->is_array) {
                hw_fail(&in->out.reason, "job [%zu]: %s", batch->done,
                        reader->error.text);
            }
            return hw_intake_refuse_job(in);
        }
        batch->jobs[batch->done] = reader->job;
        if (!identify_job(in, &batch->jobs[batch->done])) {
            return HW_NO_MEMORY;
        }
        hw_spend(budget, ENTRY_COST);
    }
    return name_batch(in);
}

enum hw_step hw_intake_start_jobs(struct intake *in)
{
    struct batch *batch = in->batch;

    if (batch->count == 0 || batch->count > HW_JOB_BATCH_MAX) {
        hw_fail(&in->out.reason, "an array must have 1 to %d jobs",
                HW_JOB_BATCH_MAX);
        return hw_intake_refuse_job(in);
    }
    if (hw_intake_repeats_too_much(in)) {
        hw_fail(&in->out.reason, "the headers are too long for so many jobs: "
                                 "send smaller arrays");
        return hw_intake_refuse_job(in);
    }
    in->stage = read_jobs;
    hw_hash_init(&batch->ids, HW_SHA256);
    batch->jobs = hw_calloc(in->pool, batch->count, sizeof(*batch->jobs));
    return batch->jobs != NULL && hw_intake_make_room(in, batch->count)
               ? HW_DONE
               : HW_NO_MEMORY;
}
