#include "common/entry.h"

#include "common/text.h"

const struct hw_str hw_field_names[HW_FIELD_COUNT] = {
    [HW_FIELD_ID] = HW_LITERAL("id"),
    [HW_FIELD_TYPE] = HW_LITERAL("type"),
    [HW_FIELD_HEADERS] = HW_LITERAL("headers"),
    [HW_FIELD_JOB] = HW_LITERAL("job"),
    [HW_FIELD_BODY] = HW_LITERAL("body"),
};

bool hw_queue_name_valid(struct hw_str name)
{
    return name.len <= HW_QUEUE_NAME_MAX && hw_is_word(name, "_.-");
}
