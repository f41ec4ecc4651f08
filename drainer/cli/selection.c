#include "drainer/cli/selection.h"

#include "common/time.h"
#include "drainer/base/number.h"

int selection_time(const struct invocation *call, const char *name, int64_t *ms,
                   struct error *err)
{
    struct hw_str text = hw_cstr(cli_value(call, name));
    int64_t value;

    if (text.data == NULL) {
        return EXIT_FINE;
    }
    if (hw_duration_parse(text, &value)) {
        value = wall_ms() - value;
    } else if (hw_time_parse(text, &value)) {
        value /= 1000;
    } else {
        error_set(err, "--%s: \"%.64s\" is not a time", name, text.data);
        error_hint(err, "write an age such as 90m or 7d, or a time such as "
                        "2027-09-30T08:00:00Z");
        return EXIT_USAGE;
    }
    *ms = max_i64(value, 1);
    return EXIT_FINE;
}

int selection_read(const struct invocation *call, size_t first,
                   struct filter *filter, struct arena *arena,
                   struct error *err)
{
    const char *type;

    *filter = (struct filter){ .error = cli_value(call, "error") };
    if (target_parse(&filter->target, call->arguments[first], arena, err) != 0
        || selection_time(call, "since", &filter->since_ms, err) != EXIT_FINE
        || selection_time(call, "until", &filter->until_ms, err) != EXIT_FINE) {
        return EXIT_USAGE;
    }
    /* An unset shell variable must not come to mean "all". */
    if (filter->error != NULL && filter->error[0] == '\0') {
        return cli_usage(call, err, "--error is empty");
    }
    for (size_t n = 0; (type = cli_nth(call, "type", n)) != NULL; n++) {
        strings_add(&filter->types, arena, hw_cstr(type));
    }
    for (size_t i = first + 1; i < call->argument_count; i++) {
        if (call->arguments[i][0] == '\0') {
            return cli_usage(call, err, "an id is empty");
        }
        filter_add_id(filter, call->arguments[i]);
    }
    if (filter->ids != NULL && cli_flag(call, "all")) {
        return cli_usage(call, err, "--all and ids do not go together");
    }
    return EXIT_FINE;
}

bool selection_is_given(const struct invocation *call,
                        const struct filter *filter)
{
    return cli_flag(call, "all") || filter->ids != NULL
           || filter->types.count > 0 || filter->error != NULL
           || filter->since_ms != 0 || filter->until_ms != 0;
}
