/* Building text in a pool, checking text, and error messages. */

#ifndef HW_TEXT_H
#define HW_TEXT_H

#include <stdint.h>

#include "common/str.h"

#define HW_PRINTF(text, first) __attribute__((format(printf, text, first)))

/* The arguments of a "%.*s" that shows the start of a user's text. */
#define HW_SHOW(s) (int) ((s).len < 64 ? (s).len : 64), (s).len ? (s).data : ""

/* U+FFFD, which stands for what is not a character. */
#define HW_REPLACEMENT "\xEF\xBF\xBD"
#define HW_BOM "\xEF\xBB\xBF"

/* A cause and its fix, in one line without a final full stop. */
struct hw_error {
    char text[320];
};

#define HW_OUT_OF_MEMORY "out of memory"

/* Sets *err. Returns false, so that callers can return it. */
bool hw_fail(struct hw_error *err, const char *format, ...) HW_PRINTF(2, 3);

/*
 * Growing text. Start with { .pool = pool }. Running out of memory is
 * remembered, so only hw_text_str() needs checking.
 */
struct hw_text {
    const struct hw_pool *pool;
    char *data;
    size_t len;
    size_t capacity;
    bool failed;
};

/* Room for len more bytes at the end, not yet counted in text->len, or NULL. */
char *hw_text_reserve(struct hw_text *text, size_t len);
void hw_text_add(struct hw_text *text, struct hw_str more);
void hw_text_printf(struct hw_text *text, const char *format, ...)
    HW_PRINTF(2, 3);

static inline void hw_text_puts(struct hw_text *text, const char *more)
{
    hw_text_add(text, hw_cstr(more));
}

/* Absent if memory ran out. */
struct hw_str hw_text_str(const struct hw_text *text);

/* A copy with a NUL after it; absent if memory runs out. */
struct hw_str hw_copy(const struct hw_pool *pool, struct hw_str bytes);

/* Zeroed memory from the pool, or NULL. */
void *hw_calloc(const struct hw_pool *pool, size_t count, size_t size);

static inline bool hw_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool hw_is_alnum(char c)
{
    return hw_is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static inline bool hw_is_surrogate(unsigned code)
{
    return code >= 0xD800 && code <= 0xDFFF;
}

/* The length of the UTF-8 character that s starts with; 0 if there is none. */
size_t hw_utf8_length(struct hw_str s);
bool hw_utf8_valid(struct hw_str s);

/* Whether s is UTF-8 without control characters. */
bool hw_is_text(struct hw_str s);

/* Whether s is one or more letters, digits and characters of `punctuation`. */
bool hw_is_word(struct hw_str s, const char *punctuation);

static inline bool hw_is_header_name(struct hw_str s)
{
    return hw_is_word(s, "!#$%&'*+-.^_`|~");
}

/* The place (from 0) of a word in a list, in any letter case; or -1. */
int hw_word_index(const char *list, char separator, struct hw_str wanted);

/* One to 18 digits, and nothing else. */
bool hw_integer_parse(struct hw_str text, int64_t *number);

#endif
