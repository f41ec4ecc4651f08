/*
 * A request passes these stages, each of which names the next:
 *
 *   verify -> select_values -> store_whole
 *                           -> list_elements -> store_elements
 *                           -> list_elements -> read_jobs -> store_jobs
 */

#include "common/job.h"
#include "common/plan.h"
#include "common/schemes/check.h"

/* Charged for each entry, on top of its bytes. */
enum { ENTRY_COST = 256 };

/* Each entry of an array repeats the kept headers, up to this in all. */
enum { REPEATED_BYTES_MAX = 8 * 1024 * 1024 };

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

/* Replies. */

static enum hw_step refuse(struct intake *in, int status, struct hw_str message)
{
    struct hw_text body = { .pool = in->pool };

    hw_text_puts(&body, "{\"error\":");
    hw_json_add_string(&body, message);
    hw_text_puts(&body, "}");
    in->out.reply.status = status;
    in->out.reply.content_type = hw_cstr(HW_JSON_TYPE);
    in->out.reply.body = hw_text_str(&body);
    in->out.entry_count = 0;
    in->stage = NULL;
    return body.failed ? HW_NO_MEMORY : HW_DONE;
}

/* A stranger is not told why. */
static enum hw_step refuse_sender(struct intake *in)
{
    const char *challenge = in->check.variant->scheme.challenge;

    if (challenge != NULL) {
        in->out.reply.header.name = hw_cstr("WWW-Authenticate");
        in->out.reply.header.value = hw_cstr(challenge);
    }
    return refuse(in, 401, hw_cstr(hw_result_name(in->out.result)));
}

static enum hw_step refuse_job(struct intake *in)
{
    in->out.result = HW_BAD_JOB;
    return refuse(in, 400, hw_cstr(in->out.reason.text));
}

static enum hw_step accept_all(struct intake *in, const char *closing)
{
    struct hw_reply *reply = &in->out.reply;

    hw_text_puts(&in->ids, closing);
    *reply = in->check.reply.status != 0 && in->rules->reply.status == 0
                 ? in->check.reply
                 : in->plan->reply;
    if (reply->body.data == NULL) {
        reply->content_type = hw_cstr(HW_JSON_TYPE);
        reply->body = hw_text_str(&in->ids);
    }
    in->stage = NULL;
    return in->ids.failed ? HW_NO_MEMORY : HW_DONE;
}

/* Entries. */

/* `content_type` stands in for the request's, unless it is absent. */
static bool make_headers(struct intake *in, struct hw_str content_type)
{
    const struct hw_plan *plan = in->plan;
    const struct hw_str *values =
        in->values + plan->id_count + plan->type_count;
    struct hw_text text = { .pool = in->pool };

    hw_text_puts(&text, "{");
    for (size_t i = 0; i < plan->kept_count; i++) {
        struct hw_str value =
            i == 0 && content_type.data != NULL ? content_type : values[i];

        if (value.len > 0) {
            hw_text_puts(&text, text.len > 1 ? "," : "");
            hw_text_add(&text, plan->kept_names[i]);
            hw_text_puts(&text, ":");
            hw_json_add_string(&text, value);
        }
    }
    hw_text_puts(&text, "}");
    in->headers = hw_text_str(&text);
    return !text.failed;
}

static bool repeats_too_much(const struct intake *in)
{
    return in->headers.len * in->batch->count > REPEATED_BYTES_MAX;
}

static bool make_room(struct intake *in, size_t count)
{
    in->out.entries = hw_calloc(in->pool, count, sizeof(struct hw_entry));
    return in->out.entries != NULL;
}

/* An id that is absent is minted. Returns NULL if memory runs out. */
static struct hw_entry *add_entry(struct intake *in, struct hw_str id,
                                  struct hw_str body)
{
    struct hw_entry *entry = &in->out.entries[in->out.entry_count++];

