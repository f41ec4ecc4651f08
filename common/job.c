#include "common/job.h"

#include <stdio.h>

#include "common/id.h"
#include "common/time.h"

/* A step may have the first three. */
enum member { TYPE, PAYLOAD, DELAY, AT, ID, THEN, CATCH, CANCEL };
enum { STEP_MEMBER_COUNT = 3 };

static const char *const names[HW_JOB_MEMBER_COUNT] = {
    "type", "payload", "delay", "at", "id", "then", "catch", "cancel",
};

/* A job, or one of its steps. */
struct object {
    struct hw_job_reader *reader;
    struct hw_str *members;
    size_t member_count;
    const char *path; /* "", or such as "then[2]." */
};

static bool refuse(const struct object *o, enum member member,
                   const char *problem)
{
    return hw_fail(&o->reader->error, "\"%s%s\" %s", o->path, names[member],
                   problem);
}

static bool take_member(const struct object *o, const struct hw_json_walk *walk)
{
    struct hw_str name = hw_str(walk->name.data + 1, walk->name.len - 2);

    for (size_t i = 0; i < o->member_count; i++) {
        if (hw_json_string_is(walk->name, hw_cstr(names[i]))) {
            bool unset = i != PAYLOAD && hw_json_is(walk->value, 'n');

            o->members[i] = unset ? hw_str(NULL, 0) : walk->value;
            return true;
        }
    }
    return hw_fail(&o->reader->error, "\"%s%.*s\" is unknown: %s", o->path,
                   HW_SHOW(name),
                   o->member_count == STEP_MEMBER_COUNT
                       ? "a step has type, payload and delay"
                       : "a job has id, type, payload, delay, at, then and "
                         "catch, or else cancel");
}

static bool read_text(const struct object *o, enum member member, size_t most,
                      struct hw_str *text)
{
    struct hw_str value = o->members[member];

    *text = hw_str(NULL, 0);
    /* An escape takes at most six bytes for one. */
    if (hw_json_is(value, '"') && value.len <= most * 6 + 2
        && !hw_json_decode(o->reader->pool, value, text)) {
        o->reader->out_of_memory = true;
    }
    return (text->len > 0 && text->len <= most && hw_is_text(*text))
           || hw_fail(&o->reader->error,
                      "\"%s%s\" must be a string of 1 to %zu bytes, without "
                      "control characters",
                      o->path, names[member], most);
}

static bool read_type(const struct object *o, struct hw_str *type)
{
    return o->members[TYPE].data == NULL ? refuse(o, TYPE, "is missing")
                                         : read_text(o, TYPE, HW_ID_MAX, type);
}

static bool read_delay(const struct object *o, int64_t *ms)
{
    struct hw_str text;

    return (read_text(o, DELAY, HW_ID_MAX, &text)
            && hw_duration_parse(text, ms))
           || refuse(o, DELAY,
                     "must be a duration in quotes, such as \"30s\", \"10m\" "
                     "or \"90d\", of at most 10,000 years");
}

static struct hw_str payload_of(const struct object *o)
{
    return o->members[PAYLOAD].data != NULL ? o->members[PAYLOAD]
                                            : hw_cstr("{}");
}

/* Starts a member of the `job` field. */
static void add_name(struct hw_text *text, const char *name)
{
    hw_text_printf(text, "%s\"%s\":", text->len > 0 ? "," : "", name);
}

static bool add_due_time(const struct object *o, struct hw_text *text)
{
    struct hw_str at;
    int64_t due = 0;

    if (o->members[AT].data != NULL && o->members[DELAY].data != NULL) {
        return refuse(o, AT, "cannot go with \"delay\": give one of them");
    }
    if (o->members[AT].data != NULL) {
        if (!read_text(o, AT, HW_ID_MAX, &at) || !hw_time_parse(at, &due)) {
            return refuse(o, AT,
                          "must be an RFC 3339 time with its zone, such as "
                          "\"2027-09-30T08:00:00Z\"");
        }
        /* Rounded up, so that it is never early. */
        due = due < 0 ? 0 : (due + 999) / 1000;
    } else if (o->members[DELAY].data != NULL) {
        if (!read_delay(o, &due)) {
            return false;
        }
        due += o->reader->now_ms;
    } else {
        return true;
    }
    add_name(text, "at");
    hw_text_printf(text, "%lld", (long long) due);
    return true;
}

static bool add_step(struct hw_job_reader *reader, struct hw_str value,
                     const char *path, struct hw_text *text)
{
    struct hw_str members[STEP_MEMBER_COUNT] = { 0 };
    struct object o = { reader, members, STEP_MEMBER_COUNT, path };
    struct hw_str type = { 0 };
    struct hw_json_walk walk;
    int64_t delay_ms = 0;

    if (!hw_json_is(value, '{')) {
        return hw_fail(&reader->error,
                       "\"%.*s\" must be a step: an object with a \"type\"",
                       (int) strlen(path) - 1, path);
    }
    hw_json_walk_init(&walk, value);
    while (hw_json_next(&walk)) {
        if (!take_member(&o, &walk)) {
            return false;
        }
    }
    if (!read_type(&o, &type)
        || (members[DELAY].data != NULL && !read_delay(&o, &delay_ms))) {
        return false;
    }
    /* Its bytes could not pass through jsonb unchanged. */
    if (!hw_utf8_valid(members[PAYLOAD])) {
        return refuse(&o, PAYLOAD, "is not UTF-8");
    }

    hw_text_puts(text, "{\"type\":");
    hw_json_add_string(text, type);
    hw_text_puts(text, ",\"body\":");
    hw_json_add_string(text, payload_of(&o));
    if (members[DELAY].data != NULL) {
        hw_text_printf(text, ",\"delay\":%lld", (long long) delay_ms);
    }
    hw_text_puts(text, "}");
    return true;
}

