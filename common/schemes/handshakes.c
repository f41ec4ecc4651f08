/*
 * Requests that test an endpoint, and are answered instead of queued. A
 * "greeting" is one that its provider does not sign.
 */

#include "common/schemes/check.h"

/* The value of the nth selector in the row's `reads`. */
static struct hw_str read_value(const struct hw_check *check, size_t n)
{
    return check->try.values[check->variant->first_read + n];
}

/* A body that is absent means that memory ran out. */
static bool answer(struct hw_check *check, int status, const char *content_type,
                   struct hw_str body)
{
    check->result = HW_HANDSHAKE;
    check->try.over = true;
    check->reply.status = status;
    check->reply.content_type = hw_cstr(content_type);
    check->reply.body = body;
    return body.data != NULL;
}

bool hw_slack_greet(struct hw_check *check)
{
    return !hw_str_is(read_value(check, 0), "1")
           || answer(check, 200, NULL, hw_cstr(""));
}

bool hw_slack_answer(struct hw_check *check)
{
    struct hw_text body = { .pool = check->pool };

    if (!hw_str_is(read_value(check, 1), "url_verification")) {
        return true;
    }
    hw_text_puts(&body, "{\"challenge\":");
    hw_json_add_string(&body, read_value(check, 2));
    hw_text_puts(&body, "}");
    return answer(check, 200, HW_JSON_TYPE, hw_text_str(&body));
}

/* The answer's key is derived from the secret, so it signs no webhook. */
bool hw_standard_greet(struct hw_check *check)
{
    struct hw_str challenge =
        hw_message_header(&check->try.message, hw_cstr("webhook-challenge"));
    struct hw_text secret = { .pool = check->pool };
    struct hw_text response = { .pool = check->pool };
    struct hw_digest digest;
    struct hw_hmac hmac;

    if (challenge.len == 0) {
        return true;
    }
    hw_text_add(&secret, check->try.keys->bytes);
    if (hw_key_is_public(&check->variant->scheme)) {
        hw_text_puts(&secret, ".");
        hw_text_add(&secret, check->verifier->endpoint_id);
    }
    hw_hmac_init(&hmac, HW_SHA256, hw_text_str(&secret));
    digest = hw_hmac(&hmac, hw_cstr("wev-v1"));
    hw_hmac_init(&hmac, HW_SHA256, hw_digest_str(&digest));
    digest = hw_hmac(&hmac, challenge);

    hw_text_puts(&response, check->variant->scheme.prefix);
    hw_encode(&response, HW_BASE64, hw_digest_str(&digest));
    check->reply.header.name = hw_cstr("webhook-challenge-response");
    check->reply.header.value = hw_text_str(&response);
    return !secret.failed && !response.failed
           && answer(check, 204, NULL, hw_cstr(""));
}

bool hw_meta_greet(struct hw_check *check)
{
    struct hw_str wanted = check->verifier->verify_token;
    struct hw_str query = check->request->query;
    struct hw_str mode, token, challenge;

    if (!hw_str_is(check->request->method, "GET")) {
        return true;
    }
    if (!hw_query_get(check->pool, query, hw_cstr("hub.mode"), &mode)
        || !hw_query_get(check->pool, query, hw_cstr("hub.verify_token"),
                         &token)
        || !hw_query_get(check->pool, query, hw_cstr("hub.challenge"),
                         &challenge)) {
        return false;
    }
    if (!hw_str_is(mode, "subscribe") || challenge.data == NULL) {
        hw_refuse(check, HW_NO_MATCH, "a GET must be Meta's handshake");
    } else if (wanted.data == NULL) {
        hw_refuse(check, HW_NO_MATCH,
                  "Meta's handshake needs verify_token= in hookwell_verify");
    } else if (!hw_secret_is(wanted, token)) {
        hw_refuse(check, HW_NO_MATCH,
                  "hub.verify_token is not the one in verify_token=");
    } else {
        check->reply.header.name = hw_cstr("X-Content-Type-Options");
        check->reply.header.value = hw_cstr("nosniff");
        return answer(check, 200, "text/plain", challenge);
    }
    return true;
}

bool hw_zoom_answer(struct hw_check *check)
{
    struct hw_text body = { .pool = check->pool };
    struct hw_digest digest;

    if (!hw_str_is(read_value(check, 0), "endpoint.url_validation")) {
        return true;
    }
    digest = hw_hmac(&check->try.key->hmac, read_value(check, 1));
    hw_text_puts(&body, "{\"encryptedToken\":\"");
    hw_encode(&body, HW_HEX, hw_digest_str(&digest));
    hw_text_puts(&body, "\",\"plainToken\":");
    hw_json_add_string(&body, read_value(check, 1));
    hw_text_puts(&body, "}");
    return answer(check, 200, HW_JSON_TYPE, hw_text_str(&body));
}

/*
 * Type 1 is a PING at an interactions endpoint, but an event at a webhook
 * events endpoint, whose PING is type 0.
 */
bool hw_discord_answer(struct hw_check *check)
{
    struct hw_str type = read_value(check, 0);

    if (read_value(check, 1).data != NULL) {
        return true;
    }
    if (hw_str_is(type, "0")) {
        return answer(check, 204, HW_JSON_TYPE, hw_cstr(""));
    }
    if (hw_str_is(type, "1")) {
        return answer(check, 200, HW_JSON_TYPE, hw_cstr("{\"type\":1}"));
    }
    /* An interaction is queued, and its user told that an answer will come. */
    check->reply = (struct hw_reply){
        .status = 200,
        .content_type = HW_LITERAL(HW_JSON_TYPE),
        .body = HW_LITERAL("{\"type\":5}"),
    };
    return true;
}
