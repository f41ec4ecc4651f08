#include "drainer/base/text.h"

#include <ctype.h>
#include <locale.h>
#include <pthread.h>
#include <wchar.h>

enum { GUESS_LEN_MAX = 40 };

static locale_t utf8;

static void open_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t) 0);
}

static bool changes_direction(wchar_t c)
{
    return (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

static size_t escape_byte(struct buffer *out, char c)
{
    size_t before = out->len;

    if (c == '\n' || c == '\r' || c == '\t') {
        buffer_printf(out, "\\%c", c == '\n' ? 'n' : c == '\r' ? 'r' : 't');
    } else {
        buffer_printf(out, "\\x%02x", (unsigned char) c);
    }
    return out->len - before;
}

size_t text_escape(struct buffer *out, struct hw_str text)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    locale_t usual;
    size_t columns = 0;
    size_t len;

    pthread_once(&once, open_utf8);
    usual = uselocale(utf8);
    buffer_extend(out, 0);
    for (size_t i = 0; i < text.len; i += len) {
        mbstate_t state = { 0 };
        wchar_t c = 0;
        int width;

        len = mbrtowc(&c, text.data + i, text.len - i, &state);
        width = len == 0 || len > text.len - i ? -1 : wcwidth(c);
        if (width < 0 || changes_direction(c)) {
            len = 1;
            columns += escape_byte(out, text.data[i]);
        } else {
            buffer_append(out, text.data + i, len);
            columns += (size_t) width;
        }
    }
    uselocale(usual);
    return columns;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Letters added, dropped, changed or swapped with a neighbour. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t cost[GUESS_LEN_MAX + 1][GUESS_LEN_MAX + 1] = { 0 };
    size_t a_len = strnlen(a, GUESS_LEN_MAX);
    size_t b_len = strnlen(b, GUESS_LEN_MAX);

    for (size_t i = 0; i <= a_len; i++) {
        for (size_t j = 0; j <= b_len; j++) {
            size_t best;

            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            best = cost[i - 1][j - 1]
                   + (tolower((unsigned char) a[i - 1]) != b[j - 1]);
            best = smaller(best, smaller(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2]
                && a[i - 2] == b[j - 1]) {
                best = smaller(best, cost[i - 2][j - 2] + 1);
            }
            cost[i][j] = best;
        }
    }
    return cost[a_len][b_len];
}

void guess_consider(struct guess *guess, const char *name)
{
    size_t len = strlen(guess->typed);
    size_t shared = smaller(len, strlen(name));
    size_t distance = edit_distance(guess->typed, name);
    bool near = distance <= (len > 4 ? 2 : 1)
                || (shared >= 3 && strncmp(guess->typed, name, shared) == 0);

    if (near && (guess->name == NULL || distance < guess->distance)) {
        guess->name = name;
        guess->distance = distance;
    }
}

int guess_hint(const struct guess *guess, const char *otherwise,
               struct error *err)
{
    return guess->name != NULL
               ? error_hint(err, "did you mean \"%s\"?", guess->name)
               : error_hint(err, "%s", otherwise);
}
