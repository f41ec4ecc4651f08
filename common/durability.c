#include "common/durability.h"

#include <stdio.h>

#include "common/text.h"

const struct hw_str hw_durability_query[HW_DURABILITY_QUERY_WORDS] = {
    HW_LITERAL("CONFIG"),
    HW_LITERAL("GET"),
    [2 + HW_APPENDONLY] = HW_LITERAL("appendonly"),
    [2 + HW_APPENDFSYNC] = HW_LITERAL("appendfsync"),
    [2 + HW_FSYNC_ON_REWRITE] = HW_LITERAL("no-appendfsync-on-rewrite"),
    [2 + HW_EVICTION] = HW_LITERAL("maxmemory-policy"),
    HW_LITERAL("replicaof"),
};

static const struct {
    const char *wanted;
    const char *problem;
} rules[HW_DURABILITY_SETTINGS] = {
    [HW_APPENDONLY] = { "yes", "keeps no append-only file" },
    [HW_APPENDFSYNC] = { "always", "replies before it has synced to disk" },
    [HW_FSYNC_ON_REWRITE] = { "no", "stops syncing during rewrites" },
    [HW_EVICTION] = { "noeviction", "may evict whole streams when full" },
};

static struct hw_str name_of(int setting)
{
    return hw_durability_query[2 + setting];
}

/* Redis's volatile-* policies spare keys without a TTL, and ours have none. */
static const char safe_policies[] =
    "noeviction volatile-lru volatile-lfu volatile-random "
    "volatile-ttl";

static void note(struct hw_durability *facts, int setting, struct hw_str value)
{
    facts->known[setting] = true;
    facts->wrong[setting] = setting == HW_EVICTION
                                ? hw_word_index(safe_policies, ' ', value) < 0
                                : !hw_str_is(value, rules[setting].wanted);
}

void hw_durability_note(struct hw_durability *facts, struct hw_str name,
                        struct hw_str value)
{
    for (int setting = 0; setting < HW_DURABILITY_SETTINGS; setting++) {
        if (hw_str_equal(name, name_of(setting))) {
            note(facts, setting, value);
        }
    }
    facts->replica |= hw_str_is(name, "replicaof") && value.len > 0;
}

void hw_durability_note_info(struct hw_durability *facts, struct hw_str info)
{
    struct hw_str line;

    while (hw_str_split(&info, '\n', &line)) {
        line = hw_str_trim(line);
        if (hw_str_skip(&line, "maxmemory_policy:")) {
            note(facts, HW_EVICTION, line);
        } else if (hw_str_is(line, "aof_rewrite_in_progress:1")
                   || hw_str_is(line, "aof_rewrite_scheduled:1")) {
            facts->rewriting = true;
        }
        facts->no_base |= hw_str_is(line, "aof_base_size:0");
        facts->replica |= hw_str_is(line, "role:slave");
    }
}

static bool at_fault(const struct hw_durability *facts, bool disk, int setting)
{
    return facts->wrong[setting] && (disk || setting == HW_EVICTION);
}

enum hw_safety hw_durability_judge(const struct hw_durability *facts, bool disk)
{
    enum hw_safety safety = HW_SAFE;

    for (int setting = 0; setting < HW_DURABILITY_SETTINGS; setting++) {
        if (at_fault(facts, disk, setting)) {
            return HW_UNSAFE;
        }
        if (disk && !facts->known[setting]) {
            safety = HW_SAFETY_UNKNOWN;
        }
    }
    return safety;
}

const char *hw_durability_problem(const struct hw_durability *facts, bool disk,
                                  char out[HW_DURABILITY_TEXT_MAX])
{
    int len = 0;

    out[0] = '\0';
    for (int setting = 0; setting < HW_DURABILITY_SETTINGS; setting++) {
        if (at_fault(facts, disk, setting)) {
            len += snprintf(out + len, (size_t) (HW_DURABILITY_TEXT_MAX - len),
                            "%s %s", len == 0 ? "it" : ", and",
                            rules[setting].problem);
        }
    }
    return out;
}

const char *hw_durability_fix(const struct hw_durability *facts, bool disk,
                              char out[HW_DURABILITY_TEXT_MAX])
{
    int len = 0;

    for (int setting = 0; setting < HW_DURABILITY_SETTINGS; setting++) {
        if (at_fault(facts, disk, setting)) {
            len += snprintf(out + len, (size_t) (HW_DURABILITY_TEXT_MAX - len),
                            "CONFIG SET %s %s; ", name_of(setting).data,
                            rules[setting].wanted);
        }
    }

    /* In this order: with only its file edited, Redis restarts empty. */
    snprintf(out + len, (size_t) (HW_DURABILITY_TEXT_MAX - len),
             "CONFIG REWRITE");
    return out;
}
