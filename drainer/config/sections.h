/* An INI file as it is written: its sections and their lines. */

#ifndef CONFIG_SECTIONS_H
#define CONFIG_SECTIONS_H

#include "drainer/base/memory.h"

struct assignment {
    const char *name; /* in lower case, with _ for - */
    const char *value;
    int line;
};

/* [KIND NAME], or, with both NULL, what comes before the first heading. */
struct section {
    const char *kind;
    const char *name;
    int line;
    struct assignment *assignments;
    size_t count;
};

struct sections {
    struct section *items; /* the top of the file, then one for each heading */
    size_t count;
};

/* A NULL path is an empty file. Errors start with PATH:LINE. */
int sections_read(const char *path, struct arena *arena,
                  struct sections *sections, struct error *err);

/* The section's first line that sets name, or NULL. */
const struct assignment *section_find(const struct section *section,
                                      const char *name);

#endif
