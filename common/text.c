#include "common/text.h"

#include <stdarg.h>
#include <stdio.h>

enum { FIRST_CAPACITY = 128 };

bool hw_fail(struct hw_error *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(err->text, sizeof(err->text), format, args);
    va_end(args);

    /* It may quote a user's text, and goes to a log or a terminal. */
    for (struct hw_str rest = hw_cstr(err->text); rest.len > 0;) {
        size_t len = hw_utf8_length(rest);

        if (len == 0 || !hw_is_text(hw_str(rest.data, len))) {
            err->text[rest.data - err->text] = '?';
            len = 1;
        }
        rest = hw_str(rest.data + len, rest.len - len);
    }
    return false;
}

char *hw_text_reserve(struct hw_text *text, size_t len)
{
    size_t capacity = text->data == NULL ? FIRST_CAPACITY : text->capacity * 2;
    char *data;

    if (text->failed) {
        return NULL;
    }
    if (text->data != NULL && len <= text->capacity - text->len) {
        return text->data + text->len;
    }
    if (capacity < text->len + len) {
        capacity = text->len + len;
    }
    data = hw_alloc(text->pool, capacity);
    if (data == NULL) {
        text->failed = true;
        return NULL;
    }
    if (text->data != NULL) {
        memcpy(data, text->data, text->len);
    }
    text->data = data;
    text->capacity = capacity;
    return data + text->len;
}

void hw_text_add(struct hw_text *text, struct hw_str more)
{
    char *room = hw_text_reserve(text, more.len);

    if (room != NULL && more.len > 0) {
        memcpy(room, more.data, more.len);
        text->len += more.len;
    }
}

void hw_text_printf(struct hw_text *text, const char *format, ...)
{
    va_list args;
    size_t len;
    char *room;

    va_start(args, format);
    len = (size_t) vsnprintf(NULL, 0, format, args);
    va_end(args);

    room = hw_text_reserve(text, len + 1);
    if (room != NULL) {
        va_start(args, format);
        vsnprintf(room, len + 1, format, args);
        va_end(args);
        text->len += len;
    }
}

struct hw_str hw_text_str(const struct hw_text *text)
{
    if (text->failed) {
        return hw_str(NULL, 0);
    }
    return hw_str(text->data == NULL ? "" : text->data, text->len);
}

struct hw_str hw_copy(const struct hw_pool *pool, struct hw_str bytes)
{
    char *copy = hw_calloc(pool, bytes.len + 1, 1);

    if (copy == NULL) {
        return hw_str(NULL, 0);
    }
    if (bytes.len > 0) {
        memcpy(copy, bytes.data, bytes.len);
    }
    return hw_str(copy, bytes.len);
}

void *hw_calloc(const struct hw_pool *pool, size_t count, size_t size)
{
    size_t total = count == 0 ? 1 : count * size;
    void *memory = hw_alloc(pool, total);

    return memory == NULL ? NULL : memset(memory, 0, total);
}

size_t hw_utf8_length(struct hw_str s)
{
    static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
    const unsigned char *p = (const unsigned char *) s.data;
    uint32_t code;
    size_t len;

    if (s.len == 0 || p[0] < 0x80) {
        return s.len > 0;
    }
    len = p[0] >= 0xF0 ? 4 : p[0] >= 0xE0 ? 3 : 2;
    if (p[0] < 0xC0 || p[0] > 0xF4 || s.len < len) {
        return 0;
    }
    code = p[0] & (0x7FU >> len);
    for (size_t i = 1; i < len; i++) {
        if ((p[i] & 0xC0) != 0x80) {
            return 0;
        }
        code = code << 6 | (p[i] & 0x3F);
    }
    if (code < least[len] || code > 0x10FFFF || hw_is_surrogate(code)) {
        return 0;
    }
    return len;
}

bool hw_utf8_valid(struct hw_str s)
{
    for (size_t i = 0, len; i < s.len; i += len) {
        len = hw_utf8_length(hw_str(s.data + i, s.len - i));
        if (len == 0) {
            return false;
        }
    }
    return true;
}

bool hw_is_text(struct hw_str s)
{
    unsigned all = 0;

    for (size_t i = 0; i < s.len; i++) {
        unsigned char c = (unsigned char) s.data[i];

        if (c < ' ' || c == 0x7F) {
            return false;
        }
        all |= c;
    }
    return all < 0x80 || hw_utf8_valid(s);
}

bool hw_is_word(struct hw_str s, const char *punctuation)
{
    for (size_t i = 0; i < s.len; i++) {
        char c = s.data[i];

        if (!hw_is_alnum(c) && (c == '\0' || strchr(punctuation, c) == NULL)) {
            return false;
        }
    }
    return s.len > 0;
}

int hw_word_index(const char *list, char separator, struct hw_str wanted)
{
    struct hw_str rest = hw_cstr(list);
    struct hw_str word;

    for (int i = 0; hw_str_split(&rest, separator, &word); i++) {
        if (word.len == wanted.len
            && strncasecmp(word.data, wanted.data, word.len) == 0) {
            return i;
        }
    }
    return -1;
}

bool hw_integer_parse(struct hw_str text, int64_t *number)
{
    int64_t value = 0;

    if (text.len == 0 || text.len > 18) {
        return false;
    }
    for (size_t i = 0; i < text.len; i++) {
        if (!hw_is_digit(text.data[i])) {
            return false;
        }
        value = value * 10 + (text.data[i] - '0');
    }
    *number = value;
    return true;
}
