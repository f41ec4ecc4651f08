#include "drainer/config/values.h"

#include <curl/curl.h>
#include <libpq-fe.h>
#include <stdlib.h>

#include "common/id.h"
#include "common/redis_url.h"
#include "common/time.h"
#include "drainer/jobs/cron.h"

typedef bool number_parser(struct hw_str text, int64_t *number);

static bool bounded(const struct setting *setting, number_parser *parse,
                    struct hw_str text, int64_t *number)
{
    int64_t min;
    int64_t max;

    return parse(hw_cstr(setting->min), &min)
           && parse(hw_cstr(setting->max), &max)
           && parse(hw_str_trim(text), number) && *number >= min
           && *number <= max;
}

static int out_of_bounds(const struct value *value, const char *kind,
                         struct error *err)
{
    error_set(err, "\"%.64s\" is not allowed", value->text);
    return error_hint(err, "write %s from %s to %s", kind, value->setting->min,
                      value->setting->max);
}

int value_integer(const struct value *value, void *field, struct error *err)
{
    if (!bounded(value->setting, hw_integer_parse, hw_cstr(value->text),
                 field)) {
        return out_of_bounds(value, "a whole number", err);
    }
    return 0;
}

int value_duration(const struct value *value, void *field, struct error *err)
{
    if (!bounded(value->setting, hw_duration_parse, hw_cstr(value->text),
                 field)) {
        return out_of_bounds(value, "a time with its unit (ms, s, m, h, d)",
                             err);
    }
    return 0;
}

int value_age(const struct value *value, void *field, struct error *err)
{
    if (strcasecmp(value->text, "forever") == 0) {
        *(int64_t *) field = 0;
    } else if (value_duration(value, field, err) != 0) {
        return out_of_bounds(value, "forever, or a time with its unit", err);
    }
    return 0;
}

int value_backoff(const struct value *value, void *field, struct error *err)
{
    struct backoff *backoff = field;
    const char *dots = strstr(value->text, "..");
    struct hw_str min = hw_cstr(value->text);
    struct hw_str max = min;

    if (dots != NULL) {
        min.len = (size_t) (dots - value->text);
        max = hw_cstr(dots + 2);
    }
    if (!bounded(value->setting, hw_duration_parse, min, &backoff->min_ms)
        || !bounded(value->setting, hw_duration_parse, max, &backoff->max_ms)
        || backoff->min_ms > backoff->max_ms) {
        return out_of_bounds(value, "SHORTEST..LONGEST or one time, each", err);
    }
    return 0;
}

int value_rate(const struct value *value, void *field, struct error *err)
{
    double *rate = field;
    char *end;

    *rate = strtod(value->text, &end);
    if (strcasecmp(value->text, "none") == 0
        || ((*end == '\0' || strcmp(end, "/s") == 0)
            && *rate >= strtod(value->setting->min, NULL)
            && *rate <= strtod(value->setting->max, NULL))) {
        return 0;
    }
    return out_of_bounds(value, "none, or events a second", err);
}

static int not_one_of(const struct value *value, const char *words,
                      struct error *err)
{
    error_set(err, "\"%.64s\" is not allowed", value->text);
    return error_hint(err, "write one of %s", words);
}

int value_yes_no(const struct value *value, void *field, struct error *err)
{
    int index =
        hw_word_index("no|yes|off|on|false|true", '|', hw_cstr(value->text));

    *(bool *) field = index % 2 == 1;
    return index < 0 ? not_one_of(value, "yes|no", err) : 0;
}

int value_word(const struct value *value, void *field, struct error *err)
{
    int index = hw_word_index(value->setting->words, '|', hw_cstr(value->text));

    *(int *) field = index;
    return index < 0 ? not_one_of(value, value->setting->words, err) : 0;
}

static int keep(const struct value *value, void *field)
{
    *(const char **) field = value->text;
    return 0;
}

int value_text(const struct value *value, void *field, struct error *err)
{
    if (!hw_is_text(hw_cstr(value->text)) || strlen(value->text) > HW_ID_MAX) {
        return error_set(err,
                         "it must be %d bytes at most, without tabs or "
                         "control characters",
                         HW_ID_MAX);
    }
    return keep(value, field);
}

