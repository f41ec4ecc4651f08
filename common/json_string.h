/* What the scanner shares with json_string.c. */

#ifndef HW_JSON_STRING_H
#define HW_JSON_STRING_H

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "common/json.h"

/*
 * Reads the escape at p, or the two of a surrogate pair. Returns their length,
 * or 0 if there is no such escape.
 */
size_t hw_json_escape(const char *p, const char *end, unsigned *code);

static inline bool hw_jsonb_holds(unsigned code)
{
    return code != 0 && !hw_is_surrogate(code);
}

/* Whether a string value is the key that one part of a pointer names. */
bool hw_json_key_is(struct hw_str key, struct hw_str token);

/* Finds the first quote, backslash, control character or non-ASCII byte. */
static inline const char *hw_json_skip_plain(const char *p, const char *end)
{
#ifdef __SSE2__
    for (; end - p >= 16; p += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *) p);
        /* The comparison is signed, so non-ASCII is "below" a space too. */
        int special =
            _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"'))
                              | _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\'))
                              | _mm_cmplt_epi8(bytes, _mm_set1_epi8(' ')));

        if (special != 0) {
            return p + __builtin_ctz((unsigned) special);
        }
    }
#endif
    for (; end - p >= 8; p += 8) {
        const uint64_t each = 0x0101010101010101;
        uint64_t word;

        /* A byte's top bit is set by a borrow, or was set already. */
        memcpy(&word, p, sizeof(word));
        if ((((word ^ each * '"') - each) | ((word ^ each * '\\') - each)
             | (word - each * ' ') | word)
            & each * 0x80) {
            break;
        }
    }
    while (p < end && *p != '"' && *p != '\\' && (signed char) *p >= ' ') {
        p++;
    }
    return p;
}

#endif
