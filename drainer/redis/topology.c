#include "drainer/redis/topology.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/slots.h"
#include "drainer/base/clock.h"
#include "drainer/base/number.h"
#include "drainer/redis/login.h"

enum { GUIDE_TIMEOUT_MS = 1500, CONNECT_TIMEOUT_MS = 5000 };

static int64_t within(int64_t limit_ms, int64_t deadline_ms)
{
    return min_i64(monotonic_ms() + limit_ms, deadline_ms);
}

static bool is_cluster(const struct topology *topology)
{
    return topology->url->mode == HW_REDIS_CLUSTER;
}

static struct node *node_at(struct topology *topology,
                            const struct hw_redis_address *address)
{
    struct node *node;

    for (node = topology->nodes; node != NULL; node = node->next) {
        if (hw_redis_address_equal(&node->address, address)) {
            return node;
        }
    }
    node = xcalloc(1, sizeof(*node));
    node->address = *address;
    hw_redis_address_text(address, node->name);
    node->next = topology->nodes;
    topology->nodes = node;
    return node;
}

static void disconnect(struct topology *topology, struct node *node)
{
    if (node->link != NULL) {
        link_close(node->link);
        node->link = NULL;
        topology->epoch++;
    }
}

static void assign(struct topology *topology, unsigned slot, struct node *node)
{
    struct node *former = topology->owners[slot];

    if (former == node) {
        return;
    }
    topology->owners[slot] = node;
    node->slots++;
    if (former != NULL) {
        /* It may be a failover, after which stream ids are used again. */
        topology->epoch++;
        if (--former->slots == 0) {
            disconnect(topology, former);
        }
    }
}

/* Returns its index. */
static size_t add_guide(struct topology *topology,
                        const struct hw_redis_address *address)
{
    size_t count = topology->guide_count;

    for (size_t i = 0; i < count; i++) {
        if (hw_redis_address_equal(&topology->guides[i], address)) {
            return i;
        }
    }
    topology->guides =
        xrealloc(topology->guides, (count + 1) * sizeof(*address));
    topology->guides[count] = *address;
    return topology->guide_count++;
}

static void add_seeds(struct topology *topology)
{
    topology->guide_count = 0;
    for (size_t i = 0; i < topology->url->seed_count; i++) {
        add_guide(topology, &topology->url->seeds[i]);
    }
}

static void change_guide(struct topology *topology, size_t index)
{
    link_close(topology->guide);
    topology->guide = NULL;
    topology->guide_index = index % topology->guide_count;
}

int topology_init(struct topology *topology, const struct hw_redis_url *url,
                  struct error *err)
{
    *topology = (struct topology){ .url = url, .epoch = 1 };
    topology->owners =
        xcalloc(is_cluster(topology) ? HW_SLOTS : 1, sizeof(void *));
    add_seeds(topology);
    if (url->mode == HW_REDIS_SINGLE) {
        assign(topology, 0, node_at(topology, url->seeds));
    }
    if (url->tls) {
        topology->tls = link_tls_context(url->ca, err);
        if (topology->tls == NULL) {
            return -1;
        }
    }
    return login_check(url, err);
}

void topology_free(struct topology *topology)
{
    while (topology->nodes != NULL) {
        struct node *node = topology->nodes;

        topology->nodes = node->next;
        link_close(node->link);
        free(node);
    }
    link_close(topology->guide);
    SSL_CTX_free(topology->tls);
    free(topology->guides);
    free(topology->owners);
}

/* Reads [HOST, PORT, ...]. No host means that of the guide who said so. */
static bool read_address(const redisReply *reply,
                         const struct hw_redis_address *guide,
                         struct hw_redis_address *address)
{
    struct hw_str host = reply_str(reply_at(reply, 0));
    char port[24];

    snprintf(port, sizeof(port), "%lld",
             (long long) reply_int(reply_at(reply, 1)));
    return hw_redis_address_set(
        address, host.len == 0 ? hw_cstr(guide->host) : host, hw_cstr(port));
}

static int ask_sentinel(struct topology *topology, int64_t deadline_ms,
                        struct error *err)
{
    struct request request = { 0 };
    struct hw_redis_address address;
    redisReply *reply;
    bool known;

    request_words(&request, "SENTINEL GET-MASTER-ADDR-BY-NAME");
    request_str(&request, hw_cstr(topology->url->primary));
    reply = link_call(topology->guide, &request, deadline_ms, err);
    if (reply == NULL) {
        return strcmp(err->code, "NOAUTH") != 0
                   ? -1
                   : error_hint(err, "put the Sentinels' password in the URL, "
                                     "as ?sentinel_password_file=PATH");
    }
    known =
        read_address(reply, &topology->guides[topology->guide_index], &address);
    freeReplyObject(reply);
    if (!known) {
        error_set(err, "it knows no primary \"%s\"", topology->url->primary);
        return error_hint(err, "SENTINEL MASTERS lists the names");
    }
    assign(topology, 0, node_at(topology, &address));
    return 0;
}

