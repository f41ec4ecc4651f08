/*
 * Which server holds which keys. With Sentinel or Cluster that changes, and a
 * deposed primary may go on answering, so a guide (a Sentinel, or any node) is
 * asked again and again, on a connection of its own.
 */

#ifndef REDIS_TOPOLOGY_H
#define REDIS_TOPOLOGY_H

#include "drainer/redis/link.h"

enum { TOPOLOGY_CHECK_MS = 500 };

/* Lives as long as its topology. */
struct node {
    struct hw_redis_address address;
    char name[HW_REDIS_ADDRESS_TEXT_MAX];
    struct link *link; /* NULL until needed */
    unsigned slots;
    struct node *next;
};

struct topology {
    const struct hw_redis_url *url;
    SSL_CTX *tls;
    uint64_t epoch; /* see redis_epoch() */

    struct node *nodes;
    struct node **owners; /* by slot; one for all without Cluster */

    struct hw_redis_address *guides; /* the seeds, then the cluster's nodes */
    size_t guide_count;
    size_t guide_index;
    struct link *guide;
    int64_t check_at_ms;
};

/* Borrows url. Call topology_free() after a failure too. */
int topology_init(struct topology *topology, const struct hw_redis_url *url,
                  struct error *err);
void topology_free(struct topology *topology);

/*
 * Asks a guide if that is due, and disconnects a node left without keys.
 * A guide that fails changes nothing.
 */
void topology_check(struct topology *topology);

/* The slot's node. If none is known, guides are asked until one tells. */
struct node *topology_owner(struct topology *topology, unsigned slot,
                            int64_t deadline_ms, struct error *err);

/* The node that a redirection names. MOVED also gives it the slot. */
struct node *topology_redirect(struct topology *topology,
                               const struct hw_redirect *redirect);

/* Connects, unless the node's link is there and alive. */
int topology_connect(struct topology *topology, struct node *node,
                     int64_t deadline_ms, struct error *err);

/* Gives up the node's connection, and has another guide asked next. */
void topology_distrust(struct topology *topology, struct node *node);

#endif
