#include "drainer/cli/report.h"

#include <math.h>
#include <stdlib.h>

#include "drainer/base/number.h"
#include "drainer/base/text.h"

enum { GAP = 2 };

static void format_number(struct buffer *out, enum cell cell,
                          const json_t *value)
{
    int64_t whole = json_is_integer(value) ? json_integer_value(value)
                                           : llround(json_real_value(value));

    switch (cell) {
    case CELL_TEXT:
        buffer_printf(out, "%lld", (long long) whole);
        break;
    case CELL_COUNT:
        format_count(out, whole);
        break;
    case CELL_BYTES:
        format_bytes(out, whole);
        break;
    case CELL_DURATION:
        format_duration(out, whole);
        break;
    case CELL_PERCENT:
        /* Rounded down, so that 100% means all. */
        buffer_printf(out, "%.1f%%",
                      floor(json_number_value(value) * 1000 + 1e-9) / 10);
        break;
    }
}

/* Replaces *out with a row's cell, or the title. Returns its width. */
static size_t format_cell(struct buffer *out, const struct column *column,
                          const json_t *row)
{
    const json_t *value = json_object_get(row, column->key);

    out->len = 0;
    if (row == NULL) {
        return text_escape(out, hw_cstr(column->title));
    }
    if (json_is_string(value)) {
        return text_escape(
            out, hw_str(json_string_value(value), json_string_length(value)));
    }
    if (json_is_number(value)) {
        format_number(out, column->cell, value);
    } else if (json_is_boolean(value)) {
        buffer_printf(out, "%s", json_is_true(value) ? "yes" : "no");
    } else {
        buffer_printf(out, "-");
    }
    return out->len;
}

/* Figures go to the right of their width. Returns the spaces left to fill. */
static size_t print_cell(FILE *out, const struct column *column,
                         const json_t *row, size_t width, bool right)
{
    struct buffer text = { 0 };
    size_t taken = format_cell(&text, column, row);
    size_t spare = width > taken ? width - taken : 0;
    enum tone tone = TONE_HEADING;

    if (row != NULL) {
        tone = column->tone == NULL ? TONE_PLAIN : column->tone(row);
    }
    fprintf(out, "%*s", right ? (int) spare : 0, "");
    print_text(out, tone, buffer_str(&text));
    buffer_free(&text);
    return right ? 0 : spare;
}

static void print_row(FILE *out, const struct column *columns,
                      const json_t *row, const size_t *widths)
{
    size_t fill = 0;

    for (size_t i = 0; columns[i].key != NULL; i++) {
        fprintf(out, "%*s", (int) fill, "");
        fill = GAP
               + print_cell(out, &columns[i], row, widths[i],
                            columns[i].cell != CELL_TEXT);
    }
    fputc('\n', out);
}

static void print_table(FILE *out, const struct column *columns,
                        const json_t *rows)
{
    struct buffer text = { 0 };
    size_t count = 0;
    size_t *widths;

    while (columns[count].key != NULL) {
        count++;
    }
    widths = xcalloc(count, sizeof(*widths));
    for (size_t i = 0; i < count; i++) {
        widths[i] = format_cell(&text, &columns[i], NULL);
        for (size_t n = 0; n < json_array_size(rows); n++) {
            size_t width =
                format_cell(&text, &columns[i], json_array_get(rows, n));

            widths[i] = width > widths[i] ? width : widths[i];
        }
    }
    print_row(out, columns, NULL, widths);
    for (size_t n = 0; n < json_array_size(rows); n++) {
        print_row(out, columns, json_array_get(rows, n), widths);
    }
    buffer_free(&text);
    free(widths);
}

static void print_list(FILE *out, const struct column *columns,
                       const json_t *object)
{
    size_t width = 0;

    for (const struct column *column = columns; column->key != NULL; column++) {
        width = strlen(column->title) > width ? strlen(column->title) : width;
    }
    for (const struct column *column = columns; column->key != NULL; column++) {
        size_t fill = GAP + print_cell(out, column, NULL, width, false);

        fprintf(out, "%*s", (int) fill, "");
        print_cell(out, column, object, 0, false);
        fputc('\n', out);
    }
}

void report_print(FILE *out, const json_t *report,
                  const struct report_part *parts, bool as_json)
{
    const char *separator = "";

    if (as_json) {
        /* jansson leaves U+0080 to U+009F alone, and terminals obey them. */
        json_dumpf(report, out,
                   JSON_INDENT(2) | JSON_ENSURE_ASCII
                       | JSON_REAL_PRECISION(15));
        fputc('\n', out);
        return;
    }
    for (; parts->key != NULL; parts++) {
        const json_t *part = json_object_get(report, parts->key);
        bool empty = !json_is_object(part) && json_array_size(part) == 0;

        if (empty && parts->if_empty == NULL) {
            continue;
        }
        fputs(separator, out);
        separator = "\n";
        if (empty) {
            fprintf(out, "%s\n", parts->if_empty);
        } else if (json_is_array(part)) {
            print_table(out, parts->columns, part);
        } else {
            print_list(out, parts->columns, part);
        }
    }
}
