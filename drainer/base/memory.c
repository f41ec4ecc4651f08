#include "drainer/base/memory.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { BLOCK_BYTES_MIN = 4096, BLOCK_BYTES_MAX = 64 * 1024 };

struct arena_block {
    struct arena_block *next;
    size_t used;
    size_t size;
    alignas(max_align_t) char bytes[];
};

static _Noreturn void out_of_memory(void)
{
    fputs("error: out of memory\n", stderr);
    abort();
}

static void *checked(void *memory)
{
    if (memory == NULL) {
        out_of_memory();
    }
    return memory;
}

void *xcalloc(size_t count, size_t size)
{
    return checked(count == 0 || size == 0 ? calloc(1, 1)
                                           : calloc(count, size));
}

void *xrealloc(void *memory, size_t size)
{
    return checked(realloc(memory, size == 0 ? 1 : size));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

static struct arena_block *add_block(struct arena *arena, size_t needed)
{
    struct arena_block **place = &arena->blocks;
    struct arena_block *block;
    size_t size = *place == NULL ? BLOCK_BYTES_MIN : 2 * (*place)->size;

    if (size > BLOCK_BYTES_MAX) {
        size = BLOCK_BYTES_MAX;
    }
    /* A large piece gets its own block, behind the one being filled. */
    if (needed > size / 4) {
        size = needed;
        place = *place == NULL ? place : &(*place)->next;
    }
    block = xrealloc(NULL, sizeof(*block) + size);
    *block = (struct arena_block){ .next = *place, .size = size };
    *place = block;
    return block;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    struct arena_block *block = arena->blocks;

    if (size > SIZE_MAX / 2) {
        out_of_memory();
    }
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (block == NULL || block->size - block->used < size) {
        block = add_block(arena, size);
    }
    block->used += size;
    return block->bytes + block->used - size;
}

void *arena_calloc(struct arena *arena, size_t count, size_t size)
{
    size_t total;

    if (__builtin_mul_overflow(count, size, &total)) {
        out_of_memory();
    }
    return memset(arena_alloc(arena, total), 0, total);
}

char *arena_string(struct arena *arena, struct hw_str text)
{
    char *copy = arena_alloc(arena, text.len + 1);

    if (text.len > 0) {
        memcpy(copy, text.data, text.len);
    }
    copy[text.len] = '\0';
    return copy;
}

struct hw_str arena_copy(struct arena *arena, struct hw_str bytes)
{
    return hw_str(bytes.data == NULL ? NULL : arena_string(arena, bytes),
                  bytes.len);
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    struct buffer text = { 0 };
    va_list args;

    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    return buffer_keep(&text, arena);
}

void *arena_grow(struct arena *arena, void *items, size_t count, size_t size)
{
    if (count == 0) {
        return arena_calloc(arena, 1, size);
    }
    /* It is full when its count is a power of two. */
    if ((count & (count - 1)) != 0) {
        return items;
    }
    return memcpy(arena_calloc(arena, 2 * count, size), items, count * size);
}

static void *pool_alloc(void *arena, size_t size)
{
    return arena_alloc(arena, size);
}

struct hw_pool arena_pool(struct arena *arena)
{
    return (struct hw_pool){ pool_alloc, arena };
}

void arena_free(struct arena *arena)
{
    while (arena->blocks != NULL) {
        struct arena_block *block = arena->blocks;

        arena->blocks = block->next;
        free(block);
    }
}

/* Makes room for len more bytes and a NUL. */
static void reserve(struct buffer *buffer, size_t len)
{
    if (len > SIZE_MAX / 4) {
        out_of_memory();
    }
    if (buffer->data == NULL || buffer->capacity - buffer->len <= len) {
        size_t needed = buffer->len + len + 128;

        buffer->capacity =
            needed > 2 * buffer->capacity ? needed : 2 * buffer->capacity;
        buffer->data = xrealloc(buffer->data, buffer->capacity);
    }
}

char *buffer_extend(struct buffer *buffer, size_t len)
{
    reserve(buffer, len);
    buffer->len += len;
    buffer->data[buffer->len] = '\0';
    return buffer->data + buffer->len - len;
}

void buffer_append(struct buffer *buffer, const void *data, size_t len)
{
    char *end = buffer_extend(buffer, len);

    if (len > 0) {
        memcpy(end, data, len);
    }
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    buffer_vprintf(buffer, format, args);
    va_end(args);
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list args)
{
    size_t room;
    int len;
    va_list again;

    reserve(buffer, 0);
    room = buffer->capacity - buffer->len;
    va_copy(again, args);
    len = vsnprintf(buffer->data + buffer->len, room, format, again);
    va_end(again);
    if (len < 0) {
        out_of_memory();
    }
    if ((size_t) len < room) {
        buffer->len += (size_t) len;
    } else {
        vsnprintf(buffer_extend(buffer, (size_t) len), (size_t) len + 1, format,
                  args);
    }
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){ 0 };
}

char *buffer_keep(struct buffer *buffer, struct arena *arena)
{
    char *kept = arena_string(arena, buffer_str(buffer));

    buffer_free(buffer);
    return kept;
}
