#include "drainer/cli/print_event.h"

#include <stdlib.h>

#include "common/time.h"
#include "drainer/cli/output.h"

enum { MARGIN = 13 };

static void print_value(const json_t *value)
{
    char *text = NULL;

    if (json_is_string(value)) {
        print_text(stdout, TONE_PLAIN,
                   hw_str(json_string_value(value), json_string_length(value)));
    } else {
        text = json_dumps(value, JSON_ENCODE_ANY);
        print_text(stdout, TONE_PLAIN, hw_cstr(text));
    }
    free(text);
}

void print_history(const json_t *history)
{
    static const char *const parts[] = { "action", "error", "response" };
    char at[TIMESTAMP_SIZE];
    json_t *note;

    for (size_t i = 0; (note = json_array_get(history, i)) != NULL; i++) {
        int64_t us = 0;

        hw_time_parse(hw_cstr(fact_text(note, "at")), &us);
        printf("%*s%s", MARGIN, "", timestamp_text(us / 1000, at));
        if (fact_int(note, "status") != 0 && !fact_text(note, "error")) {
            printf("  HTTP %d", (int) fact_int(note, "status"));
        }
        for (size_t n = 0; n < HW_COUNT(parts); n++) {
            if (json_object_get(note, parts[n]) != NULL) {
                fputs("  ", stdout);
                print_value(json_object_get(note, parts[n]));
            }
        }
        putchar('\n');
    }
}

void print_members(const json_t *event, const char *const *names)
{
    for (; *names != NULL; names++) {
        const json_t *value = json_object_get(event, *names);

        if (value == NULL || json_is_null(value)) {
            continue;
        }
        print_text(stdout, TONE_HEADING, hw_cstr(*names));
        printf("%*s", MARGIN - (int) strlen(*names), "");
        print_value(value);
        putchar('\n');
    }
}