int value_redis_url(const struct value *value, void *field, struct error *err)
{
    struct hw_pool pool = arena_pool(&value->config->arena);
    struct hw_redis_url url;
    const char *problem = hw_redis_url_parse(hw_cstr(value->text), &pool, &url);

    return problem != NULL ? error_set(err, "%s", problem) : keep(value, field);
}

/* libpq's own message would quote the password. */
int value_database_url(const struct value *value, void *field,
                       struct error *err)
{
    PQconninfoOption *options = PQconninfoParse(value->text, NULL);

    if (options == NULL) {
        error_set(err, "it is malformed, or has an option that libpq lacks");
        return error_hint(err, "write postgresql://USER:PASSWORD@HOST/NAME, "
                               "with a %% in the password as %%25, or "
                               "\"host=HOST dbname=NAME\"");
    }
    PQconninfoFree(options);
    return keep(value, field);
}

int value_http_url(const struct value *value, void *field, struct error *err)
{
    CURLU *url = curl_url();
    bool valid = (strncasecmp(value->text, "http://", 7) == 0
                  || strncasecmp(value->text, "https://", 8) == 0)
                 && curl_url_set(url, CURLUPART_URL, value->text, 0) == 0;

    curl_url_cleanup(url);
    if (!valid) {
        error_set(err, "it is not an http:// or https:// URL");
        return error_hint(err, "write https://HOST/PATH, with a space as %%20");
    }
    return keep(value, field);
}

int value_address(const struct value *value, void *field, struct error *err)
{
    const char *colon = strrchr(value->text, ':');
    int64_t port;

    if (!hw_integer_parse(hw_cstr(colon == NULL ? value->text : colon + 1),
                          &port)
        || port < 1 || port > UINT16_MAX || strchr(value->text, '/') != NULL) {
        error_set(err, "\"%.64s\" is not an address", value->text);
        return error_hint(err, "write HOST:PORT, such as 127.0.0.1:9464");
    }
    return keep(value, field);
}

int check_name(const char *name, struct error *err)
{
    if (!hw_queue_name_valid(hw_cstr(name))) {
        error_set(err, "\"%.80s\" is not a valid name", name);
        return error_hint(err, "use 1 to 64 letters, digits, _, . and -");
    }
    return 0;
}

int value_queue(const struct value *value, void *field, struct error *err)
{
    return check_name(value->text, err) != 0 ? -1 : keep(value, field);
}

int value_cron(const struct value *value, void *field, struct error *err)
{
    struct cron cron;

    return cron_parse(value->text, &cron, err) != 0 ? -1 : keep(value, field);
}

int value_zone(const struct value *value, void *field, struct error *err)
{
    if (strcasecmp(value->text, "UTC") == 0) {
        *(const char **) field = "UTC";
        return 0;
    }
    return cron_check_zone(value->text, err) != 0 ? -1 : keep(value, field);
}

int value_json(const struct value *value, void *field, struct error *err)
{
    if (hw_json_scan(hw_cstr(value->text), NULL, 0) == HW_JSON_INVALID) {
        error_set(err, "it is not JSON");
        return error_hint(err, "write it on one line, such as {\"days\": 30}");
    }
    return keep(value, field);
}

/* Returns how many there are, or -1. */
static int count_selectors(const struct value *value, struct error *err)
{
    struct hw_pool pool = arena_pool(&value->config->arena);
    struct hw_selectors list;
    struct hw_error problem;

    if (!hw_selectors_parse(&list, hw_cstr(value->text), &pool, &problem)) {
        return error_set(err, "%s", problem.text);
    }
    for (size_t i = 0; i < list.count; i++) {
        struct hw_str name = list.items[i].name;

        if (list.items[i].source == HW_SELECT_VARIABLE) {
            error_set(err, "a $variable exists only in nginx");
            return error_hint(err, "keep it with \"hookwell_header NAME "
                                   "$variable\", and write header:NAME here");
        }
        /* It would parse, and then never be found. */
        if (name.len > 0 && name.data[name.len - 1] == ',') {
            error_set(err, "a selector ends with a comma");
            return error_hint(err, "separate selectors with spaces alone");
        }
    }
    return (int) list.count;
}

int value_selectors(const struct value *value, void *field, struct error *err)
{
    *(const char **) field = value->text;
    return count_selectors(value, err) < 0 ? -1 : 0;
}

int value_selector(const struct value *value, void *field, struct error *err)
{
    if (count_selectors(value, err) > 1) {
        return error_set(err, "it takes one selector");
    }
    return value_selectors(value, field, err);
}