    id = id.data != NULL ? id : in->mint(in->request->message.owner);
    entry->fields[HW_FIELD_ID] = id;
    entry->fields[HW_FIELD_HEADERS] = in->headers;
    entry->fields[HW_FIELD_BODY] = body.len > 0 ? body : hw_cstr("");
    hw_text_puts(&in->ids, in->out.entry_count > 1 ? "," : "");
    hw_json_add_string(&in->ids, id);
    return id.data != NULL ? entry : NULL;
}

static bool add_event(struct intake *in, struct hw_str id,
                      const struct hw_str *values, struct hw_str body)
{
    struct hw_entry *entry = add_entry(in, id, body);

    values += in->plan->id_count;
    for (size_t i = 0; entry != NULL && i < in->plan->type_count; i++) {
        if (values[i].len > 0) {
            entry->fields[HW_FIELD_TYPE] = hw_id_safe(in->pool, values[i]);
            return entry->fields[HW_FIELD_TYPE].data != NULL;
        }
    }
    return entry != NULL;
}

static struct hw_selectors id_selectors(const struct hw_plan *plan)
{
    return (struct hw_selectors){ plan->selectors.items, plan->id_count };
}

/* Some languages write these where they have no id. */
static void forget_empty_id(const struct hw_plan *plan, struct hw_str *values)
{
    if (plan->id_count == 1
        && (hw_str_is(values[0], "false") || hw_str_is(values[0], "[]")
            || hw_str_is(values[0], "{}"))) {
        values[0] = hw_str(NULL, 0);
    }
}

/*
 * An id meant for an element must not be read from the envelope, where the
 * same pointer may name something that many requests share. But a root that
 * is no array is a lone element.
 */
static bool is_envelope(const struct intake *in)
{
    const struct hw_plan *plan = in->plan;
    const struct hw_selector *selectors = plan->selectors.items;

    if (!plan->splits || selectors[plan->selectors.count - 1].name.len == 0) {
        return false;
    }
    for (size_t i = 0; i < plan->id_count; i++) {
        if (selectors[i].source == HW_SELECT_JSON) {
            return true;
        }
    }
    return false;
}

static enum hw_step store_whole(struct intake *in, size_t *budget)
{
    bool moved = in->message.body.data != in->request->message.body.data;
    bool indexed = in->plan->splits && !in->plan->id_in_element;
    struct hw_str id = hw_str(NULL, 0);

    (void) budget;
    hw_text_puts(&in->ids, "{\"id\":");
    if (!make_room(in, 1)
        || !make_headers(in, hw_cstr(moved ? HW_FORM_TYPE : NULL))
        || !(is_envelope(in)
             || (indexed ? hw_id_make_escaped : hw_id_make)(
                 in->pool, id_selectors(in->plan), in->values, &id))
        || !add_event(in, id, in->values, in->message.body)) {
        return HW_NO_MEMORY;
    }
    return accept_all(in, "}");
}

/* Arrays. */

static struct hw_str next_element(const struct batch *batch)
{
    struct hw_str element;

    memcpy(&element, batch->list.data + batch->done * sizeof(element),
           sizeof(element));
    return element;
}

static bool store_element(struct intake *in, struct hw_str *values)
{
    const struct hw_plan *plan = in->plan;
    struct hw_selectors list = id_selectors(plan);
    struct hw_str id;

    for (size_t i = 0; i < plan->id_count + plan->type_count; i++) {
        if (!hw_reads_element(&plan->selectors.items[i])) {
            values[i] = in->values[i];
        }
    }
    forget_empty_id(plan, values);
    return (plan->id_in_element ? hw_id_make(in->pool, list, values, &id)
                                : hw_id_make_indexed(in->pool, list, values,
                                                     in->batch->done, &id))
           && add_event(in, id, values, in->batch->element.body);
}

static enum hw_step store_elements(struct intake *in, size_t *budget)
{
    struct hw_selection *selection = &in->check.selection;
    struct hw_selectors list = in->plan->selectors;
    struct batch *batch = in->batch;

