/* Borrowed bytes, and the allocator that shared code asks for more. */

#ifndef HW_STR_H
#define HW_STR_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <strings.h>

/* Any bytes, not NUL-terminated. A NULL data means "absent". */
struct hw_str {
    const char *data;
    size_t len;
};

/*
 * Hands out memory that its owner frees all at once: a request's pool in
 * nginx, a batch's arena in the drainer. alloc() may return NULL.
 */
struct hw_pool {
    void *(*alloc)(void *owner, size_t size);
    void *owner;
};

#define HW_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Initializes a struct hw_str from a string literal. */
#define HW_LITERAL(text)                                                       \
    {                                                                          \
        (text), sizeof(text) - 1                                               \
    }

static inline void *hw_alloc(const struct hw_pool *pool, size_t size)
{
    return pool->alloc(pool->owner, size);
}

static inline struct hw_str hw_str(const char *data, size_t len)
{
    return (struct hw_str){ data, len };
}

static inline struct hw_str hw_cstr(const char *text)
{
    return hw_str(text, text == NULL ? 0 : strlen(text));
}

static inline bool hw_str_equal(struct hw_str a, struct hw_str b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

/* As memcmp(), and the shorter first if they tie. Neither may be absent. */
static inline int hw_str_compare(struct hw_str a, struct hw_str b)
{
    int order = memcmp(a.data, b.data, a.len < b.len ? a.len : b.len);

    return order != 0 ? order : (a.len > b.len) - (a.len < b.len);
}

static inline bool hw_str_is(struct hw_str s, const char *text)
{
    return hw_str_equal(s, hw_cstr(text));
}

static inline bool hw_str_is_nocase(struct hw_str s, const char *text)
{
    return s.len == strlen(text)
           && (s.len == 0 || strncasecmp(s.data, text, s.len) == 0);
}

/* Moves *s past prefix, if it starts with it. */
static inline bool hw_str_skip(struct hw_str *s, const char *prefix)
{
    size_t len = strlen(prefix);

    if (s->len < len || (len > 0 && memcmp(s->data, prefix, len) != 0)) {
        return false;
    }
    if (len > 0) {
        *s = hw_str(s->data + len, s->len - len);
    }
    return true;
}

/*
 * Takes what precedes the next separator out of *rest. Returns false once
 * the last piece is taken, so "a," has the pieces "a" and "".
 */
static inline bool hw_str_split(struct hw_str *rest, char separator,
                                struct hw_str *piece)
{
    const char *end;

    if (rest->data == NULL) {
        return false;
    }
    end = memchr(rest->data, separator, rest->len);
    if (end == NULL) {
        *piece = *rest;
        *rest = hw_str(NULL, 0);
    } else {
        *piece = hw_str(rest->data, (size_t) (end - rest->data));
        *rest = hw_str(end + 1, rest->len - piece->len - 1);
    }
    return true;
}

static inline bool hw_is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static inline struct hw_str hw_str_trim(struct hw_str s)
{
    while (s.len > 0 && hw_is_space(s.data[0])) {
        s = hw_str(s.data + 1, s.len - 1);
    }
    while (s.len > 0 && hw_is_space(s.data[s.len - 1])) {
        s.len--;
    }
    return s;
}

#endif
