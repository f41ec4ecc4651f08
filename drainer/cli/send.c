/* hookwell send: signs a body as a provider would, and posts it. */

#include <curl/curl.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/schemes/scheme.h"
#include "drainer/base/clock.h"
#include "drainer/base/file.h"
#include "drainer/cli/cli.h"

enum {
    BODY_BYTES_MAX = 256 * 1024 * 1024,
    REPLY_BYTES_MAX = 1024 * 1024,
    SCHEME_WORDS_MAX = 16,
    TIMEOUT_S = 30
};

static const char *value_or(const struct invocation *call, const char *name,
                            const char *fallback)
{
    const char *value = cli_value(call, name);

    return value != NULL ? value : fallback;
}

static int read_scheme(const struct invocation *call,
                       const struct hw_pool *pool, struct hw_verifier *verifier,
                       struct error *err)
{
    struct hw_str rest = hw_cstr(cli_value(call, "as"));
    struct hw_str words[SCHEME_WORDS_MAX];
    struct hw_error why;
    size_t count = 0;

    while (count < HW_COUNT(words) && hw_str_split(&rest, ' ', &words[count])) {
        count += words[count].len > 0;
    }
    if (!hw_verifier_init(verifier, words, count, pool, &why)) {
        return cli_usage(call, err, "%s", why.text);
    }
    if (verifier->needs_secret && !cli_flag(call, "secret-file")) {
        return cli_usage(call, err, "\"%s\" needs --secret-file",
                         verifier->name);
    }
    return EXIT_FINE;
}

static int read_secrets(const char *path, struct arena *arena,
                        struct hw_verifier *verifier, struct error *err)
{
    struct hw_pool pool = arena_pool(arena);
    struct strings secrets = { 0 };
    struct hw_error why;

    if (path != NULL && file_secrets(path, arena, &secrets, err) != 0) {
        return -1;
    }
    for (size_t i = 0; i < secrets.count; i++) {
        if (!hw_verifier_add_secret(verifier, hw_cstr(secrets.items[i]), &pool,
                                    &why)) {
            return error_set(err, "%s: %s", path, why.text);
        }
    }
    return 0;
}

static struct hw_str sample_event(struct arena *arena,
                                  const struct hw_outgoing *out)
{
    struct hw_pool pool = arena_pool(arena);
    struct hw_text text = { .pool = &pool };

    hw_text_puts(&text, "{\"id\":");
    hw_json_add_string(&text, out->id);
    hw_text_puts(&text, ",\"type\":");
    hw_json_add_string(&text, out->type);
    hw_text_puts(&text, "}");
    return hw_text_str(&text);
}

static int compose(const struct invocation *call, struct arena *arena,
                   struct hw_outgoing *out, struct error *err)
{
    const char *path = call->argument_count > 1 ? call->arguments[1] : "-";
    bool from_stdin = strcmp(path, "-") == 0;
    unsigned long long nonce;

    if (getentropy(&nonce, sizeof(nonce)) != 0) {
        return error_set(err, "cannot get random bytes: %m");
    }
    *out = (struct hw_outgoing){
        .url = hw_cstr(call->arguments[0]),
        .content_type = hw_cstr(value_or(call, "content-type", HW_JSON_TYPE)),
        .id = hw_cstr(
            value_or(call, "id", arena_printf(arena, "test_%016llx", nonce))),
        .type = hw_cstr(value_or(call, "type", "hookwell.test")),
    };
    if (!hw_is_text(out->id) || !hw_is_text(out->type)
        || !hw_is_text(out->content_type)) {
        return error_set(err, "--id, --type and --content-type must be text "
                              "without control characters");
    }
    if (!(from_stdin && isatty(STDIN_FILENO))
        && file_read(from_stdin ? "/dev/stdin" : path, BODY_BYTES_MAX, arena,
                     &out->body, err)
               != 0) {
        return -1;
    }
    if (from_stdin && out->body.len == 0) {
        out->body = sample_event(arena, out);
    }
    out->now_ms = wall_ms();
    return 0;
}

static size_t keep_reply(char *data, size_t size, size_t count, void *owner)
{
    struct buffer *reply = owner;

    for (size_t i = 0; i < size * count && reply->len < REPLY_BYTES_MAX; i++) {
        /* It goes to a terminal. */
        bool shown = (unsigned char) data[i] >= ' ' || data[i] == '\n';

        buffer_append(reply, shown ? &data[i] : " ", 1);
    }
    return size * count;
}

