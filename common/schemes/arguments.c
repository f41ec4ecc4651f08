/* The name=value arguments of a scheme. */

#include "common/schemes/table.h"

struct setup {
    struct hw_verifier *verifier;
    struct hw_scheme *scheme;
    struct hw_str name;
    struct hw_str value; /* a copy, with a NUL after it */
    const struct hw_pool *pool;
    struct hw_error *err;
};

static bool choose(struct setup *s, const char *choices, int *choice)
{
    *choice = hw_word_index(choices, ' ', s->value);
    return *choice >= 0
           || hw_fail(s->err, "%.*s cannot be \"%.*s\": use one of: %s",
                      HW_SHOW(s->name), HW_SHOW(s->value), choices);
}

static bool set_header(struct setup *s, const char **place)
{
    struct hw_text text = { .pool = s->pool };

    if (hw_header_name(s->value, s->pool, s->err).data == NULL) {
        return false;
    }
    hw_text_printf(&text, "header:%s%c", s->value.data, '\0');
    *place = hw_text_str(&text).data;
    return *place != NULL || hw_fail(s->err, HW_OUT_OF_MEMORY);
}

static bool set_choice(struct setup *s)
{
    static const enum hw_key_form forms[] = { HW_KEY_TEXT, HW_KEY_HEX,
                                              HW_KEY_BASE64 };
    int choice;

    /* The first two lists are in the order of their enums. */
    if (hw_str_is_nocase(s->name, "algorithm=")) {
        if (choose(s, "sha256 sha1 sha512", &choice)) {
            s->scheme->algorithm = (enum hw_algorithm) choice;
        }
    } else if (hw_str_is_nocase(s->name, "encoding=")) {
        if (choose(s, "hex base64 base64url", &choice)) {
            s->scheme->encoding = (enum hw_encoding) choice;
        }
    } else if (choose(s, "text hex base64", &choice)) {
        s->scheme->key = forms[choice];
    }
    return choice >= 0;
}

static bool set(struct setup *s)
{
    struct hw_scheme *scheme = s->scheme;

    if (hw_str_is_nocase(s->name, "header=")) {
        return set_header(s, &scheme->signature);
    }
    if (hw_str_is_nocase(s->name, "timestamp=")) {
        return set_header(s, &scheme->timestamp);
    }
    if (hw_str_is_nocase(s->name, "separator=")) {
        scheme->separator = s->value.data[0];
        return s->value.len == 1
               || hw_fail(s->err, "separator= must be one character");
    }
    if (hw_str_is_nocase(s->name, "arg=")) {
        scheme->argument = s->value.data;
    } else if (hw_str_is_nocase(s->name, "prefix=")) {
        scheme->prefix = s->value.data;
    } else if (hw_str_is_nocase(s->name, "timestamp_prefix=")) {
        scheme->timestamp_prefix = s->value.data;
    } else if (hw_str_is_nocase(s->name, "signed=")) {
        scheme->text = s->value.data;
    } else if (hw_str_is_nocase(s->name, "verify_token=")) {
        s->verifier->verify_token = s->value;
    } else if (hw_str_is_nocase(s->name, "endpoint_id=")) {
        s->verifier->endpoint_id = s->value;
    } else {
        return set_choice(s);
    }
    return true;
}

/* A stray word may be a secret, so only what precedes an '=' is quoted. */
static bool apply(struct setup *s, struct hw_str word, unsigned *seen)
{
    const struct hw_scheme *scheme = s->scheme;
    struct hw_str value = word;
    int position = -1;

    if (scheme->options == NULL) {
        return hw_fail(s->err, "the scheme \"%s\" takes no arguments",
                       scheme->name);
    }
    if (hw_str_split(&value, '=', &s->name) && value.data != NULL) {
        s->name.len++;
        position = hw_word_index(scheme->options, ' ', s->name);
    }
    if (position < 0) {
        return hw_fail(s->err, "unknown argument%s%.*s: \"%s\" takes %s",
                       value.len > 1 ? " " : "",
                       HW_SHOW(value.len > 1 ? s->name : hw_cstr("")),
                       scheme->name, scheme->options);
    }
    if (*seen & 1U << position) {
        return hw_fail(s->err, "%.*s is given twice", HW_SHOW(s->name));
    }
    if (value.len == 0) {
        return hw_fail(s->err, "%.*s needs a value", HW_SHOW(s->name));
    }
    *seen |= 1U << position;
    s->value = hw_copy(s->pool, value);
    return s->value.data != NULL ? set(s) : hw_fail(s->err, HW_OUT_OF_MEMORY);
}

static bool finish_hmac(struct hw_scheme *scheme, struct hw_error *err)
{
    bool timed = scheme->timestamp != NULL || scheme->timestamp_prefix != NULL;

    if (scheme->signature == NULL) {
        return hw_fail(err, "\"hmac\" needs header=NAME, the header that "
                            "holds the signature");
    }
    if (scheme->timestamp_prefix != NULL
        && (scheme->timestamp != NULL || scheme->separator == '\0')) {
        return hw_fail(err, "timestamp_prefix= goes with separator=, and "
                            "instead of timestamp=");
    }
    if (!timed) {
        scheme->tolerance_s = 0;
    }
    if (scheme->text == NULL) {
        scheme->text = timed ? "{timestamp}.{body}" : "{body}";
    }
    if (timed != (strstr(scheme->text, "{timestamp}") != NULL)) {
        return hw_fail(err, timed ? "a timestamp that is not signed proves "
                                    "nothing: put {timestamp} in signed="
                                  : "signed= has {timestamp}: say where it is "
                                    "with timestamp=HEADER");
    }
    if (strstr(scheme->text, "{body}") == NULL
        && strstr(scheme->text, "{json:") == NULL
        && strstr(scheme->text, "{form:") == NULL) {
        return hw_fail(err, "signed= covers none of the body: put {body} in "
                            "it, and the whole argument in quotes");
    }
    return true;
}

bool hw_arguments_apply(struct hw_verifier *verifier, struct hw_scheme *scheme,
                        const struct hw_str *words, size_t count,
                        const struct hw_pool *pool, struct hw_error *err)
{
    struct setup s = {
        .verifier = verifier, .scheme = scheme, .pool = pool, .err = err
    };
    unsigned seen = 0;

    for (size_t i = 0; i < count; i++) {
        if (!apply(&s, words[i], &seen)) {
            return false;
        }
    }
    if (strcmp(scheme->name, "hmac") == 0) {
        return finish_hmac(scheme, err);
    }
    if (strcmp(scheme->name, "token") == 0 && count != 1) {
        return hw_fail(err, "\"token\" needs either header=NAME or arg=NAME");
    }
    return true;
}
