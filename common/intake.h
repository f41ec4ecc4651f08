/*
 * From a request to its stream entries and its reply: verification,
 * handshakes, splitting, ids, kept headers and jobs. What is left to the
 * caller is I/O, and hw_verifier_allows() before it reads the body.
 */

#ifndef HW_INTAKE_H
#define HW_INTAKE_H

#include "common/entry.h"
#include "common/schemes/scheme.h"

/* A longer array is stored whole. */
enum { HW_SPLIT_MAX = 10000 };

/* hookwell_header NAME [SELECTOR] */
struct hw_kept {
    struct hw_str name;
    struct hw_selector selector;
};

/* `selector` is absent to keep the request's header of that name. */
bool hw_kept_parse(struct hw_kept *kept, struct hw_str name,
                   struct hw_str selector, const struct hw_pool *pool,
                   struct hw_error *err);

/* A location's settings. What is left zero is the scheme's to decide. */
struct hw_rules {
    const struct hw_verifier *verifier;
    bool variable_secret; /* whether requests bring secrets of their own */
    struct hw_selectors id;
    const struct hw_selector *type;
    struct hw_str split; /* a pointer; empty but present is the root */
    const struct hw_kept *kept;
    size_t kept_count;
    struct hw_reply reply; /* without a body, it lists the ids */
    bool jobs;

    struct hw_plan *plans; /* one for each variant of the scheme */
};

/*
 * Call once the settings are merged and each variable has its index. Refuses
 * what cannot work: a bad pointer, a credential that would be stored, a
 * variable secret without a variable in the id.
 */
bool hw_rules_prepare(struct hw_rules *rules, const struct hw_pool *pool,
                      struct hw_error *err);

/* Returns a new unique id that outlives the intake; absent if it cannot. */
typedef struct hw_str hw_mint_fn(void *owner);

struct hw_intake {
    enum hw_result result;
    struct hw_error reason; /* for the log, if refused: no secret, no body */

    /*
     * Always set. If accepted, send it once every entry is queued; else send
     * it now (a handshake's answer, 401, or 400).
     */
    struct hw_reply reply;

    /* If accepted, at least one. They point into the body and the pool. */
    struct hw_entry *entries;
    size_t entry_count;
};

/* Borrows its arguments. mint() gets the message's owner. NULL: no memory. */
struct hw_intake *hw_intake_start(const struct hw_rules *rules,
                                  const struct hw_request *request,
                                  hw_mint_fn *mint, const struct hw_pool *pool);

/* Does about HW_SLICE of work. The results hold once it returns HW_DONE. */
enum hw_step hw_intake_run(struct hw_intake *intake);

#endif
