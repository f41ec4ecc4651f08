#include "common/entry.h"

const struct hw_str hw_field_names[HW_FIELD_COUNT] = {
    [HW_FIELD_ID] = HW_LITERAL("id"),
    [HW_FIELD_TYPE] = HW_LITERAL("type"),
    [HW_FIELD_HEADERS] = HW_LITERAL("headers"),
    [HW_FIELD_JOB] = HW_LITERAL("job"),
    [HW_FIELD_BODY] = HW_LITERAL("body"),
};

bool hw_queue_name_valid(struct hw_str name)
{
    for (size_t i = 0; i < name.len; i++) {
        char c = name.data[i];

        if (!((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')
              || (c >= '0' && c <= '9') || c == '_' || c == '.' || c == '-')) {
            return false;
        }
    }
    return name.len > 0 && name.len <= HW_QUEUE_NAME_MAX;
}
