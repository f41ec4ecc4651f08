#include "drainer/cli/print.h"

#include <stdlib.h>

#include "drainer/base/number.h"
#include "drainer/cli/output.h"
#include "drainer/inspect/findings.h"

enum { MARGIN = 9 };

void print_count(int64_t count, const char *one, const char *many)
{
    struct buffer text = { 0 };

    format_count(&text, count);
    printf("%s %s", text.data, count == 1 ? one : many);
    buffer_free(&text);
}

void print_json_line(const json_t *value)
{
    char *line = json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII
                                       | JSON_REAL_PRECISION(15));

    puts(line);
    free(line);
}

static void print_more(const json_t *one, const char *name)
{
    if (fact_text(one, name) != NULL) {
        printf("%*s%s: ", MARGIN, "", name);
        print_text(stdout, TONE_PLAIN, hw_cstr(fact_text(one, name)));
        putchar('\n');
    }
}

void print_findings(const json_t *list)
{
    static const enum tone tones[] = { [LEVEL_OK] = TONE_GOOD,
                                       [LEVEL_WARNING] = TONE_WARNING,
                                       [LEVEL_PROBLEM] = TONE_BAD };
    json_t *one;

    for (size_t i = 0; (one = json_array_get(list, i)) != NULL; i++) {
        struct hw_str level = hw_cstr(fact_text(one, "level"));

        print_text(stdout, tones[finding_level(one)], level);
        printf("%*s", MARGIN - (int) level.len, "");
        print_text(stdout, TONE_HEADING, hw_cstr(fact_text(one, "subject")));
        fputs(": ", stdout);
        print_text(stdout, TONE_PLAIN, hw_cstr(fact_text(one, "text")));
        putchar('\n');
        print_more(one, "error");
        print_more(one, "fix");
    }
}
