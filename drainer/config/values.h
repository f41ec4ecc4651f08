/*
 * The kinds of value that settings take. Each checks the text and fills the
 * field. An error never quotes a text that may hold a secret.
 */

#ifndef CONFIG_VALUES_H
#define CONFIG_VALUES_H

#include "drainer/config/settings.h"

struct value {
    const struct setting *setting;
    const char *text;      /* not empty; lives as long as config */
    struct config *config; /* for its arena and its path */
};

typedef int value_parser(const struct value *value, void *field,
                         struct error *err);

value_parser value_integer;  /* int64_t */
value_parser value_duration; /* int64_t */
value_parser value_age;      /* int64_t: a duration, or "forever" as 0 */
value_parser value_backoff;  /* struct backoff */
value_parser value_rate;     /* double: "none" is 0 */
value_parser value_yes_no;   /* bool */
value_parser value_word;     /* an enum */

/* const char * */
value_parser value_text;
value_parser value_redis_url;
value_parser value_database_url;
value_parser value_http_url;
value_parser value_address;
value_parser value_queue;
value_parser value_cron;
value_parser value_zone;
value_parser value_json;

/* struct selector_setting */
value_parser value_selectors;
value_parser value_selector;

/* struct strings */
value_parser value_patterns;
value_parser value_header;
value_parser value_header_file;

value_parser value_secret_file; /* struct hw_verifier */

/* For the names of queues, endpoints and schedules. */
int check_name(const char *name, struct error *err);

#endif
