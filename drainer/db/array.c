#include "drainer/db/array.h"

#include <inttypes.h>

static void start_element(struct array *array)
{
    buffer_append(&array->text, array->count++ == 0 ? "{" : ",", 1);
}

void array_add(struct array *array, struct hw_str value)
{
    size_t plain = 0;

    start_element(array);
    if (value.data == NULL) {
        buffer_append(&array->text, "NULL", 4);
        return;
    }
    buffer_append(&array->text, "\"", 1);
    for (size_t i = 0; i < value.len; i++) {
        if (value.data[i] == '"' || value.data[i] == '\\') {
            buffer_append(&array->text, value.data + plain, i - plain);
            buffer_append(&array->text, "\\", 1);
            plain = i;
        }
    }
    buffer_append(&array->text, value.data + plain, value.len - plain);
    buffer_append(&array->text, "\"", 1);
}

void array_add_int(struct array *array, int64_t value)
{
    start_element(array);
    buffer_printf(&array->text, "%" PRId64, value);
}

struct buffer array_finish(struct array *array)
{
    struct buffer literal = array->text;

    buffer_printf(&literal, array->count == 0 ? "{}" : "}");
    *array = (struct array){ 0 };
    return literal;
}
