#include "drainer/base/file.h"

#include <errno.h>
#include <stdio.h>

#include "common/secrets.h"

void strings_add(struct strings *strings, struct arena *arena,
                 struct hw_str text)
{
    strings->items = arena_grow(arena, strings->items, strings->count,
                                sizeof(*strings->items));
    strings->items[strings->count++] = arena_string(arena, text);
}

/* Returns 0 or an errno. */
static int read_all(FILE *file, size_t bytes_max, struct buffer *bytes)
{
    char piece[16 * 1024];
    size_t len;

    while ((len = fread(piece, 1, sizeof(piece), file)) > 0) {
        if (len > bytes_max - bytes->len) {
            return EFBIG;
        }
        buffer_append(bytes, piece, len);
    }
    return ferror(file) ? errno : 0;
}

int file_read(const char *path, size_t bytes_max, struct arena *arena,
              struct hw_str *contents, struct error *err)
{
    struct buffer bytes = { 0 };
    /* Not opened afresh: another user's pipe (sudo) or a socket refuses. */
    FILE *file = strcmp(path, "/dev/stdin") == 0 ? stdin : fopen(path, "re");
    int failure = errno;

    if (file != NULL) {
        failure = read_all(file, bytes_max, &bytes);
        if (file != stdin) {
            fclose(file);
        }
    }
    *contents = hw_str(arena_string(arena, buffer_str(&bytes)), bytes.len);
    buffer_free(&bytes);
    if (failure == EFBIG) {
        return error_set(err, "cannot read %s: it is over %zu bytes", path,
                         bytes_max);
    }
    if (failure != 0) {
        return error_set(err, "cannot read %s: %s", path, strerror(failure));
    }
    return 0;
}

int file_secrets(const char *path, struct arena *arena, struct strings *secrets,
                 struct error *err)
{
    struct hw_str rest;
    struct hw_str line;
    struct hw_error problem;

    if (file_read(path, SMALL_FILE_BYTES_MAX, arena, &rest, err) != 0) {
        return -1;
    }
    if (!hw_secrets_open(&rest, &problem)) {
        return error_set(err, "cannot use %s: %s", path, problem.text);
    }
    while (hw_secrets_next(&rest, &line)) {
        strings_add(secrets, arena, line);
    }
    return 0;
}