/* Reads [FIRST SLOT, LAST SLOT, PRIMARY, REPLICA...]. */
static void read_range(struct topology *topology, const redisReply *range,
                       const struct hw_redis_address *guide)
{
    int64_t first = reply_int(reply_at(range, 0));
    int64_t last = reply_int(reply_at(range, 1));
    struct hw_redis_address address;

    if (first >= 0 && last < HW_SLOTS
        && read_address(reply_at(range, 2), guide, &address)) {
        struct node *node = node_at(topology, &address);

        for (int64_t slot = first; slot <= last; slot++) {
            assign(topology, (unsigned) slot, node);
        }
    }
    for (size_t i = 2; i < range->elements; i++) {
        if (read_address(range->element[i], guide, &address)) {
            add_guide(topology, &address);
        }
    }
}

static int ask_cluster(struct topology *topology, int64_t deadline_ms,
                       struct error *err)
{
    struct hw_redis_address guide = topology->guides[topology->guide_index];
    struct request request = { 0 };
    redisReply *reply;

    request_words(&request, "CLUSTER SLOTS");
    reply = link_call(topology->guide, &request, deadline_ms, err);
    if (reply == NULL) {
        return strcmp(err->code, "ERR") != 0
                   ? -1
                   : error_hint(err, "without Cluster, use redis://");
    }
    add_seeds(topology);
    for (size_t i = 0; i < reply->elements; i++) {
        read_range(topology, reply->element[i], &guide);
    }
    topology->guide_index = add_guide(topology, &guide);
    freeReplyObject(reply);
    return 0;
}

static int ask(struct topology *topology, int64_t deadline_ms,
               struct error *err)
{
    bool cluster = is_cluster(topology);

    if (topology->guide == NULL || !link_alive(topology->guide)) {
        link_close(topology->guide);
        topology->guide = link_open(&topology->guides[topology->guide_index],
                                    topology->tls, deadline_ms, err);
        if (topology->guide == NULL
            || (cluster ? login_to_server : login_to_sentinel)(
                   topology->guide, topology->url, deadline_ms, err)
                   != 0) {
            return -1;
        }
    }
    return (cluster ? ask_cluster : ask_sentinel)(topology, deadline_ms, err);
}

/* After a failure it is the next guide's turn. */
static int consult(struct topology *topology, int64_t deadline_ms,
                   struct error *err)
{
    int64_t start_ms = monotonic_ms();
    int rc = ask(topology, within(GUIDE_TIMEOUT_MS, deadline_ms), err);
    int64_t now_ms = monotonic_ms();
    char name[HW_REDIS_ADDRESS_TEXT_MAX];

    /* Guides that are silent must not take most of the caller's time. */
    topology->check_at_ms =
        now_ms + TOPOLOGY_CHECK_MS + 2 * (now_ms - start_ms);
    if (rc != 0) {
        hw_redis_address_text(&topology->guides[topology->guide_index], name);
        error_prefix(err, "%s at %s",
                     is_cluster(topology) ? "Redis" : "Sentinel", name);
        change_guide(topology, topology->guide_index + 1);
    }
    return rc;
}

void topology_check(struct topology *topology)
{
    int64_t end_ms = monotonic_ms() + GUIDE_TIMEOUT_MS;
    struct error ignored;

    if (topology->url->mode == HW_REDIS_SINGLE || topology->nodes == NULL
        || monotonic_ms() < topology->check_at_ms) {
        return;
    }
    for (size_t i = 0; i < topology->guide_count; i++) {
        if (consult(topology, end_ms, &ignored) == 0
            || monotonic_ms() >= end_ms) {
            return;
        }
    }
}

struct node *topology_owner(struct topology *topology, unsigned slot,
                            int64_t deadline_ms, struct error *err)
{
    struct node **owner = &topology->owners[is_cluster(topology) ? slot : 0];

    for (size_t asked = 1; *owner == NULL; asked++) {
        if (consult(topology, deadline_ms, err) == 0) {
            if (*owner != NULL) {
                break;
            }
            error_set(err, "no node of the Redis cluster holds slot %u", slot);
            error_hint(err, "run redis-cli --cluster check");
            change_guide(topology, topology->guide_index + 1);
        }
        if (asked >= topology->guide_count || monotonic_ms() >= deadline_ms) {
            break;
        }
    }
    return *owner;
}

struct node *topology_redirect(struct topology *topology,
                               const struct hw_redirect *redirect)
{
    struct node *node = node_at(topology, &redirect->to);

    if (!redirect->ask && topology->owners[redirect->slot] != node) {
        assign(topology, redirect->slot, node);
        /* The guide may not have heard yet, and would move the slot back. */
        change_guide(topology, add_guide(topology, &redirect->to));
    }
    return node;
}

int topology_connect(struct topology *topology, struct node *node,
                     int64_t deadline_ms, struct error *err)
{
    struct link *link;

    if (node->link != NULL && link_alive(node->link)) {
        return 0;
    }
    disconnect(topology, node);
    deadline_ms = within(CONNECT_TIMEOUT_MS, deadline_ms);
    link = link_open(&node->address, topology->tls, deadline_ms, err);
    if (link == NULL
        || login_to_server(link, topology->url, deadline_ms, err) != 0) {
        link_close(link);
        return -1;
    }
    node->link = link;
    return 0;
}

void topology_distrust(struct topology *topology, struct node *node)
{
    disconnect(topology, node);
    change_guide(topology, topology->guide_index + 1);
    topology->check_at_ms = 0;
}
