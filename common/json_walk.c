/* Walking a container: each name and each value is a scan of its own. */

#include "common/json.h"

enum state { BETWEEN, IN_NAME, AFTER_NAME, IN_VALUE };

void hw_json_walk_init(struct hw_json_walk *walk, struct hw_str container)
{
    walk->name = walk->value = walk->rest = hw_str(NULL, 0);
    walk->in_object = hw_json_is(container, '{');
    walk->state = BETWEEN;
    if (walk->in_object || hw_json_is(container, '[')) {
        walk->rest = hw_str(container.data + 1, container.len - 1);
    }
}

/* Passes spaces and punctuation. At a closing bracket the scan finds none. */
static enum hw_step start_scan(struct hw_json_walk *walk, size_t *budget)
{
    struct hw_str *rest = &walk->rest;

    while (rest->len > 0
           && (hw_is_space(rest->data[0]) || rest->data[0] == ','
               || rest->data[0] == ':')) {
        if (hw_spend(budget, 1) == 0) {
            return HW_AGAIN;
        }
        *rest = hw_str(rest->data + 1, rest->len - 1);
    }
    hw_json_scan_init(&walk->scan, *rest, NULL, 0);
    walk->scan.first_only = true;
    walk->state =
        walk->in_object && walk->state == BETWEEN ? IN_NAME : IN_VALUE;
    return HW_DONE;
}

enum hw_step hw_json_walk_run(struct hw_json_walk *walk, size_t *budget)
{
    for (;;) {
        struct hw_str found;
        const char *after;

        if (((walk->state == BETWEEN || walk->state == AFTER_NAME)
             && start_scan(walk, budget) == HW_AGAIN)
            || hw_json_scan_run(&walk->scan, budget) == HW_AGAIN) {
            return HW_AGAIN;
        }
        found = walk->scan.value;
        if (found.data == NULL) {
            hw_json_walk_init(walk, found);
            return HW_DONE;
        }
        after = found.data + found.len;
        walk->rest =
            hw_str(after, walk->rest.len - (size_t) (after - walk->rest.data));
        if (walk->state == IN_VALUE) {
            walk->value = found;
            walk->state = BETWEEN;
            return HW_DONE;
        }
        walk->name = found;
        walk->state = AFTER_NAME;
    }
}

bool hw_json_next(struct hw_json_walk *walk)
{
    size_t budget = SIZE_MAX;

    hw_json_walk_run(walk, &budget);
    return walk->value.data != NULL;
}
