#include "drainer/config/config.h"

#include <stdlib.h>

#include "drainer/config/rules.h"
#include "drainer/config/sections.h"
#include "drainer/config/values.h"

struct loader {
    struct config *config;
    struct sections sections;
    int line; /* where to look, after a failure */
};

/* The structs that one section fills. */
struct target {
    enum scope scope;
    void *own;
    struct policy *policy;
};

static const char *unquoted(struct arena *arena, const char *text)
{
    size_t len = strlen(text);

    if (len >= 2 && (text[0] == '"' || text[0] == '\'')
        && strchr(text + 1, text[0]) == text + len - 1) {
        return arena_string(arena, hw_str(text + 1, len - 2));
    }
    return text;
}

static int set(struct config *config, const struct target *target,
               const struct setting *setting, const char *text,
               struct error *err)
{
    char *base = setting->inherited ? (char *) target->policy : target->own;
    struct value value = { setting, text, config };

    if (setting->parse != value_json) {
        value.text = unquoted(&config->arena, text);
    }
    if (value.text[0] == '\0') {
        error_set(err, "it has no value");
        return error_hint(err, "give it one, or remove the line");
    }
    return setting->parse(&value, base + setting->offset, err);
}

static int assign(struct loader *loader, const struct section *section,
                  const struct assignment *line, const struct target *target,
                  struct error *err)
{
    const struct setting *setting =
        setting_find(line->name, target->scope, err);
    const struct assignment *first = section_find(section, line->name);

    loader->line = line->line;
    if (setting == NULL) {
        return -1;
    }
    if (first != line && !setting->repeats) {
        error_set(err, "\"%s\" is already set on line %d", line->name,
                  first->line);
        return error_hint(err, "keep one of the two");
    }
    if (set(loader->config, target, setting, line->value, err) != 0) {
        return error_prefix(err, "bad %s", line->name);
    }
    return 0;
}

/* Sets the section's lines, and defaults for what it does not inherit. */
static int fill(struct loader *loader, const struct section *section,
                const struct target *target, struct error *err)
{
    for (size_t i = 0; i < section->count; i++) {
        if (assign(loader, section, &section->assignments[i], target, err)
            != 0) {
            return -1;
        }
    }
    loader->line = section->line;
    for (const struct setting *setting = settings; setting->name; setting++) {
        if ((setting->scopes & target->scope) == 0
            || (setting->inherited && target->scope != IN_TOP)
            || section_find(section, setting->name) != NULL) {
            continue;
        }
        if (setting->required) {
            error_set(err, "[%s %s] lacks \"%s\"", section->kind, section->name,
                      setting->name);
            return error_hint(err, "add a line \"%s = ...\" under the heading",
                              setting->name);
        }
        if (setting->initial != NULL
            && set(loader->config, target, setting, setting->initial, err)
                   != 0) {
            return -1;
        }
    }
    return 0;
}

static struct queue *find_queue(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->queue_count; i++) {
        if (strcmp(config->queues[i].name, name) == 0) {
            return &config->queues[i];
        }
    }
    return NULL;
}

static struct queue *ensure_queue(struct config *config, const char *name)
{
    struct queue *queue = find_queue(config, name);

    if (queue == NULL) {
        config->queues = arena_grow(&config->arena, config->queues,
                                    config->queue_count, sizeof(*queue));
        queue = &config->queues[config->queue_count++];
        queue->name = name;
        queue->policy = config->default_queue.policy;
    }
    return queue;
}

static int check_queue(struct loader *loader, const struct section *section,
                       const struct queue *queue, struct error *err)
{
    const char *culprit;

    if (queue->apply != NULL && !queue->policy.payload) {
        culprit = "apply";
        error_set(err, "\"apply\" does not go with \"payload = no\"");
        error_hint(err, "set \"payload = yes\" for this queue");
    } else if (queue->version != NULL && queue->key == NULL) {
        culprit = "version";
        error_set(err, "\"version\" needs \"key\"");
        error_hint(err, "say what it is a version of: key = json:/POINTER");
    } else if (queue->rank.count > 0 && queue->version == NULL) {
        culprit = "rank";
        error_set(err, "\"rank\" needs \"version\"");
        error_hint(err,
                   "it orders equal versions: add version = json:/POINTER");
    } else {
        return 0;
    }
    loader->line = section_find(section, culprit)->line;
    return -1;
}

static int load_queue(struct loader *loader, const struct section *section,
                      struct error *err)
{
    struct queue *queue;

    if (check_name(section->name, err) != 0) {
        return -1;
    }
    queue = ensure_queue(loader->config, section->name);
    if (fill(loader, section,
             &(struct target){ IN_QUEUE, queue, &queue->policy }, err)
        != 0) {
        return -1;
    }
    return check_queue(loader, section, queue, err);
}

static int load_endpoint(struct loader *loader, const struct section *section,
                         struct error *err)
{
    struct arena *arena = &loader->config->arena;
    char *queue_name = arena_string(arena, hw_cstr(section->name));
    char *name = strchr(queue_name, '/');
    struct endpoint *endpoint;
    struct queue *queue;

