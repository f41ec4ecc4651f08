/* Checking a location's settings, and completing them from its scheme. */

#include "common/plan.h"
#include "common/schemes/table.h"

#define ALWAYS_KEPT "content-type traceparent"

struct planner {
    const struct hw_rules *rules;
    const struct hw_variant *variant;
    struct hw_kept *kept;
    size_t kept_count;
    const struct hw_pool *pool;
    struct hw_error *err;
};

bool hw_kept_parse(struct hw_kept *kept, struct hw_str name,
                   struct hw_str selector, const struct hw_pool *pool,
                   struct hw_error *err)
{
    kept->name = hw_header_name(name, pool, err);
    kept->selector =
        (struct hw_selector){ .source = HW_SELECT_HEADER, .name = kept->name };
    return kept->name.data != NULL
           && (selector.data == NULL
               || hw_selector_parse(&kept->selector, selector, pool, err));
}

/* Whether a selector reads this header, itself or as nginx's $http_name. */
static bool reads_header(const struct hw_selector *selector,
                         struct hw_str header)
{
    struct hw_str name = selector->name;

    if (selector->source != HW_SELECT_VARIABLE) {
        return selector->source == HW_SELECT_HEADER
               && hw_str_equal(name, header);
    }
    if (!hw_str_skip(&name, "http_") || name.len != header.len) {
        return false;
    }
    for (size_t i = 0; i < name.len; i++) {
        if ((name.data[i] | 0x20) != (header.data[i] | 0x20)
            && (name.data[i] != '_' || header.data[i] != '-')) {
            return false;
        }
    }
    return true;
}

/* Whether a selector is an nginx variable that holds this query argument. */
static bool reads_argument(const struct hw_selector *selector,
                           const char *argument)
{
    static const char *const queries[] = { "args", "query_string", "request",
                                           "request_uri" };
    struct hw_str name = selector->name;

    if (selector->source != HW_SELECT_VARIABLE) {
        return false;
    }
    for (size_t i = 0; i < HW_COUNT(queries); i++) {
        if (hw_str_is_nocase(name, queries[i])) {
            return true;
        }
    }
    return hw_str_skip(&name, "arg_") && hw_str_is_nocase(name, argument);
}

static bool reads_credential(const struct hw_selector *selector,
                             const struct hw_verifier *verifier)
{
    const struct hw_variant *first = verifier->variants;
    struct hw_str name = selector->name;

    if ((selector->source == HW_SELECT_VARIABLE
         && hw_str_skip(&name, "cookie_"))
        || reads_header(selector, hw_cstr("authorization"))
        || reads_header(selector, hw_cstr("proxy-authorization"))
        || reads_header(selector, hw_cstr("cookie"))) {
        return true;
    }
    if (first->scheme.argument != NULL) {
        return reads_argument(selector, first->scheme.argument);
    }
    return first->scheme.mechanism == &hw_token
           && reads_header(selector, first->fields.items[0].name);
}

/* A later value replaces an earlier one of the same name. */
static void keep(struct planner *p, const struct hw_kept *kept)
{
    size_t i = 0;

    while (i < p->kept_count && !hw_str_equal(p->kept[i].name, kept->name)) {
        i++;
    }
    p->kept[i] = *kept;
    p->kept_count += i == p->kept_count;
}

static bool keep_listed(struct planner *p, struct hw_str list)
{
    struct hw_str selector, name;
    struct hw_kept kept;

    while (list.len > 0 && hw_str_split(&list, ' ', &selector)) {
        hw_str_split(&selector, '=', &name);
        if (!hw_kept_parse(&kept, name, selector, p->pool, p->err)) {
            return false;
        }
        keep(p, &kept);
    }
    return true;
}

static bool gather_kept(struct planner *p)
{
    struct hw_str own = hw_cstr(p->variant->scheme.keep);
    size_t most = 3 + p->rules->kept_count;

    for (size_t i = 0; i < own.len; i++) {
        most += own.data[i] == ' ';
    }
    p->kept_count = 0;
    p->kept = hw_calloc(p->pool, most, sizeof(*p->kept));
    if (p->kept == NULL) {
        return hw_fail(p->err, HW_OUT_OF_MEMORY);
    }
    if (!keep_listed(p, hw_cstr(ALWAYS_KEPT)) || !keep_listed(p, own)) {
        return false;
    }
    for (size_t i = 0; i < p->rules->kept_count; i++) {
        keep(p, &p->rules->kept[i]);
    }
    return true;
}

