/*
 * A blocking Redis client for one thread: any Redis URL, TLS, Sentinel and
 * Cluster. It connects when needed, and every call has a deadline.
 */

#ifndef REDIS_REDIS_H
#define REDIS_REDIS_H

#include <hiredis/hiredis.h>
#include <stdint.h>

#include "drainer/base/memory.h"

struct redis;

/* Parses url and reads the files it names. Does not connect. */
struct redis *redis_new(const char *url, int64_t timeout_ms, struct error *err);
void redis_free(struct redis *redis);

/* Whether one command may name the keys of several queues (not in Cluster). */
bool redis_is_one_shard(const struct redis *redis);

/* The URL without its credentials. */
const char *redis_name(const struct redis *redis);

/* The same for queues that one server holds now. */
const char *redis_shard(struct redis *redis, const char *queue);

/*
 * Never 0. Changes whenever a connection is lost or keys move to another
 * server. Stream ids read before a change may name other entries after it.
 */
uint64_t redis_epoch(const struct redis *redis);

/* A command being built. Starts zeroed; sending it empties it. */
struct request {
    struct buffer encoded;
    size_t count;
    const char *script;
    int slot; /* the hash slot of its first key, plus one; 0 without a key */

    /* If above 0: how long the server may block, on top of the timeout. */
    int64_t block_ms;

    /*
     * If not 0: once the reply holds this many bytes, each further string
     * longer than REDIS_SHORT_STRING comes back as an integer, its length.
     */
    size_t reply_bytes_max;

    /* If not 0: fail, sending nothing, unless redis_epoch() is still this. */
    uint64_t epoch;
};

enum { REDIS_SHORT_STRING = 96 };

/* Adds each space-separated word of a literal as an argument. */
void request_words(struct request *request, const char *words);
void request_str(struct request *request, struct hw_str argument);
void request_int(struct request *request, int64_t argument);

/* Adds the key PREFIX:{QUEUE}SUFFIX, or PREFIX:SUFFIX for a NULL queue. */
void request_key(struct request *request, const struct redis *redis,
                 const char *queue, const char *suffix);

/*
 * Starts a request that runs a script, by its digest while the server knows
 * it. Keys and arguments follow. source is a constant: it is known by address.
 */
void request_script(struct request *request, const char *source, int keys);

/* Empties a request that will not be sent. */
void request_free(struct request *request);

/*
 * Sends a request to the server that holds its first key, following
 * redirections, and waits. Returns a reply for freeReplyObject(), or NULL
 * with *err set: err->code is the first word of an error reply, or "" when
 * the connection failed and the outcome is unknown. Nothing that may have run
 * is sent again.
 */
redisReply *redis_call(struct redis *redis, struct request *request,
                       struct error *err);

/*
 * The same for several requests in one round trip a server. Error replies
 * are returned as replies; -1 means a connection failed, and gives none.
 * They run in order, unless a slot is moving or SCRIPT FLUSH intervenes.
 */
int redis_pipeline(struct redis *redis, struct request *requests, size_t count,
                   redisReply **replies, struct error *err);

/* A command without a key, for the server that holds a queue. */
struct request shard_request(const char *queue, const char *words);

/* A number in a reply to INFO, or 0. */
int64_t info_number(const redisReply *info, const char *name);

/* Fails unless that server's replicas soon have all that we wrote to it. */
int redis_await_replicas(struct redis *redis, const char *queue,
                         struct error *err);

/* Sets *err from an error reply. Returns -1. */
int redis_error(const redisReply *reply, struct error *err);

/* Passes a reply on, or frees an error reply and sets *err from it. */
redisReply *reply_unless_error(redisReply *reply, struct error *err);

/* Frees a reply that is not needed. Returns -1 if there was none. */
int reply_done(redisReply *reply);

/* An element of an array, or NULL. This and the next three take NULL too. */
const redisReply *reply_at(const redisReply *reply, size_t index);

/* The value of name in a reply of names and values, or NULL. */
const redisReply *reply_field(const redisReply *reply, const char *name);

/* Absent unless the reply is a string. */
struct hw_str reply_str(const redisReply *reply);

/* An integer, a string holding one, or 0. */
int64_t reply_int(const redisReply *reply);

#endif
