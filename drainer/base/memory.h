/*
 * Allocation that cannot fail: a drainer out of memory aborts, which loses
 * nothing, since it acknowledges only what is committed.
 */

#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include <stdarg.h>

#include "common/str.h"
#include "drainer/base/error.h"

void *xcalloc(size_t count, size_t size);
void *xrealloc(void *memory, size_t size);
char *xstrdup(const char *text);

/* Many allocations, freed together. Starts zeroed. */
struct arena {
    struct arena_block *blocks;
};

/* Aligned for any type. arena_alloc() leaves the bytes as they are. */
void *arena_alloc(struct arena *arena, size_t size);
void *arena_calloc(struct arena *arena, size_t count, size_t size);
char *arena_string(struct arena *arena, struct hw_str text);
struct hw_str arena_copy(struct arena *arena, struct hw_str bytes);
char *arena_printf(struct arena *arena, const char *format, ...)
    HW_PRINTF(2, 3);

/*
 * For an array that starts NULL and grows by this call alone: returns it,
 * perhaps moved, with a zeroed place after its count items.
 */
void *arena_grow(struct arena *arena, void *items, size_t count, size_t size);

struct hw_pool arena_pool(struct arena *arena);
void arena_free(struct arena *arena);

/* Growing bytes, with a NUL after them once any are added. Starts zeroed. */
struct buffer {
    char *data;
    size_t len;
    size_t capacity;
};

/* Makes the buffer longer by len bytes, which the caller fills. */
char *buffer_extend(struct buffer *buffer, size_t len);
void buffer_append(struct buffer *buffer, const void *data, size_t len);
void buffer_printf(struct buffer *buffer, const char *format, ...)
    HW_PRINTF(2, 3);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list args)
    HW_PRINTF(2, 0);
void buffer_free(struct buffer *buffer);

/* Moves the text into the arena, and frees the buffer. */
char *buffer_keep(struct buffer *buffer, struct arena *arena);

static inline struct hw_str buffer_str(const struct buffer *buffer)
{
    return hw_str(buffer->len == 0 ? "" : buffer->data, buffer->len);
}

#endif
