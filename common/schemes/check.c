#include "common/schemes/check.h"

#include <stdarg.h>
#include <stdio.h>

const char *hw_result_name(enum hw_result result)
{
    static const char *const names[] = {
        [HW_ACCEPTED] = "queued",
        [HW_HANDSHAKE] = "handshake",
        [HW_BAD_SIGNATURE] = "bad_signature",
        [HW_STALE_TIMESTAMP] = "stale_timestamp",
        [HW_BAD_JOB] = "bad_job",
    };

    return names[result];
}

enum hw_step hw_refuse(struct hw_check *check, enum hw_refusal refusal,
                       const char *format, ...)
{
    va_list args;

    check->try.over = true;
    check->result = HW_BAD_SIGNATURE;
    if ((int) refusal > check->refusal) {
        check->refusal = (int) refusal;
        va_start(args, format);
        vsnprintf(check->reason->text, sizeof(check->reason->text), format,
                  args);
        va_end(args);
    }
    return HW_DONE;
}

enum hw_step hw_refuse_missing(struct hw_check *check, enum hw_refusal refusal,
                               const struct hw_selector *field)
{
    return hw_refuse(check, refusal, "the %s \"%.*s\" is missing",
                     field->source == HW_SELECT_HEADER ? "header" : "field",
                     (int) strcspn(field->name.data, "|"), field->name.data);
}

enum hw_step hw_refuse_unmatched(struct hw_check *check)
{
    return hw_refuse(check, HW_NO_MATCH, "no secret matches the signature%s",
                     check->verifier->signs_url
                         ? ", which covers the URL: behind a proxy, set "
                           "hookwell_url to the public one"
                         : "");
}

static const char *in_words(char *words, size_t size, int64_t ms)
{
    static const struct {
        const char *name;
        int64_t ms;
    } units[] = { { "day", 86400000 },
                  { "hour", 3600000 },
                  { "minute", 60000 },
                  { "second", 1000 } };
    size_t i = 0;

    while (i + 1 < HW_COUNT(units) && ms < 2 * units[i].ms) {
        i++;
    }
    snprintf(words, size, "%lld %s%s", (long long) (ms / units[i].ms),
             units[i].name, ms / units[i].ms == 1 ? "" : "s");
    return words;
}

enum hw_step hw_check_age(struct hw_check *check, int64_t age_ms)
{
    int64_t tolerance_ms = check->verifier->tolerance_ms;
    int64_t distance_ms = age_ms < 0 ? -age_ms : age_ms;
    char distance[32], tolerance[32];

    if (tolerance_ms == HW_TOLERANCE_OFF || distance_ms <= tolerance_ms) {
        return HW_DONE;
    }
    return hw_refuse(check, HW_TOO_OLD,
                     "the timestamp is %s %s, and hookwell_tolerance is %s",
                     in_words(distance, sizeof(distance), distance_ms),
                     age_ms < 0 ? "ahead of this machine's clock" : "old",
                     in_words(tolerance, sizeof(tolerance), tolerance_ms));
}

bool hw_secret_is(struct hw_str secret, struct hw_str guess)
{
    struct hw_digest wanted = hw_sha256(secret);
    struct hw_digest got = hw_sha256(guess);

    return hw_digest_is(&wanted, hw_digest_str(&got));
}

enum hw_step hw_hash_body(struct hw_check *check, size_t *budget,
                          struct hw_digest *digest)
{
    if (!check->try.begun) {
        hw_hash_init(&check->hash, HW_SHA256);
        check->try.rest = check->request->message.body;
    }
    if (hw_hash_run(&check->hash, &check->try.rest, budget) == HW_AGAIN) {
        return HW_AGAIN;
    }
    *digest = hw_hash_finish(&check->hash);
    return HW_DONE;
}

/* The request's own keys come before the fixed ones. */
static bool gather_keys(struct hw_check *check)
{
    const struct hw_request *request = check->request;
    struct hw_key *keys = check->variant->keys;

    for (size_t i = request->secret_count; i-- > 0;) {
        struct hw_key *key;

        if (!hw_key_make(&check->variant->scheme, request->secrets[i],
                         check->pool, &key)) {
            return false;
        }
        if (key != NULL) {
            key->next = keys;
            keys = key;
        }
    }
    check->try.keys = keys;
    if (keys == NULL && check->verifier->needs_secret) {
        hw_refuse(check, HW_NO_KEY,
                  "this request has no secret: the variable in "
                  "hookwell_secret is empty, or is not %s",
                  hw_key_description(&check->variant->scheme));
    }
    return true;
}

/* Stage 0 gathers the keys, and stage n is the mechanism's nth. */
static enum hw_step run_try(struct hw_check *check, size_t *budget)
{
    const struct hw_scheme *scheme = &check->variant->scheme;
    struct hw_try *try = &check->try;

    if (try->stage == 0) {
        check->result = HW_ACCEPTED;
        try->message = check->request->message;
        try->stage = 1;
        if (!gather_keys(check)) {
            return HW_NO_MEMORY;
        }
    }
    while (!try->over && scheme->mechanism->stages[try->stage - 1] != NULL) {
        enum hw_step step =
            scheme->mechanism->stages[try->stage - 1](check, budget);

        try->begun = step == HW_AGAIN;
        if (step != HW_DONE) {
            return step;
        }
        try->stage++;
    }
    if (check->result == HW_ACCEPTED && scheme->answer != NULL
        && !scheme->answer(check)) {
        return HW_NO_MEMORY;
    }
    return HW_DONE;
}

void hw_check_init(struct hw_check *check, const struct hw_verifier *verifier,
                   const struct hw_request *request, const struct hw_pool *pool,
                   struct hw_error *reason)
{
    memset(check, 0, offsetof(struct hw_check, selection));
    check->reason = reason;
    check->variant = verifier->variants;
    check->verifier = verifier;
    check->request = request;
    check->pool = pool;
}

enum hw_step hw_check_run(struct hw_check *check, size_t *budget)
{
    const struct hw_variant *last =
        &check->verifier->variants[check->verifier->variant_count - 1];

    for (;;) {
        enum hw_step step = run_try(check, budget);

        if (step != HW_DONE || check->result != HW_BAD_SIGNATURE) {
            return step;
        }
        if (check->variant == last) {
            if (check->refusal == HW_TOO_OLD) {
                check->result = HW_STALE_TIMESTAMP;
            }
            return HW_DONE;
        }
        check->variant++;
        check->try = (struct hw_try){ 0 };
    }
}
