#include "drainer/base/failure.h"

/* Each cause is a prefix, and the first row that has it decides. */
static const struct {
    enum failure_kind kind;
    unsigned sites;
    const char *causes;
} kinds[] = {
    { FAILURE_UNREACHABLE, IN_CALL, CAUSE_UNSENT },
    { FAILURE_POSTPONED, IN_CALL, "429 " CAUSE_RETRY_AFTER },
    { FAILURE_DOUBTFUL, IN_CALL, "502 503 504 " CAUSE_RESET },
    { FAILURE_DOUBTFUL, IN_STORE | IN_APPLY, TRANSIENT_SQLSTATES },
    /* A missing right, table, column, function or schema. */
    { FAILURE_DOUBTFUL, IN_STORE | IN_APPLY, "42501 42P01 42703 42883 3F000" },
    /* A timeout, or a null in a NOT NULL column. */
    { FAILURE_DOUBTFUL, IN_STORE, "57014 23502" },
};

bool failure_interrupts(const char *cause)
{
    return code_in(cause, "57014 55P03 40P01 08006");
}

static enum failure_kind kind_of(enum site site, const char *cause)
{
    for (size_t i = 0; i < HW_COUNT(kinds); i++) {
        if ((kinds[i].sites & site) != 0 && code_in(cause, kinds[i].causes)) {
            return kinds[i].kind;
        }
    }
    return FAILURE_REJECTED;
}

struct failure failure_judge(enum site site, const char *cause,
                             struct tries tries, int64_t attempts_max,
                             struct backoff backoff)
{
    struct failure failure = {
        .kind = kind_of(site, cause),
        .alone = failure_interrupts(cause),
    };

    if (failure.alone && !tries.alone) {
        return (struct failure){ FAILURE_INTERRUPTED, .alone = true };
    }
    if (failure.kind == FAILURE_REJECTED
        || (failure.kind == FAILURE_DOUBTFUL && tries.others_succeeded)) {
        failure.attempt = tries.spent + 1;
        failure.dead = failure.attempt >= attempts_max;
    }
    /* What cannot be reached backs off as a whole, not event by event. */
    if (failure.kind != FAILURE_UNREACHABLE && !failure.dead) {
        failure.delay_ms = backoff_ms(backoff, (int) tries.spent + 1);
    }
    return failure;
}

void failure_log(const struct failure *failure, struct subject subject,
                 const struct error *why)
{
    const char *what = "failed, will retry";

    if (failure->dead) {
        what = subject.destination != NULL ? "dead" : "dead-lettered";
    } else if (failure->kind == FAILURE_INTERRUPTED) {
        what = "set aside, to be tried alone";
    } else if (failure->attempt == 0) {
        what = failure->kind == FAILURE_UNREACHABLE
                   ? "the destination is down"
                   : "failed at no cost, will retry";
        subject.id = hw_str(NULL, 0);
    }
    log_error(&subject, what, why);
}

const char *failure_name(enum failure_kind kind)
{
    static const char *const names[] = {
        [FAILURE_INTERRUPTED] = "",
        [FAILURE_UNREACHABLE] = "unreachable",
        [FAILURE_POSTPONED] = "postponed",
        [FAILURE_DOUBTFUL] = "doubtful",
        [FAILURE_REJECTED] = "rejected",
    };

    return names[kind];
}
