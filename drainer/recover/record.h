/* An event where dlq, replay or find comes upon it, and choosing among them. */

#ifndef RECOVER_RECORD_H
#define RECOVER_RECORD_H

#include "drainer/inspect/facts.h"
#include "drainer/inspect/servers.h"

enum standing {
    STANDING_ENTRY,    /* in a stream, live or dead */
    STANDING_DEAD,     /* the rest are deliveries */
    STANDING_UNROUTED, /* dead, as no destination took the job */
    STANDING_ORPHAN,   /* dead, to a destination that is not in the rules */
    STANDING_WAITING,
    STANDING_DONE,
    STANDING_CANCELLED,
    STANDING_MISSING,  /* there is none, though the destination would take it */
    STANDING_UNWANTED, /* there is none, and it would not */
};

/* Borrows from a reply or a result. Any text but the id may be absent. */
struct record {
    enum standing standing;
    struct hw_str destination;
    struct hw_str id;
    struct hw_str type;
    struct hw_str error;
    struct hw_str history;
    struct hw_str bookmark; /* an entry's id, or what its page is sorted by */
    struct hw_str headers;
    struct hw_str body;
    struct hw_str job; /* of an entry */
    int64_t attempts;
    int64_t at_ms; /* of its death if it is dead, or else of its arrival */
};

struct records {
    struct record *items;
    size_t count;
};

/* Is given each page in turn. A failure ends the walk. */
typedef int record_visitor(void *owner, struct records page, struct error *err);

/* From rows of hookwell.record. */
struct records records_of_rows(const PGresult *rows, struct arena *arena);

struct array records_ids(struct records records);

/* The first records of *rest that share a standing and a destination. */
struct records records_take_run(struct records *rest);

struct filter {
    struct target target;
    json_t *ids;          /* each id asked for: whether it has been met */
    struct strings types; /* fnmatch() patterns */
    const char *error;    /* a part of it, in any case */
    int64_t since_ms;
    int64_t until_ms; /* 0 for no limit */
};

void filter_add_id(struct filter *filter, const char *id);
struct array filter_ids(const struct filter *filter);
bool filter_takes_type(const struct filter *filter, struct hw_str type);

/* Keeps those of a page that the filter takes. */
void filter_apply(struct filter *filter, struct records *page);

/* An id that was asked for and not met, or NULL. */
const char *filter_unmet(const struct filter *filter);

#endif
