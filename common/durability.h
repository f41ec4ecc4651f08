/*
 * Whether a Redis keeps what it has acknowledged, judged from its own answers.
 * Start from a zeroed struct, note what Redis says, then judge.
 */

#ifndef HW_DURABILITY_H
#define HW_DURABILITY_H

#include "common/str.h"

enum hw_safety { HW_SAFE, HW_UNSAFE, HW_SAFETY_UNKNOWN };

enum hw_durability_setting {
    HW_APPENDONLY,
    HW_APPENDFSYNC,
    HW_FSYNC_ON_REWRITE,
    HW_EVICTION,
    HW_DURABILITY_SETTINGS
};

enum {
    HW_DURABILITY_QUERY_WORDS = 3 + HW_DURABILITY_SETTINGS,
    HW_DURABILITY_TEXT_MAX = 512
};

struct hw_durability {
    bool known[HW_DURABILITY_SETTINGS];
    bool wrong[HW_DURABILITY_SETTINGS];

    /*
     * From INFO persistence. An AOF that was just switched on protects nothing
     * until its first rewrite has ended.
     */
    bool rewriting;
    bool no_base; /* no rewrite has ever ended */

    /* A replica may be set to take writes, and drops them when it syncs. */
    bool replica;
};

/* CONFIG GET, the name of each setting, and replicaof. */
extern const struct hw_str hw_durability_query[HW_DURABILITY_QUERY_WORDS];

/* Takes one pair of CONFIG GET's answer. Other settings are ignored. */
void hw_durability_note(struct hw_durability *facts, struct hw_str name,
                        struct hw_str value);

/* Takes INFO's answer, which tells of eviction but not of fsync. */
void hw_durability_note_info(struct hw_durability *facts, struct hw_str info);

/* With disk false ("trust") only eviction counts, and need not be known. */
enum hw_safety hw_durability_judge(const struct hw_durability *facts,
                                   bool disk);

/* For HW_UNSAFE: what is wrong, as "it does this, and that". Returns out. */
const char *hw_durability_problem(const struct hw_durability *facts, bool disk,
                                  char out[HW_DURABILITY_TEXT_MAX]);

/* For HW_UNSAFE: the Redis commands that mend it, between "; ". Returns out. */
const char *hw_durability_fix(const struct hw_durability *facts, bool disk,
                              char out[HW_DURABILITY_TEXT_MAX]);

#endif