    list.count = in->plan->id_count + in->plan->type_count;
    for (; batch->done < batch->count; batch->done++) {
        enum hw_step step;

        if (!batch->begun) {
            batch->element.body = next_element(batch);
            hw_selection_init(selection, list, &batch->element, in->pool);
        }
        step = *budget == 0 ? HW_AGAIN : hw_selection_run(selection, budget);
        batch->begun = step == HW_AGAIN;
        if (step != HW_DONE) {
            return step;
        }
        if (!store_element(in, selection->values)) {
            return HW_NO_MEMORY;
        }
        hw_spend(budget, ENTRY_COST);
    }
    return accept_all(in, "]}");
}

/* Jobs. */

static enum hw_step store_jobs(struct intake *in, size_t *budget)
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
        entry = add_entry(in, job->id, job->body);
        if (entry == NULL || field.data == NULL) {
            return HW_NO_MEMORY;
        }
        entry->fields[HW_FIELD_TYPE] = job->type;
        entry->fields[HW_FIELD_JOB] = field;
    }
    return accept_all(in, batch->is_array ? "]}" : "}");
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

    in->stage = store_jobs;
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
            return refuse_job(in);
        }
        batch->jobs[batch->done] = reader->job;
        if (!identify_job(in, &batch->jobs[batch->done])) {
            return HW_NO_MEMORY;
        }
        hw_spend(budget, ENTRY_COST);
    }
    return name_batch(in);
}

static enum hw_step start_jobs(struct intake *in)
{
    struct batch *batch = in->batch;

    if (batch->count == 0 || batch->count > HW_JOB_BATCH_MAX) {
        hw_fail(&in->out.reason, "an array must have 1 to %d jobs",
                HW_JOB_BATCH_MAX);
        return refuse_job(in);
    }
    if (repeats_too_much(in)) {
        hw_fail(&in->out.reason, "the headers are too long for so many jobs: "
                                 "send smaller arrays");
        return refuse_job(in);
    }
    in->stage = read_jobs;
    hw_hash_init(&batch->ids, HW_SHA256);
    batch->jobs = hw_calloc(in->pool, batch->count, sizeof(*batch->jobs));
    return batch->jobs != NULL && make_room(in, batch->count) ? HW_DONE
                                                              : HW_NO_MEMORY;
}

/* The first stages. */

static enum hw_step start_elements(struct intake *in)
{
    if (in->batch->count == 0 || in->batch->count > HW_SPLIT_MAX
        || repeats_too_much(in)) {
        in->stage = store_whole;
        return HW_DONE;
    }
    in->stage = store_elements;
    hw_text_puts(&in->ids, "{\"ids\":[");
    return make_room(in, in->batch->count) ? HW_DONE : HW_NO_MEMORY;
}

static void add_element(struct batch *batch, struct hw_str element)
{
    hw_text_add(&batch->list, hw_str((const char *) &element, sizeof(element)));
    batch->count++;
}

/* Once, and not again for each element. */
static bool shorten_shared_values(struct intake *in)
{
    for (size_t i = 0; i < in->plan->id_count + in->plan->type_count; i++) {
        if (in->values[i].len > HW_ID_MAX) {
            in->values[i] = hw_id_hash(in->pool, in->values[i]);
            if (in->values[i].data == NULL) {
                return false;
            }
        }
    }
    return true;
}

static enum hw_step list_elements(struct intake *in, size_t *budget)
{
    struct batch *batch = in->batch;
    size_t most = in->rules->jobs ? HW_JOB_BATCH_MAX : HW_SPLIT_MAX;

