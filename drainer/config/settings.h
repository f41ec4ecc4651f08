/* Every setting, declared once. docs/settings.md describes them. */

#ifndef CONFIG_SETTINGS_H
#define CONFIG_SETTINGS_H

#include "drainer/config/config.h"

/* Where in the file a setting may stand. */
enum scope { IN_TOP = 1, IN_QUEUE = 2, IN_ENDPOINT = 4, IN_SCHEDULE = 8 };

struct value;

struct setting {
    const char *name;
    unsigned scopes;
    bool inherited;
    bool required;
    bool repeats;

    /* In struct policy if inherited, else in the struct of its one scope. */
    size_t offset;

    int (*parse)(const struct value *value, void *field, struct error *err);
    const char *initial; /* as a user would write it */
    const char *min;     /* likewise */
    const char *max;
    const char *words; /* "a|b": the enum's values, in order */
};

/* Ends with { 0 }. */
extern const struct setting settings[];

/* Explains a name that is unknown, or belongs elsewhere. */
const struct setting *setting_find(const char *name, enum scope scope,
                                   struct error *err);

#endif
