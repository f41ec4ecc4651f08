/* The stages that every request passes, and those of an array of events. */

#include "common/intake_state.h"

/* Each entry of an array repeats the kept headers, up to this in all. */
enum { REPEATED_BYTES_MAX = 8 * 1024 * 1024 };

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

enum hw_step hw_intake_refuse_job(struct intake *in)
{
    in->out.result = HW_BAD_JOB;
    return refuse(in, 400, hw_cstr(in->out.reason.text));
}

enum hw_step hw_intake_accept(struct intake *in, const char *closing)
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

bool hw_intake_repeats_too_much(const struct intake *in)
{
    return in->headers.len * in->batch->count > REPEATED_BYTES_MAX;
}

bool hw_intake_make_room(struct intake *in, size_t count)
{
    in->out.entries = hw_calloc(in->pool, count, sizeof(struct hw_entry));
    return in->out.entries != NULL;
}

struct hw_entry *hw_intake_add_entry(struct intake *in, struct hw_str id,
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
    struct hw_entry *entry = hw_intake_add_entry(in, id, body);

    values += in->plan->id_count;
    for (size_t i = 0; entry != NULL && i < in->plan->type_count; i++) {
        if (values[i].len > 0) {
            entry->fields[HW_FIELD_TYPE] = hw_id_safe(in->pool, values[i]);
            return entry->fields[HW_FIELD_TYPE].data != NULL;
        }
    }
    return entry != NULL;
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

static enum hw_step enter_whole(struct intake *in, size_t *budget)
{
    /* As for Twilio's GET: see verify(). */
    bool from_query = in->message.body.data != in->request->message.body.data;
    /* Its id must differ from those that elements get by their index. */
    bool escaped = in->plan->splits && !in->plan->id_in_element;
    struct hw_str id = hw_str(NULL, 0);

    (void) budget;
    hw_text_puts(&in->ids, "{\"id\":");
    if (!hw_intake_make_room(in, 1)
        || !make_headers(in, hw_cstr(from_query ? HW_FORM_TYPE : NULL))
        || !(is_envelope(in)
             || (escaped ? hw_id_make_escaped : hw_id_make)(
                 in->pool, id_selectors(in->plan), in->values, &id))
        || !add_event(in, id, in->values, in->message.body)) {
        return HW_NO_MEMORY;
    }
    return hw_intake_accept(in, "}");
}

/* Arrays. */

static bool enter_element(struct intake *in, struct hw_str *values)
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

static enum hw_step enter_elements(struct intake *in, size_t *budget)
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
        if (!enter_element(in, selection->values)) {
            return HW_NO_MEMORY;
        }
        hw_spend(budget, ENTRY_COST);
    }
    return hw_intake_accept(in, "]}");
}

/* The first stages, from the last to the first. */

static enum hw_step start_elements(struct intake *in)
{
    if (in->batch->count == 0 || in->batch->count > HW_SPLIT_MAX
        || hw_intake_repeats_too_much(in)) {
        in->stage = enter_whole;
        return HW_DONE;
    }
    in->stage = enter_elements;
    hw_text_puts(&in->ids, "{\"ids\":[");
    return hw_intake_make_room(in, in->batch->count) ? HW_DONE : HW_NO_MEMORY;
}

static void list_element(struct batch *batch, struct hw_str element)
{
    hw_text_add(&batch->list, hw_str((const char *) &element, sizeof(element)));
    batch->count++;
}

/* A long value that the elements share is hashed once, not for each. */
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
        list_element(batch, batch->walk.value);
    }
    if (batch->list.failed || !make_headers(in, hw_cstr(HW_JSON_TYPE))
        || !shorten_shared_values(in)) {
        return HW_NO_MEMORY;
    }
    return in->rules->jobs ? hw_intake_start_jobs(in) : start_elements(in);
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
        list_element(batch, value);
    }
    in->batch = batch;
    in->stage = list_elements;
    return HW_DONE;
}

static enum hw_step refuse_syntax(struct intake *in)
{
    const struct hw_selection *selection = &in->check.selection;

    /* What was read as a form does not even start like JSON. */
    hw_fail(&in->out.reason,
            "the body is not JSON, or is nested too deeply, after byte %zu: "
            "send a job, such as {\"type\":\"remind\"}, or an array of them",
            selection->is_form ? 0
                               : in->message.body.len - selection->scan.unread);
    return hw_intake_refuse_job(in);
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
        return refuse_syntax(in);
    }
    if (in->rules->jobs) {
        return start_batch(in, selection->scan.value);
    }
    if (plan->splits && in->values[plan->selectors.count - 1].data != NULL) {
        return start_batch(in, in->values[plan->selectors.count - 1]);
    }
    in->stage = enter_whole;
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