static bool list_selectors(const struct planner *p, struct hw_plan *plan)
{
    const struct hw_rules *rules = p->rules;
    struct hw_selectors id = rules->id.count > 0 ? rules->id : p->variant->id;
    struct hw_selectors type = rules->type != NULL
                                   ? (struct hw_selectors){ rules->type, 1 }
                                   : p->variant->type;
    struct hw_str split = rules->split.data != NULL
                              ? rules->split
                              : hw_cstr(p->variant->scheme.split);
    struct hw_selector *next = hw_calloc(
        p->pool, id.count + type.count + p->kept_count + 1, sizeof(*next));

    plan->kept_names = hw_calloc(p->pool, p->kept_count, sizeof(struct hw_str));
    if (next == NULL || plan->kept_names == NULL) {
        return false;
    }
    plan->selectors.items = next;
    plan->id_count = id.count;
    plan->type_count = type.count;
    plan->kept_count = p->kept_count;
    plan->splits = split.data != NULL && !rules->jobs;

    for (size_t i = 0; i < id.count; i++) {
        plan->id_in_element |= hw_reads_element(&id.items[i]);
        *next++ = id.items[i];
    }
    for (size_t i = 0; i < type.count; i++) {
        *next++ = type.items[i];
    }
    for (size_t i = 0; i < p->kept_count; i++) {
        *next++ = p->kept[i].selector;
        plan->kept_names[i] = hw_json_quote(p->pool, p->kept[i].name);
        if (plan->kept_names[i].data == NULL) {
            return false;
        }
    }
    if (plan->splits) {
        *next++ =
            (struct hw_selector){ .source = HW_SELECT_ARRAY, .name = split };
    }
    plan->selectors.count = (size_t) (next - plan->selectors.items);
    return true;
}

static bool make_plan(struct planner *p, struct hw_plan *plan)
{
    const struct hw_reply *own = p->variant->scheme.reply;

    if (!gather_kept(p)) {
        return false;
    }
    if (!list_selectors(p, plan)) {
        return hw_fail(p->err, HW_OUT_OF_MEMORY);
    }
    for (size_t i = 0; i < plan->selectors.count; i++) {
        const struct hw_selector *selector = &plan->selectors.items[i];

        if (reads_credential(selector, p->rules->verifier)) {
            return hw_fail(p->err,
                           "\"%.*s\" holds a credential, which must not be "
                           "stored: take it out of hookwell_header, "
                           "hookwell_id and hookwell_type",
                           HW_SHOW(selector->name));
        }
    }
    plan->reply = p->rules->reply;
    if (plan->reply.status == 0) {
        plan->reply = own != NULL && !p->rules->jobs
                          ? *own
                          : (struct hw_reply){ .status = 202 };
    }
    return true;
}

static bool check_settings(const struct hw_rules *rules, struct hw_error *err)
{
    bool id_has_variable = false;

    for (size_t i = 0; i < rules->id.count; i++) {
        id_has_variable |= rules->id.items[i].source == HW_SELECT_VARIABLE;
    }
    if (!hw_json_pointer_valid(rules->split)) {
        return hw_fail(err,
                       "hookwell_split needs a JSON pointer, such as /events, "
                       "or \"\" for the root, not \"%.*s\"",
                       HW_SHOW(rules->split));
    }
    if (rules->jobs && rules->split.data != NULL) {
        return hw_fail(err, "hookwell_split cannot go with hookwell_jobs, "
                            "which takes arrays of jobs by itself");
    }
    if (rules->jobs && rules->variable_secret) {
        return hw_fail(err, "with hookwell_jobs and a variable secret, tenants "
                            "could cancel each other's jobs: give each a "
                            "location and a queue");
    }
    if (rules->variable_secret && !id_has_variable) {
        return hw_fail(err, "with a variable secret, one tenant could use up "
                            "another's ids: put the tenant's $variable in "
                            "hookwell_id, as in \"hookwell_id $tenant "
                            "json:/id\"");
    }
    return true;
}

bool hw_rules_prepare(struct hw_rules *rules, const struct hw_pool *pool,
                      struct hw_error *err)
{
    const struct hw_verifier *verifier = rules->verifier;
    struct planner p = { .rules = rules, .pool = pool, .err = err };

    if (!check_settings(rules, err)) {
        return false;
    }
    rules->plans =
        hw_calloc(pool, verifier->variant_count, sizeof(*rules->plans));
    if (rules->plans == NULL) {
        return hw_fail(err, HW_OUT_OF_MEMORY);
    }
    for (size_t i = 0; i < verifier->variant_count; i++) {
        p.variant = &verifier->variants[i];
        if (!make_plan(&p, &rules->plans[i])) {
            return false;
        }
    }
    return true;
}
