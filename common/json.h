/*
 * JSON as Postgres reads it. One pass, which allocates nothing, finds any
 * number of RFC 6901 pointers and says whether jsonb will take the text.
 * A "value" here is the exact text of one, so a string has its quotes.
 */

#ifndef HW_JSON_H
#define HW_JSON_H

#include <stdint.h>

#include "common/step.h"
#include "common/text.h"

#define HW_JSON_TYPE "application/json"

/* Text with deeper nesting, or a longer number, does not count as JSON. */
enum { HW_JSON_DEPTH_MAX = 5000, HW_JSON_NUMBER_MAX = 256 * 1024 };

/* From best to worst. */
enum hw_json_verdict {
    HW_JSON_CLEAN,      /* jsonb takes it as it is */
    HW_JSON_REPAIRABLE, /* has \u0000, a lone surrogate or bad UTF-8 */
    HW_JSON_OVERFLOW,   /* has a number that jsonb cannot hold */
    HW_JSON_INVALID     /* not JSON: nothing is found in it */
};

/* Set `pointer`. As in jsonb, the last of two equal keys wins. */
struct hw_json_find {
    struct hw_str pointer;
    struct hw_str value; /* absent if there is none */

    struct hw_str token; /* the part of the pointer to match next */
    unsigned matched;    /* how many parts the path to here has matched */
    bool escaped;        /* whether the pointer has a ~ */
    size_t to_skip;      /* elements left before the one that token names */
};

struct hw_json_scan {
    enum hw_json_verdict verdict;
    struct hw_str value; /* all the text, less a BOM and outer spaces */
    size_t unread;       /* how many bytes follow the first fault */

    const char *at;
    const char *end;
    struct hw_str key;
    struct hw_json_find *finds;
    size_t find_count;
    size_t values;     /* so far, at any depth */
    size_t containers; /* the arrays and objects among them */
    unsigned depth;
    unsigned watched; /* no pointer cares about what lies deeper */
    int state;
    bool key_escaped;
    bool first_only;                            /* more text may follow */
    uint8_t objects[HW_JSON_DEPTH_MAX / 8 + 1]; /* a bit for each depth */
};

/* Borrows text and finds. The results hold once run() returns HW_DONE. */
void hw_json_scan_init(struct hw_json_scan *scan, struct hw_str text,
                       struct hw_json_find *finds, size_t count);
enum hw_step hw_json_scan_run(struct hw_json_scan *scan, size_t *budget);

/* The same, in one go. */
enum hw_json_verdict hw_json_scan(struct hw_str text,
                                  struct hw_json_find *finds, size_t count);

/* The value at one pointer, or absent. */
struct hw_str hw_json_get(struct hw_str text, const char *pointer);

bool hw_json_pointer_valid(struct hw_str pointer);

/* Whether the value starts with `first`: '{', '[' or '"'. */
static inline bool hw_json_is(struct hw_str value, char first)
{
    return value.data != NULL && value.len > 0 && value.data[0] == first;
}

/* Goes through the elements of an array, or the members of an object. */
struct hw_json_walk {
    struct hw_str name;  /* a string value; absent in an array */
    struct hw_str value; /* absent after the last one */

    struct hw_json_scan scan;
    struct hw_str rest;
    bool in_object;
    int state;
};

/* Anything but an array or an object is empty; bad JSON ends early. */
void hw_json_walk_init(struct hw_json_walk *walk, struct hw_str container);
enum hw_step hw_json_walk_run(struct hw_json_walk *walk, size_t *budget);

/* Moves on in one go. Returns false after the last one. */
bool hw_json_next(struct hw_json_walk *walk);

/*
 * The bytes that a value stands for: a string's contents, borrowed unless it
 * has escapes; absent for null or absent; else the value itself. Different
 * strings stay different, so the result may hold NUL or not be UTF-8.
 * Returns false if memory runs out.
 */
bool hw_json_decode(const struct hw_pool *pool, struct hw_str value,
                    struct hw_str *bytes);

/* Whether a value is the string that decodes to `bytes`. */
bool hw_json_string_is(struct hw_str value, struct hw_str bytes);

/*
 * Any bytes as a string, with its quotes, that jsonb takes: NUL and what is
 * not UTF-8 become U+FFFD. hw_json_quote() is absent if memory runs out.
 */
void hw_json_add_string(struct hw_text *text, struct hw_str bytes);
struct hw_str hw_json_quote(const struct hw_pool *pool, struct hw_str bytes);

/* A clean copy of a repairable value; absent if memory runs out. */
struct hw_str hw_json_repair(const struct hw_pool *pool, struct hw_str value);

#endif
