/* Every scheme. To add a provider, add its row; table.h explains the fields. */

#include "common/schemes/table.h"

enum { FIVE_MINUTES = 300, A_DAY = 86400 };

static const struct hw_reply ok = { .status = 200 };
static const struct hw_reply ok_empty = { .status = 200, .body = { "", 0 } };
static const struct hw_reply no_content = { .status = 204, .body = { "", 0 } };

#define STANDARD_ID "header:webhook-id|svix-id"
#define STANDARD_TEXT "{" STANDARD_ID "}.{timestamp}.{body}"
#define STANDARD_HEADERS                                                       \
    .signature = "header:webhook-signature|svix-signature",                    \
    .timestamp = "header:webhook-timestamp|svix-timestamp", .separator = ' ',  \
    .encoding = HW_BASE64

#define ADYEN_ITEM "json:/NotificationRequestItem"

static const struct hw_scheme schemes[] = {
    {
        .name = "stripe",
        .signature = "header:stripe-signature",
        .separator = ',',
        .prefix = "v1=",
        .timestamp_prefix = "t=",
        .text = "{timestamp}.{body}",
        .tolerance_s = FIVE_MINUTES,
        .id = "json:/id",
        .type = "json:/type",
    },
    {
        .name = "github",
        .signature = "header:x-hub-signature-256",
        .prefix = "sha256=",
        .text = "{body}",
        .id = "header:x-github-delivery",
        .type = "header:x-github-event",
        .keep = "x-github-event x-github-delivery x-github-hook-id",
    },
    {
        .name = "shopify",
        .signature = "header:x-shopify-hmac-sha256|shopify-hmac-sha256",
        .encoding = HW_BASE64,
        .text = "{body}",
        .id = "header:x-shopify-webhook-id|shopify-webhook-id",
        .type = "header:x-shopify-topic|shopify-topic",
        .keep = "x-shopify-topic x-shopify-shop-domain x-shopify-api-version "
                "x-shopify-event-id x-shopify-triggered-at shopify-topic "
                "shopify-shop-domain shopify-api-version shopify-triggered-at "
                "shopify-action shopify-handle",
    },
    {
        .name = "slack",
        .signature = "header:x-slack-signature",
        .prefix = "v0=",
        .timestamp = "header:x-slack-request-timestamp",
        .text = "v0:{timestamp}:{body}",
        .tolerance_s = FIVE_MINUTES,
        .id = "json:/event_id",
        .type = "json:/event/type json:/type form:command",
        .reply = &ok_empty, /* a command's reply is shown to its user */
        .greet = hw_slack_greet,
        .answer = hw_slack_answer,
        .reads = "form:ssl_check json:/type json:/challenge",
    },
    {
        .name = "standard-webhooks",
        .alias = "svix",
        .options = "endpoint_id=",
        STANDARD_HEADERS,
        .prefix = "v1,",
        .key = HW_KEY_BASE64,
        .text = STANDARD_TEXT,
        .tolerance_s = FIVE_MINUTES,
        .id = STANDARD_ID,
        .type = "json:/type",
        .greet = hw_standard_greet,
    },
    {
        STANDARD_HEADERS,
        .prefix = "v1a,",
        .key = HW_KEY_ED25519_WHPK,
        .text = STANDARD_TEXT,
    },
    {
        STANDARD_HEADERS,
        .prefix = "v2a,",
        .key = HW_KEY_ED25519_WHPK,
        .text = "{endpoint_id}." STANDARD_TEXT,
        .prehashed = true,
        .greet = hw_standard_greet,
    },
    {
        .name = "twilio",
        .mechanism = &hw_twilio,
        .signature = "header:x-twilio-signature",
        .algorithm = HW_SHA1,
        .encoding = HW_BASE64,
        .id = "header:i-twilio-idempotency-token",
        .reply = &no_content, /* a body would be sent on as an SMS */
        .methods = "GET, POST",
    },
    {
        .mechanism = &hw_twilio,
        .signature = "header:x-twilio-signature",
        .algorithm = HW_SHA256,
        .encoding = HW_BASE64,
    },
    {
        .name = "paddle",
        .signature = "header:paddle-signature",
        .separator = ';',
        .prefix = "h1=",
        .timestamp_prefix = "ts=",
        .text = "{timestamp}:{body}",
        .tolerance_s = FIVE_MINUTES,
        .id = "json:/event_id",
        .type = "json:/event_type",
        .reply = &ok,
    },
    {
        .name = "square",
        .signature = "header:x-square-hmacsha256-signature",
        .encoding = HW_BASE64,
        .text = "{url}{body}",
        .id = "json:/event_id",
        .type = "json:/type",
        .keep = "square-environment",
    },
    {
        .name = "discord",
        .signature = "header:x-signature-ed25519",
        .key = HW_KEY_ED25519_HEX,
        .timestamp = "header:x-signature-timestamp",
        .text = "{timestamp}{body}",
        .id = "json:/id",
        .type = "json:/event/type",
        .reply = &no_content,
        .answer = hw_discord_answer,
        .reads = "json:/type json:/event/type",
    },
    {
        .name = "sendgrid",
        .signature = "header:x-twilio-email-event-webhook-signature",
        .key = HW_KEY_ECDSA,
        .encoding = HW_BASE64,
        .timestamp = "header:x-twilio-email-event-webhook-timestamp",
        .text = "{timestamp}{body}",
        .split = "",
        .id = "json:/sg_event_id",
        .type = "json:/event",
    },
    {
        .name = "zoom",
        .signature = "header:x-zm-signature",
        .prefix = "v0=",
        .timestamp = "header:x-zm-request-timestamp",
        .clock = HW_ANY_CLOCK,
        .text = "v0:{timestamp}:{body}",
        .type = "json:/event",
        .keep = "x-zm-request-id",
        .reply = &ok,
        .answer = hw_zoom_answer,
        .reads = "json:/event json:/payload/plainToken",
    },
    {
        .name = "meta",
        .options = "verify_token=",
        .signature = "header:x-hub-signature-256",
        .prefix = "sha256=",
        .text = "{body}",
        .split = "/entry",
        .type = "json:/changes/0/field",
        .keep = "meta-object=json:/object",
        .reply = &ok,
        .methods = "GET, POST",
        .greet = hw_meta_greet,
    },
    {
        .name = "mailgun",
        .signature = "json:/signature/signature "
                     "json:/signature/parent-signature",
        .timestamp = "json:/signature/timestamp",
        .text = "{timestamp}{json:/signature/token}",
        /*
         * The event is not signed, so a captured signature would be good for
         * anything, for ever. Retries, which may keep theirs, end in 8 hours.
         */
        .tolerance_s = A_DAY,
        /* The id alone is unique only within a day. */
        .id = "json:/event-data/id json:/event-data/timestamp",
        .type = "json:/event-data/event",
        .reply = &ok,
    },
    {
        .signature = "form:signature form:parent-signature",
        .timestamp = "form:timestamp",
        .text = "{timestamp}{form:token}",
    },
    {
        .name = "linear",
        .signature = "header:linear-signature",
        .timestamp = "json:/webhookTimestamp",
        .clock = HW_MILLISECONDS,
        .text = "{body}",
        .tolerance_s = FIVE_MINUTES,
        .id = "header:linear-delivery",
        .type = "json:/type",
        .reply = &ok,
    },
    {
        .name = "hubspot",
        .signature = "header:x-hubspot-signature-v3",
        .encoding = HW_BASE64,
        .timestamp = "header:x-hubspot-request-timestamp",
        .clock = HW_MILLISECONDS,
        .text = "{method}{decoded_url}{body}{timestamp}",
        .tolerance_s = FIVE_MINUTES,
        .split = "",
        /* eventId is not unique, and attemptNumber spoils a hash. */
        .id = "json:/portalId json:/subscriptionId json:/eventId "
              "json:/occurredAt ?json:/objectId ?json:/propertyName "
              "?json:/fromObjectId ?json:/toObjectId ?json:/objectTypeId "
              "?json:/associationType ?json:/associationTypeId "
              "?json:/associationRemoved ?json:/isPrimaryAssociation "
              "?json:/messageId",
        .type = "json:/subscriptionType json:/eventType",
    },
    {
        .name = "gitlab",
        .mechanism = &hw_token,
        .signature = "header:x-gitlab-token",
        .encoding = HW_PLAIN,
        .tolerance_s = FIVE_MINUTES,
        .id = "header:idempotency-key",
        .type = "header:x-gitlab-event",
        .keep = "x-gitlab-event x-gitlab-event-uuid x-gitlab-instance",
    },
    {
        STANDARD_HEADERS,
        .prefix = "v1,",
        .key = HW_KEY_BASE64,
        .text = STANDARD_TEXT,
        .id = STANDARD_ID,
    },
    {
        .name = "easypost",
        .signature = "header:x-hmac-signature",
        .prefix = "hmac-sha256-hex=",
        .key = HW_KEY_NFKD,
        .text = "{body}",
        .id = "json:/id",
        .type = "json:/description",
    },
    {
        .name = "qstash",
        .mechanism = &hw_qstash,
        .signature = "header:upstash-signature",
        .encoding = HW_BASE64URL,
        .tolerance_s = FIVE_MINUTES,
        .id = "header:upstash-message-id",
        .keep = "upstash-schedule-id upstash-topic-name",
        .methods = "GET, POST, PUT, PATCH, DELETE",
    },
    {
        .name = "adyen",
        .mechanism = &hw_signed_items,
        .signature = ADYEN_ITEM "/additionalData/hmacSignature",
        .key = HW_KEY_HEX,
        .encoding = HW_BASE64,
        .text = "{?" ADYEN_ITEM "/pspReference}:"
                "{?" ADYEN_ITEM "/originalReference}:"
                "{?" ADYEN_ITEM "/merchantAccountCode}:"
                "{?" ADYEN_ITEM "/merchantReference}:"
                "{?" ADYEN_ITEM "/amount/value}:"
                "{?" ADYEN_ITEM "/amount/currency}:"
                "{?" ADYEN_ITEM "/eventCode}:"
                "{?" ADYEN_ITEM "/success}",
        .split = "/notificationItems",
        .id = ADYEN_ITEM "/merchantAccountCode " ADYEN_ITEM
                         "/pspReference " ADYEN_ITEM "/eventCode " ADYEN_ITEM
                         "/success",
        .type = ADYEN_ITEM "/eventCode",
        .keep = "adyen-live=json:/live",
    },
    {
        .signature = "header:hmacsignature",
        .key = HW_KEY_HEX,
        .encoding = HW_BASE64,
        .text = "{body}",
        .id = "",
        .type = "json:/type",
        .keep = "",
    },

    /* General schemes. */
    {
        .name = "hmac",
        .options = "header= algorithm= encoding= prefix= timestamp= signed= "
                   "key= separator= timestamp_prefix=",
        .clock = HW_ANY_CLOCK,
        .tolerance_s = FIVE_MINUTES,
        .id = "header:idempotency-key",
    },
    {
        .name = "bearer",
        .mechanism = &hw_token,
        .signature = "header:authorization",
        .prefix = "Bearer ",
        .encoding = HW_PLAIN,
        .challenge = "Bearer",
        .id = "header:idempotency-key",
    },
    {
        .name = "basic",
        .mechanism = &hw_token,
        .signature = "header:authorization",
        .prefix = "Basic ",
        .key = HW_KEY_LOGIN,
        .encoding = HW_BASE64,
        .challenge = "Basic realm=\"hookwell\"",
        .id = "header:idempotency-key",
    },
    {
        .name = "token",
        .options = "header= arg=",
        .mechanism = &hw_token,
        .encoding = HW_PLAIN,
        .id = "header:idempotency-key",
    },
    {
        .name = "none",
        .mechanism = &hw_nothing,
        .id = "header:idempotency-key",
    },
};

const struct hw_scheme *hw_scheme_find(struct hw_str name, size_t *count)
{
    for (size_t i = 0; i < HW_COUNT(schemes); i++) {
        const struct hw_scheme *row = &schemes[i];

        if ((row->name != NULL && hw_str_is_nocase(name, row->name))
            || (row->alias != NULL && hw_str_is_nocase(name, row->alias))) {
            *count = 1;
            while (i + *count < HW_COUNT(schemes) && row[*count].name == NULL) {
                ++*count;
            }
            return row;
        }
    }
    return NULL;
}

const char *hw_scheme_name(size_t number)
{
    for (size_t i = 0; i < HW_COUNT(schemes); i++) {
        if (schemes[i].name != NULL && number-- == 0) {
            return schemes[i].name;
        }
    }
    return NULL;
}