    while (batch->is_array && batch->count <= most) {
        if (hw_json_walk_run(&batch->walk, budget) == HW_AGAIN) {
            return HW_AGAIN;
        }
        if (batch->walk.value.data == NULL) {
            break;
        }
        add_element(batch, batch->walk.value);
    }
    if (batch->list.failed || !make_headers(in, hw_cstr(HW_JSON_TYPE))
        || !shorten_shared_values(in)) {
        return HW_NO_MEMORY;
    }
    return in->rules->jobs ? start_jobs(in) : start_elements(in);
}

static enum hw_step start_batch(struct intake *in, struct hw_str value)
{
    struct batch *batch = hw_calloc(in->pool, 1, sizeof(*batch));

    if (batch == NULL) {
        return HW_NO_MEMORY;
    }
    batch->list.pool = in->pool;
    batch->is_array = hw_json_is(value, '[');
    if (batch->is_array) {
        hw_json_walk_init(&batch->walk, value);
    } else {
        add_element(batch, value);
    }
    in->batch = batch;
    in->stage = list_elements;
    return HW_DONE;
}

static enum hw_step select_values(struct intake *in, size_t *budget)
{
    struct hw_selection *selection = &in->check.selection;
    const struct hw_plan *plan = in->plan;
    enum hw_step step = hw_selection_run(selection, budget);

    if (step != HW_DONE) {
        return step;
    }
    in->values = selection->values;
    forget_empty_id(plan, in->values);
    if (in->rules->jobs && selection->scan.verdict == HW_JSON_INVALID) {
        hw_fail(&in->out.reason, "the body is not JSON: send a job, such as "
                                 "{\"type\":\"remind\"}, or an array of them");
        return refuse_job(in);
    }
    if (in->rules->jobs) {
        return start_batch(in, selection->scan.value);
    }
    if (plan->splits && in->values[plan->selectors.count - 1].data != NULL) {
        return start_batch(in, in->values[plan->selectors.count - 1]);
    }
    in->stage = store_whole;
    return HW_DONE;
}

static enum hw_step verify(struct intake *in, size_t *budget)
{
    struct hw_check *check = &in->check;
    enum hw_step step = hw_check_run(check, budget);

    if (step != HW_DONE) {
        return step;
    }
    in->out.result = check->result;
    if (check->result == HW_HANDSHAKE) {
        in->out.reply = check->reply;
        in->stage = NULL;
        return HW_DONE;
    }
    if (check->result != HW_ACCEPTED) {
        return refuse_sender(in);
    }

    in->out.reason.text[0] = '\0';
    in->plan = &in->rules->plans[check->variant - check->verifier->variants];
    in->message = in->request->message;
    /* The query comes from the URL that was signed, not the one received. */
    if (check->variant->scheme.mechanism->keeps_query
        && in->message.body.len == 0) {
        in->message.content_type = hw_cstr(HW_FORM_TYPE);
        in->message.body = hw_url_query(in->request->url);
    }
    hw_selection_init(&check->selection, in->plan->selectors, &in->message,
                      in->pool);
    check->selection.wants_json = in->rules->jobs;
    in->stage = select_values;
    return HW_DONE;
}

struct hw_intake *hw_intake_start(const struct hw_rules *rules,
                                  const struct hw_request *request,
                                  hw_mint_fn *mint, const struct hw_pool *pool)
{
    struct intake *in = hw_alloc(pool, sizeof(*in));

    if (in == NULL) {
        return NULL;
    }
    memset(in, 0, offsetof(struct intake, check));
    in->stage = verify;
    in->rules = rules;
    in->request = request;
    in->mint = mint;
    in->pool = pool;
    in->ids.pool = pool;
    hw_check_init(&in->check, rules->verifier, request, pool, &in->out.reason);
    return &in->out;
}

enum hw_step hw_intake_run(struct hw_intake *intake)
{
    struct intake *in = (struct intake *) intake;
    enum hw_step step = HW_DONE;
    size_t budget = HW_SLICE;

    while (step == HW_DONE && in->stage != NULL) {
        step = in->stage(in, &budget);
    }
    return step;
}