static struct curl_slist *add_header(struct curl_slist *list,
                                     struct arena *arena, struct hw_str name,
                                     struct hw_str value)
{
    return curl_slist_append(list, arena_printf(arena, "%s: %s",
                                                arena_string(arena, name),
                                                arena_string(arena, value)));
}

static int post(const struct hw_outgoing *out, struct arena *arena,
                long *status, struct buffer *reply, struct error *err)
{
    struct curl_slist *headers =
        add_header(NULL, arena, hw_cstr("content-type"), out->content_type);
    char problem[CURL_ERROR_SIZE] = "";
    CURL *curl = curl_easy_init();
    CURLcode code;

    for (size_t i = 0; i < out->header_count; i++) {
        headers = add_header(headers, arena, out->headers[i].name,
                             out->headers[i].value);
    }
    curl_easy_setopt(curl, CURLOPT_URL, arena_string(arena, out->url));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long) out->body.len);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, out->body.data);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long) TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, problem);
    code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, status);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);

    return code == CURLE_OK
               ? 0
               : error_set(err, "cannot post: %s",
                           *problem ? problem : curl_easy_strerror(code));
}

static int send_signed(const struct invocation *call, struct arena *arena,
                       struct hw_verifier *verifier, struct error *err)
{
    struct hw_pool pool = arena_pool(arena);
    struct buffer reply = { 0 };
    struct hw_outgoing out;
    struct hw_error why;
    long status = 0;
    int rc;

    if (read_secrets(cli_value(call, "secret-file"), arena, verifier, err) != 0
        || compose(call, arena, &out, err) != 0) {
        return -1;
    }
    if (!hw_sign(verifier, &out, &pool, &why)) {
        return error_set(err, "%s", why.text);
    }
    rc = post(&out, arena, &status, &reply, err);
    if (rc == 0) {
        struct hw_str body = hw_str_trim(buffer_str(&reply));

        printf("%ld%s%.*s\n", status, body.len > 0 ? " " : "", (int) body.len,
               body.data);
    }
    if (rc == 0 && status / 100 != 2) {
        error_set(err, "the request was refused with %ld", status);
        rc = error_hint(err, "nginx's error log says why");
    }
    buffer_free(&reply);
    return rc;
}

static int run(const struct invocation *call, struct error *err)
{
    struct hw_str url = hw_cstr(call->arguments[0]);
    struct hw_verifier verifier = { 0 };
    struct arena arena = { 0 };
    struct hw_pool pool = arena_pool(&arena);
    int status = read_scheme(call, &pool, &verifier, err);

    if (status == EXIT_FINE && !hw_str_skip(&url, "http://")
        && !hw_str_skip(&url, "https://")) {
        status =
            cli_usage(call, err, "the URL must start with http:// or https://");
    }
    if (status == EXIT_FINE && send_signed(call, &arena, &verifier, err) != 0) {
        status = EXIT_FAILED;
    }
    hw_verifier_release(&verifier);
    arena_free(&arena);
    return status;
}

static const struct cli_option options[] = {
    { .name = "as",
      .value = "SCHEME",
      .help = "the words of hookwell_verify, such as stripe",
      .required = true },
    { .name = "secret-file",
      .value = "FILE",
      .help = "holds the secret to sign with" },
    { .name = "id",
      .value = "ID",
      .help = "for the scheme's id header (default: a new one)" },
    { .name = "type",
      .value = "TYPE",
      .help = "for its type header (default: hookwell.test)" },
    { .name = "content-type",
      .value = "TYPE",
      .help = "of the body (default: application/json)" },
    { 0 },
};

static const struct cli_example examples[] = {
    { "Send a file as Stripe would",
      "hookwell send http://localhost/hook --as stripe --secret-file key "
      "a.json" },
    { "Send a sample event with a bearer token",
      "hookwell send http://localhost/hook --as bearer --secret-file key" },
    { 0 },
};

const struct command send_command = {
    .name = "send",
    .summary = "sign a request as a provider would, and post it",
    .description = "The body is FILE, or else standard input, or else a sample "
                   "event.\nPrints the reply's status and body, and fails "
                   "unless the status is 2xx.",
    .arguments = "URL [FILE]",
    .arguments_min = 1,
    .arguments_max = 2,
    .options = options,
    .examples = examples,
    .run = run,
};