static bool add_chain(const struct object *o, struct hw_text *text)
{
    struct hw_json_walk walk;
    int count = 0;

    if (o->members[THEN].data != NULL && !hw_json_is(o->members[THEN], '[')) {
        return refuse(o, THEN, "must be an array of steps");
    }
    hw_json_walk_init(&walk, o->members[THEN]);
    for (; hw_json_next(&walk); count++) {
        char path[32];

        if (count == HW_JOB_CHAIN_MAX) {
            return hw_fail(&o->reader->error, "\"then\" has more than %d steps",
                           HW_JOB_CHAIN_MAX);
        }
        if (count == 0) {
            add_name(text, "then");
        }
        hw_text_puts(text, count == 0 ? "[" : ",");
        snprintf(path, sizeof(path), "then[%d].", count);
        if (!add_step(o->reader, walk.value, path, text)) {
            return false;
        }
    }
    hw_text_puts(text, count > 0 ? "]" : "");
    return true;
}

static bool read_job(const struct object *o, struct hw_text *text)
{
    struct hw_job *job = &o->reader->job;
    const struct hw_str *members = o->members;

    if (members[THEN].len + members[CATCH].len > HW_JOB_CHAIN_BYTES_MAX) {
        return hw_fail(&o->reader->error,
                       "\"then\" and \"catch\" take more than %d bytes",
                       HW_JOB_CHAIN_BYTES_MAX);
    }
    job->body = payload_of(o);
    if ((members[ID].data != NULL && !read_text(o, ID, HW_JOB_ID_MAX, &job->id))
        || !read_type(o, &job->type) || !add_due_time(o, text)
        || !add_chain(o, text)) {
        return false;
    }
    if (members[CATCH].data == NULL) {
        return true;
    }
    add_name(text, "catch");
    return add_step(o->reader, members[CATCH], "catch.", text);
}

static bool read_cancel(const struct object *o, struct hw_text *text)
{
    struct hw_job *job = &o->reader->job;
    struct hw_str id;

    for (enum member member = TYPE; member < CANCEL; member++) {
        if (o->members[member].data != NULL) {
            return refuse(o, member, "cannot go with \"cancel\"");
        }
    }
    /* It may name a step, whose id is longer than a job's. */
    if (!read_text(o, CANCEL, HW_ID_MAX, &id)) {
        return false;
    }
    job->is_cancel = true;
    job->type = hw_cstr("cancel");
    job->body = o->reader->document;
    add_name(text, "cancel");
    hw_json_add_string(text, id);
    return true;
}

void hw_job_reader_init(struct hw_job_reader *reader, struct hw_str document,
                        int64_t now_ms, const struct hw_pool *pool)
{
    *reader = (struct hw_job_reader){
        .document = document,
        .now_ms = now_ms,
        .pool = pool,
    };
    hw_json_walk_init(&reader->walk, document);
}

enum hw_step hw_job_reader_run(struct hw_job_reader *reader, size_t *budget)
{
    struct object o = { reader, reader->members, HW_JOB_MEMBER_COUNT, "" };
    struct hw_text text = { .pool = reader->pool };
    bool valid = hw_json_is(reader->document, '{')
                 || hw_fail(&reader->error, "a job must be a JSON object");

    while (valid) {
        if (hw_json_walk_run(&reader->walk, budget) == HW_AGAIN) {
            return HW_AGAIN;
        }
        if (reader->walk.value.data == NULL) {
            valid = o.members[CANCEL].data != NULL ? read_cancel(&o, &text)
                                                   : read_job(&o, &text);
            break;
        }
        valid = take_member(&o, &reader->walk);
    }
    hw_spend(budget, text.len * 4);
    reader->refused = !valid;
    reader->job.members = hw_text_str(&text);
    return text.failed || reader->out_of_memory ? HW_NO_MEMORY : HW_DONE;
}

struct hw_str hw_job_field(const struct hw_pool *pool, const struct hw_job *job,
                           struct hw_str batch)
{
    struct hw_text text = { .pool = pool };

    hw_text_puts(&text, "{");
    if (batch.data != NULL) {
        hw_text_puts(&text, "\"batch\":");
        hw_json_add_string(&text, batch);
        hw_text_puts(&text, job->members.len > 0 ? "," : "");
    }
    hw_text_add(&text, job->members);
    hw_text_puts(&text, "}");
    return hw_text_str(&text);
}
