/* Forms, URL-encoded or multipart, and query strings. */

#ifndef HW_FORM_H
#define HW_FORM_H

#include "common/step.h"
#include "common/text.h"

#define HW_FORM_TYPE "application/x-www-form-urlencoded"

/* Goes through a form's fields. A multipart form's files are skipped. */
struct hw_form {
    struct hw_str name; /* as sent; absent after the last field */
    struct hw_str value;
    bool multipart; /* if not, name and value are URL-encoded */

    struct hw_str rest;
    size_t searched;
    bool in_preamble;
    size_t delimiter_len;
    char delimiter[80];
};

/*
 * Returns false if the body is no form. That includes JSON under a form's
 * content type, which is what `curl -d` sends.
 */
bool hw_form_init(struct hw_form *form, struct hw_str content_type,
                  struct hw_str body);
void hw_form_init_query(struct hw_form *form, struct hw_str query);
enum hw_step hw_form_run(struct hw_form *form, size_t *budget);

/* Moves on in one go. Returns false after the last field. */
bool hw_form_next(struct hw_form *form);

bool hw_form_name_is(const struct hw_form *form, struct hw_str name);

/* Decodes a name or a value, borrowing if it can. Absent: out of memory. */
struct hw_str hw_form_decode(const struct hw_form *form,
                             const struct hw_pool *pool, struct hw_str raw);

/* Decodes as much of *raw as the budget allows, moving it to `out`. */
enum hw_step hw_form_decode_run(const struct hw_form *form, struct hw_str *raw,
                                struct hw_text *out, size_t *budget);

struct hw_pair {
    struct hw_str name;
    struct hw_str value;
};

/* For qsort(): by the bytes of the name, then of the value. */
int hw_pair_compare(const void *left, const void *right);

enum { HW_FORM_FIELDS_MAX = 10000 };

/*
 * The fields, decoded, in the order of their names' bytes and then as sent.
 * *fields is NULL if there are too many. Returns false if memory runs out.
 */
bool hw_form_sorted(const struct hw_form *form, const struct hw_pool *pool,
                    struct hw_pair **fields, size_t *count);

/* What follows a URL's '?', or absent. */
static inline struct hw_str hw_url_query(struct hw_str url)
{
    struct hw_str before;

    hw_str_split(&url, '?', &before);
    return url;
}

/* The first field of that name, or absent. Returns false if memory runs out. */
bool hw_query_get(const struct hw_pool *pool, struct hw_str query,
                  struct hw_str name, struct hw_str *value);

/* Adds bytes, percent-encoded. */
void hw_form_encode(struct hw_text *text, struct hw_str bytes);

#endif