int value_patterns(const struct value *value, void *field, struct error *err)
{
    struct hw_str rest = hw_cstr(value->text);
    struct hw_str pattern;

    while (hw_str_split(&rest, ',', &pattern)) {
        pattern = hw_str_trim(pattern);
        if (strcspn(pattern.data, " \"'[]") < pattern.len) {
            error_set(err, "%.*s has a space, a quote or a bracket",
                      HW_SHOW(pattern));
            return error_hint(err, "write a.*, b.c, with only commas between; "
                                   "? stands for any character of a type");
        }
        if (pattern.len > 0) {
            strings_add(field, &value->config->arena, pattern);
        }
    }
    if (((struct strings *) field)->count == 0) {
        return error_set(err, "it names no type");
    }
    return 0;
}

/* A relative path starts in the folder of the settings file. */
static int read_lines(const struct value *value, struct strings *lines,
                      struct error *err)
{
    struct config *config = value->config;
    const char *slash = strrchr(config->path, '/');
    int len = slash == NULL || value->text[0] == '/'
                  ? 0
                  : (int) (slash + 1 - config->path);

    return file_secrets(
        arena_printf(&config->arena, "%.*s%s", len, config->path, value->text),
        &config->arena, lines, err);
}

static int add_secret(struct hw_verifier *signer, struct hw_str secret,
                      const struct hw_pool *pool, struct error *err)
{
    struct hw_error problem;

    /* The scheme itself takes a public key, and its error would offer one. */
    if (hw_str_skip(&secret, "whpk_")) {
        return error_set(err, "a public key (whpk_) cannot sign");
    }
    if (!hw_verifier_add_secret(signer, secret, pool, &problem)) {
        return error_set(err, "a secret must be base64, with or without whsec_ "
                              "before it");
    }
    return 0;
}

int value_secret_file(const struct value *value, void *field, struct error *err)
{
    const struct hw_str scheme = HW_LITERAL("standard-webhooks");
    struct hw_pool pool = arena_pool(&value->config->arena);
    struct hw_verifier *signer = field;
    struct strings secrets = { 0 };
    struct hw_error problem;

    if (read_lines(value, &secrets, err) != 0) {
        return -1;
    }
    if (!hw_verifier_init(signer, &scheme, 1, &pool, &problem)) {
        return error_set(err, "%s", problem.text);
    }
    for (size_t i = 0; i < secrets.count; i++) {
        if (add_secret(signer, hw_cstr(secrets.items[i]), &pool, err) != 0) {
            return error_hint(err,
                              "make one: echo whsec_$(openssl rand -base64 "
                              "32) > FILE");
        }
    }
    return 0;
}

static int add_header(struct config *config, const char *text,
                      struct strings *headers, struct error *err)
{
    static const char ours[] =
        "content-length|transfer-encoding|webhook-id|webhook-timestamp|"
        "webhook-signature|hookwell-type|hookwell-attempt";
    struct hw_str value = hw_cstr(text);
    struct hw_str name = { 0 };

    hw_str_split(&value, ':', &name);
    name = hw_str_trim(name);
    value = hw_str_trim(value);
    if (!hw_is_header_name(name) || value.len == 0 || !hw_is_text(value)) {
        error_set(err, "a header is malformed");
        return error_hint(err, "write Name: value, without control characters");
    }
    if (hw_word_index(ours, '|', name) >= 0) {
        return error_set(err, "Hookwell sets %.*s itself", HW_SHOW(name));
    }
    strings_add(headers, &config->arena,
                hw_cstr(arena_printf(&config->arena, "%.*s: %s", (int) name.len,
                                     name.data, value.data)));
    return 0;
}

int value_header(const struct value *value, void *field, struct error *err)
{
    return add_header(value->config, value->text, field, err);
}

int value_header_file(const struct value *value, void *field, struct error *err)
{
    struct strings lines = { 0 };

    if (read_lines(value, &lines, err) != 0) {
        return -1;
    }
    for (size_t i = 0; i < lines.count; i++) {
        bool comment = strchr("#;", lines.items[i][0]) != NULL;

        if (!comment
            && add_header(value->config, lines.items[i], field, err) != 0) {
            return error_prefix(err, "in %s", value->text);
        }
    }
    return 0;
}
