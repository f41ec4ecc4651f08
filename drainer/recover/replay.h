/* Delivering stored events again, or to a destination that never got them. */

#ifndef RECOVER_REPLAY_H
#define RECOVER_REPLAY_H

#include "drainer/recover/record.h"

struct replay {
    struct servers *servers;
    struct filter *filter;
    bool only_missing;
    bool dry_run;

    /* Committed so far, even if it fails. */
    int64_t again;
    int64_t first_time;
};

int replay_run(struct replay *replay, struct error *err);

#endif
