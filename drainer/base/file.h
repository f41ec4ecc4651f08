/* Reading a file whole, into an arena. Pipes, such as /dev/stdin, work too. */

#ifndef BASE_FILE_H
#define BASE_FILE_H

#include "drainer/base/memory.h"

/* Far above any file of settings or secrets. */
enum { SMALL_FILE_BYTES_MAX = 16 * 1024 * 1024 };

struct strings {
    const char **items;
    size_t count;
};

void strings_add(struct strings *strings, struct arena *arena,
                 struct hw_str text);

/* A longer file than bytes_max is an error. A NUL follows the contents. */
int file_read(const char *path, size_t bytes_max, struct arena *arena,
              struct hw_str *contents, struct error *err);

/* Adds the file's lines, trimmed. At least one must not be blank. */
int file_secrets(const char *path, struct arena *arena, struct strings *secrets,
                 struct error *err);

#endif
