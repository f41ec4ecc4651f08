/* Reading, writing and repairing JSON strings. */

#include "common/json_string.h"

#include "common/encoding.h"

/* \n and the like: each letter, and the character it stands for. */
static const char letters[] = "\"\\/bfnrt";
static const char meanings[] = "\"\\/\b\f\n\r\t";

/* The number in a \uXXXX at p, or -1. */
static int read_unit(const char *p, const char *end)
{
    int high, low;

    if (end - p < 6 || p[0] != '\\' || p[1] != 'u') {
        return -1;
    }
    high = hw_hex_byte(p + 2);
    low = hw_hex_byte(p + 4);
    return high < 0 || low < 0 ? -1 : high << 8 | low;
}

size_t hw_json_escape(const char *p, const char *end, unsigned *code)
{
    int first = read_unit(p, end);
    const char *letter;

    if (first >= 0xD800 && first <= 0xDBFF) {
        int second = read_unit(p + 6, end);

        if (second >= 0xDC00 && second <= 0xDFFF) {
            *code = 0x10000 + ((first - 0xD800) << 10) + (second - 0xDC00);
            return 12;
        }
    }
    if (first >= 0) {
        *code = (unsigned) first;
        return 6;
    }
    letter = end - p < 2 ? NULL : memchr(letters, p[1], sizeof(letters) - 1);
    if (letter == NULL) {
        return 0;
    }
    *code = (unsigned char) meanings[letter - letters];
    return 2;
}

/* A lone surrogate gets three bytes of its own, which are not UTF-8. */
static size_t write_utf8(char *out, unsigned code)
{
    static const unsigned char marks[] = { 0, 0, 0xC0, 0xE0, 0xF0 };
    size_t len = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;

    for (size_t i = len - 1; i > 0; i--, code >>= 6) {
        out[i] = (char) (0x80 | (code & 0x3F));
    }
    out[0] = (char) (marks[len] | code);
    return len;
}

/* Decodes the byte or the escape at *p, into at most as many bytes. */
static size_t decode_one(const char **p, const char *end, char *out)
{
    unsigned code;
    size_t len = **p == '\\' ? hw_json_escape(*p, end, &code) : 0;

    if (len == 0) {
        *out = *(*p)++;
        return 1;
    }
    *p += len;
    return write_utf8(out, code);
}

bool hw_json_decode(const struct hw_pool *pool, struct hw_str value,
                    struct hw_str *bytes)
{
    const char *p, *end;
    char *out;

    if (!hw_json_is(value, '"')) {
        *bytes = hw_json_is(value, 'n') ? hw_str(NULL, 0) : value;
        return true;
    }
    *bytes = hw_str(value.data + 1, value.len - 2);
    if (memchr(bytes->data, '\\', bytes->len) == NULL) {
        return true;
    }
    p = bytes->data;
    end = p + bytes->len;
    out = hw_alloc(pool, bytes->len);
    *bytes = hw_str(out, 0);
    while (out != NULL && p < end) {
        bytes->len += decode_one(&p, end, out + bytes->len);
    }
    return out != NULL;
}

static bool decodes_to(struct hw_str value, struct hw_str bytes, bool is_token)
{
    const char *end = value.data + value.len - 1;
    size_t at = 0;

    for (const char *p = value.data + 1; p < end;) {
        char decoded[4];
        size_t len = decode_one(&p, end, decoded);

        for (size_t i = 0; i < len; i++) {
            char wanted;

            if (at == bytes.len) {
                return false;
            }
            wanted = bytes.data[at++];
            if (is_token && wanted == '~' && at < bytes.len) {
                wanted = bytes.data[at++] == '1' ? '/' : '~';
            }
            if (decoded[i] != wanted) {
                return false;
            }
        }
    }
    return at == bytes.len;
}

bool hw_json_string_is(struct hw_str value, struct hw_str bytes)
{
    return hw_json_is(value, '"') && decodes_to(value, bytes, false);
}

bool hw_json_key_is(struct hw_str key, struct hw_str token)
{
    return decodes_to(key, token, true);
}

/* Adds the character at p, or U+FFFD for one byte. Returns what follows. */
static const char *add_character(struct hw_text *text, const char *p,
                                 const char *end)
{
    size_t len = *p == '\0' ? 0 : hw_utf8_length(hw_str(p, (size_t) (end - p)));

    hw_text_add(text, len == 0 ? hw_cstr(HW_REPLACEMENT) : hw_str(p, len));
    return p + (len == 0 ? 1 : len);
}

/* Adds the plain bytes at *p. Returns false if nothing follows them. */
static bool add_plain(struct hw_text *text, const char **p, const char *end)
{
    const char *start = *p;

    *p = hw_json_skip_plain(start, end);
    hw_text_add(text, hw_str(start, (size_t) (*p - start)));
    return *p < end;
}

static void add_escape(struct hw_text *text, char c)
{
    const char *meaning = strchr(meanings, c);

    if (meaning != NULL) {
        hw_text_add(text,
                    hw_str((char[]){ '\\', letters[meaning - meanings] }, 2));
    } else {
        hw_text_puts(text, "\\u00");
        hw_encode(text, HW_HEX, hw_str(&c, 1));
    }
}

void hw_json_add_string(struct hw_text *text, struct hw_str bytes)
{
    const char *p = bytes.len == 0 ? "" : bytes.data;
    const char *end = p + bytes.len;

    hw_text_puts(text, "\"");
    while (add_plain(text, &p, end)) {
        if ((signed char) *p > 0) {
            add_escape(text, *p++);
        } else {
            p = add_character(text, p, end);
        }
    }
    hw_text_puts(text, "\"");
}

struct hw_str hw_json_quote(const struct hw_pool *pool, struct hw_str bytes)
{
    struct hw_text text = { .pool = pool };

    hw_text_reserve(&text, bytes.len + 2);
    hw_json_add_string(&text, bytes);
    return hw_text_str(&text);
}

/* Backslashes and non-ASCII bytes can only be in strings, so none is parsed. */
struct hw_str hw_json_repair(const struct hw_pool *pool, struct hw_str value)
{
    struct hw_text text = { .pool = pool };
    const char *p = value.data;
    const char *end = p + value.len;

    hw_text_reserve(&text, value.len + 64);
    while (add_plain(&text, &p, end)) {
        unsigned code;
        size_t len = *p == '\\' ? hw_json_escape(p, end, &code) : 0;

        if (len == 0) {
            p = add_character(&text, p, end);
            continue;
        }
        hw_text_add(&text, hw_jsonb_holds(code) ? hw_str(p, len)
                                                : hw_cstr(HW_REPLACEMENT));
        p += len;
    }
    return hw_text_str(&text);
}