    if (name == NULL) {
        error_set(err, "an endpoint belongs to a queue");
        return error_hint(err, "write [endpoint QUEUE/%s]", section->name);
    }
    *name++ = '\0';
    if (check_name(queue_name, err) != 0 || check_name(name, err) != 0) {
        return -1;
    }
    if (strcmp(name, "apply") == 0 || strcmp(name, "-") == 0) {
        error_set(err, "%s is the name of %s", section->name,
                  name[0] == '-' ? "the jobs that nothing takes"
                                 : "the queue's function");
        return error_hint(err, "give the endpoint another name");
    }
    queue = ensure_queue(loader->config, queue_name);
    queue->endpoints = arena_grow(arena, queue->endpoints,
                                  queue->endpoint_count, sizeof(*endpoint));
    endpoint = &queue->endpoints[queue->endpoint_count++];
    endpoint->name = name;
    endpoint->policy = queue->policy;
    return fill(loader, section,
                &(struct target){ IN_ENDPOINT, endpoint, &endpoint->policy },
                err);
}

static int load_schedule(struct loader *loader, const struct section *section,
                         struct error *err)
{
    struct config *config = loader->config;
    struct schedule *schedule;

    if (check_name(section->name, err) != 0) {
        return -1;
    }
    config->schedules = arena_grow(&config->arena, config->schedules,
                                   config->schedule_count, sizeof(*schedule));
    schedule = &config->schedules[config->schedule_count++];
    schedule->name = schedule->type = section->name;
    return fill(loader, section,
                &(struct target){ IN_SCHEDULE, schedule, NULL }, err);
}

/* In the order of loading, so that inheritance ignores the file's order. */
static const struct kind {
    const char *name;
    int (*load)(struct loader *, const struct section *, struct error *);
} kinds[] = {
    { "queue", load_queue },
    { "endpoint", load_endpoint },
    { "schedule", load_schedule },
};

static int check_heading(struct loader *loader, const struct section *section,
                         struct error *err)
{
    bool known = false;

    loader->line = section->line;
    for (size_t i = 0; i < HW_COUNT(kinds); i++) {
        known = known || strcmp(section->kind, kinds[i].name) == 0;
    }
    if (!known || section->name[0] == '\0') {
        error_set(err, known ? "[%s] needs a name" : "unknown heading [%s]",
                  section->kind);
        return error_hint(err, "write [queue NAME], [endpoint QUEUE/NAME] or "
                               "[schedule NAME]; general settings need none");
    }
    for (const struct section *earlier = loader->sections.items + 1;
         earlier < section; earlier++) {
        if (strcmp(earlier->name, section->name) == 0
            && strcmp(earlier->kind, section->kind) == 0) {
            error_set(err, "[%s %s] is already on line %d", section->kind,
                      section->name, earlier->line);
            return error_hint(err, "merge the two sections");
        }
    }
    return 0;
}

static int load_sections(struct loader *loader, const struct target *top,
                         struct error *err)
{
    const struct section *first = loader->sections.items;
    const struct section *end = first + loader->sections.count;

    if (fill(loader, first, top, err) != 0) {
        return -1;
    }
    for (const struct section *section = first + 1; section < end; section++) {
        if (check_heading(loader, section, err) != 0) {
            return -1;
        }
    }
    for (const struct kind *kind = kinds; kind < kinds + HW_COUNT(kinds);
         kind++) {
        for (const struct section *section = first + 1; section < end;
             section++) {
            loader->line = section->line;
            if (strcmp(section->kind, kind->name) == 0
                && kind->load(loader, section, err) != 0) {
                return -1;
            }
        }
    }
    return 0;
}

static int load_overrides(struct config *config, const struct target *top,
                          const struct config_sources *sources,
                          struct error *err)
{
    const struct {
        const char *name;
        const char *given;
        const char *variable;
    } overrides[] = {
        { "redis", sources->redis, "REDIS_URL" },
        { "database", sources->database, "DATABASE_URL" },
        { "listen", sources->listen, NULL },
    };

    for (size_t i = 0; i < HW_COUNT(overrides); i++) {
        const char *name = overrides[i].name;
        const char *given = overrides[i].given;
        const char *variable = given == NULL ? overrides[i].variable : NULL;
        struct hw_str text =
            hw_str_trim(hw_cstr(variable == NULL ? given : getenv(variable)));

        if (given == NULL && text.len == 0) {
            continue;
        }
        if (set(config, top, setting_find(name, IN_TOP, err),
                arena_string(&config->arena, text), err)
            != 0) {
            return variable == NULL ? error_prefix(err, "bad --%s", name)
                                    : error_prefix(err, "bad %s", variable);
        }
    }
    return 0;
}

static int load(struct config *config, const struct config_sources *sources,
                struct error *err)
{
    const struct target top = { IN_TOP, config, &config->default_queue.policy };
    struct loader loader = { .config = config };

    if (sources->path != NULL) {
        config->path = arena_string(&config->arena, hw_cstr(sources->path));
    }
    if (sections_read(config->path, &config->arena, &loader.sections, err)
        != 0) {
        return -1;
    }
    if (load_sections(&loader, &top, err) != 0) {
        return error_prefix(err, "%s:%d", config->path, loader.line);
    }
    return load_overrides(config, &top, sources, err);
}

struct config *config_load(const struct config_sources *sources,
                           struct error *err)
{
    struct config *config = xcalloc(1, sizeof(*config));

    if (load(config, sources, err) != 0) {
        config_free(config);
        return NULL;
    }
    config->rules = rules_of_file(config);
    return config;
}

void config_free(struct config *config)
{
    if (config != NULL) {
        json_decref(config->rules);
        arena_free(&config->arena);
        free(config);
    }
}

const struct queue *config_queue(const struct config *config, const char *name)
{
    const struct queue *queue = find_queue(config, name);

    return queue == NULL ? &config->default_queue : queue;
}
