/* QStash sends a JWT, signed with HS256, that names the URL and the body. */

#include "common/schemes/signer.h"

enum { LIFETIME_S = 300 };
enum { ISSUER, SUBJECT, NOT_BEFORE, EXPIRES, BODY, CLAIM_COUNT };

static const struct hw_selector claim_list[CLAIM_COUNT] = {
    [ISSUER] = { .source = HW_SELECT_JSON, .name = HW_LITERAL("/iss") },
    [SUBJECT] = { .source = HW_SELECT_JSON, .name = HW_LITERAL("/sub") },
    [NOT_BEFORE] = { .source = HW_SELECT_JSON, .name = HW_LITERAL("/nbf") },
    [EXPIRES] = { .source = HW_SELECT_JSON, .name = HW_LITERAL("/exp") },
    [BODY] = { .source = HW_SELECT_JSON, .name = HW_LITERAL("/body") },
};

/* The token's own "alg" is never read: whatever it says, HS256 must match. */
static enum hw_step read_token(struct hw_check *check, size_t *budget)
{
    struct hw_try *try = &check->try;
    struct hw_str token = try->values[0];
    struct hw_str rest = token;
    struct hw_str header, claims;

    (void) budget;
    if (token.len == 0) {
        return hw_refuse_missing(check, HW_NO_SIGNATURE,
                                 check->variant->fields.items);
    }
    if (!hw_str_split(&rest, '.', &header) || !hw_str_split(&rest, '.', &claims)
        || rest.len == 0) {
        return hw_refuse(check, HW_NO_MATCH, "the token is not a signed JWT");
    }
    try->pieces[0] = hw_str(token.data, header.len + 1);
    try->pieces[1] = claims;
    try->piece_count = 2;
    return hw_add_signature(check, rest) ? HW_DONE : HW_NO_MEMORY;
}

static enum hw_step read_claims(struct hw_check *check, size_t *budget)
{
    struct hw_try *try = &check->try;
    char *room = hw_alloc(check->pool, try->pieces[1].len + 3);
    struct hw_message claims = { 0 };

    (void) budget;
    if (room == NULL) {
        return HW_NO_MEMORY;
    }
    claims.body = hw_decode(room, HW_BASE64URL, try->pieces[1]);
    try->values = hw_select(
        check->pool, (struct hw_selectors){ claim_list, CLAIM_COUNT }, &claims);
    if (try->values == NULL) {
        return HW_NO_MEMORY;
    }
    if (!hw_str_is(try->values[ISSUER], "Upstash")) {
        return hw_refuse(check, HW_NO_MATCH, "the token is not from Upstash");
    }
    if (!hw_str_equal(try->values[SUBJECT], check->request->url)) {
        return hw_refuse(check, HW_NO_MATCH,
                         "the token is for another URL: behind a proxy, set "
                         "hookwell_url to the public one");
    }
    return HW_DONE;
}

static enum hw_step check_body(struct hw_check *check, size_t *budget)
{
    struct hw_str claimed = check->try.values[BODY];
    struct hw_digest digest;
    char room[HW_DIGEST_MAX];

    if (hw_hash_body(check, budget, &digest) == HW_AGAIN) {
        return HW_AGAIN;
    }
    if (claimed.len + 3 > sizeof(room)
        || !hw_digest_is(&digest, hw_decode(room, HW_BASE64URL, claimed))) {
        return hw_refuse(check, HW_NO_MATCH, "the token is for another body");
    }
    return HW_DONE;
}

/* A token that seems early gets the tolerance, as our clock may be slow. */
static enum hw_step check_time(struct hw_check *check, size_t *budget)
{
    int64_t now = check->request->now_ms / 1000;
    int64_t not_before, expires;

    (void) budget;
    if (check->verifier->tolerance_ms == HW_TOLERANCE_OFF) {
        return HW_DONE;
    }
    if (!hw_integer_parse(check->try.values[NOT_BEFORE], &not_before)
        || !hw_integer_parse(check->try.values[EXPIRES], &expires)
        || not_before > INT64_MAX / 1000) {
        return hw_refuse(check, HW_NO_MATCH, "the token has no lifetime");
    }
    if (now >= expires) {
        return hw_refuse(check, HW_TOO_OLD,
                         "the token expired %lld seconds ago",
                         (long long) (now - expires));
    }
    return hw_check_age(check,
                        now < not_before ? (now - not_before) * 1000 : 0);
}

static bool sign(struct hw_signer *signer)
{
    const struct hw_outgoing *out = signer->out;
    struct hw_digest digest = hw_sha256(out->body);
    struct hw_text claims = { .pool = signer->pool };
    struct hw_text token = { .pool = signer->pool };
    long long now = out->now_ms / 1000;
    struct hw_str so_far;

    hw_text_printf(&claims,
                   "{\"iss\":\"Upstash\",\"iat\":%lld,\"nbf\":%lld,"
                   "\"exp\":%lld,\"jti\":",
                   now, now, now + LIFETIME_S);
    hw_json_add_string(&claims, out->id);
    hw_text_puts(&claims, ",\"sub\":");
    hw_json_add_string(&claims, out->url);
    hw_text_puts(&claims, ",\"body\":\"");
    hw_encode(&claims, HW_BASE64URL, hw_digest_str(&digest));
    hw_text_puts(&claims, "=\"}");

    hw_encode(&token, HW_BASE64URL,
              hw_cstr("{\"alg\":\"HS256\",\"typ\":\"JWT\"}"));
    hw_text_puts(&token, ".");
    hw_encode(&token, HW_BASE64URL, hw_signer_str(signer, &claims));
    so_far = hw_signer_str(signer, &token);
    hw_text_puts(&token, ".");
    hw_signer_add_hmac(signer, &token, signer->variant->keys, &so_far, 1);
    hw_signer_put(signer, signer->variant->fields.items,
                  hw_signer_str(signer, &token));
    return true;
}

const struct hw_mechanism hw_qstash = {
    .stages = { hw_select_fields, read_token, hw_match, read_claims, check_body,
                check_time },
    .sign = sign,
    .signs_url = true,
};
