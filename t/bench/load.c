/*
 * Sends Stripe-signed events to a loopback port, and prints one line of JSON.
 *
 *   -p PORT      -c CONNECTIONS   -n COUNT   -t SECONDS   -b BYTES
 *   -u PATH      gets the number of a queue appended, of -q QUEUES
 *   -r RATE      requests a second, rather than as many as possible
 *   -o NUMBER    of the first event
 *   -d PERCENT   of events repeat an earlier one
 *   -f FILE      sends this raw request every time instead
 *   -a FILE      gets each accepted event's number, and the time of its reply
 *   -x           a new connection for each request
 */

/* The old HMAC calls can reuse a key's set-up, and are the cheapest. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/hmac.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

enum {
    HEAD_BYTES = 512,
    ENVELOPE_BYTES = 160,
    SLACK_BYTES = 1024,
    FILLERS_MAX = 64,
    FILE_BYTES_MAX = 1 << 20,
    KEYS = 1000,
    GRACE_SECONDS = 15,
};

struct connection {
    int fd;
    bool busy, writing;
    long number;
    double due;
    char *buffer;
    const char *out;
    size_t out_len, in_len;
    char in[16384];
};

static const char secret[] = "whsec_test";

static long port, connections = 64, count = 1000000, bytes = 2048, queues = 1;
static long rate, duplicates, offset;
static double seconds = 3600;
static bool one_shot;
static const char *path = "/q";
static char *fixed;
static size_t fixed_len;
static FILE *accepted_file;

static int poller;
static HMAC_CTX *mac;
static char *fillers[FILLERS_MAX];
static long filler_count;
/* A ring, so that a slow rate still uses every connection. */
static struct connection **idle;
static long idle_first, idle_count;
static long sent, distinct, accepted, refused, broken, body_bytes;
static float *latencies_ms;

static void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (memory == NULL) {
        err(1, "calloc");
    }
    return memory;
}

static double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_REALTIME, &t);
    return (double) t.tv_sec + (double) t.tv_nsec / 1e9;
}

/* Members of mixed types, about as dense and compressible as a provider's. */
static char *make_filler(long size)
{
    static const char *const words[] = {
        "amount",  "currency", "customer", "status", "invoice",
        "period",  "address",  "method",   "tax",    "description",
        "balance", "receipt",  "shipping", "plan",
    };
    enum { WORDS = sizeof words / sizeof *words };
    char *text = allocate(size + SLACK_BYTES), *p = text;

    for (int i = 0; p - text < size; i++) {
        const char *word = words[random() % WORDS];
        p += sprintf(p, ",\"%s_%s_%d\":", word, words[random() % WORDS], i);
        switch (random() % 5) {
        case 0:
            p += sprintf(p, "%ld", random() % 100000);
            break;
        case 1:
            p += sprintf(p, "null");
            break;
        case 2:
            p += sprintf(p, "{\"enabled\":false,\"kind\":\"%s\"}", word);
            break;
        case 3:
            p += sprintf(p, "\"%.3s_%08lx%08lx\"", word, random(), random());
            break;
        default:
            p += sprintf(p, "\"%s for %s\"", word, words[random() % WORDS]);
        }
    }
    return text;
}

static void sign(long stamp, const char *body, size_t len, char hex[65])
{
    unsigned char prefix[32], digest[32];

    HMAC_Init_ex(mac, NULL, 0, NULL, NULL);
    HMAC_Update(mac, prefix, sprintf((char *) prefix, "%ld.", stamp));
    HMAC_Update(mac, (const unsigned char *) body, len);
    HMAC_Final(mac, digest, NULL);
    for (int i = 0; i < 64; i++) {
        hex[i] = "0123456789abcdef"[(digest[i / 2] >> (i % 2 ? 0 : 4)) & 15];
    }
    hex[64] = '\0';
}

/* Ids fall all over the index, as providers' do. */
static void compose(struct connection *c)
{
    bool repeat = distinct > 0 && random() % 100 < duplicates;
    long n = c->number = offset + (repeat ? random() % distinct : distinct++);
    long stamp = time(NULL);
    char head[HEAD_BYTES], hex[65], *body = c->buffer + HEAD_BYTES, *p = body;

    p += sprintf(p,
                 "{\"id\":\"evt_%08x_%ld\",\"object\":\"event\",\"created\":"
                 "%ld,\"data\":{\"object\":{\"id\":\"obj_%ld\"",
                 (unsigned) n * 2654435761U, n, 1700000000 + n, n % KEYS);
    p = stpcpy(p, fillers[n % filler_count]);
    p = stpcpy(p, "}},\"type\":\"invoice.paid\"}");
    sign(stamp, body, p - body, hex);
    body_bytes += p - body;

    int len = sprintf(head,
                      "POST %.99s%ld HTTP/1.1\r\nHost: localhost\r\n%s"
                      "User-Agent: load/1.0\r\n"
                      "Content-Type: application/json; charset=utf-8\r\n"
                      "Stripe-Signature: t=%ld,v1=%s\r\n"
                      "Content-Length: %td\r\n\r\n",
                      path, n % queues, one_shot ? "Connection: close\r\n" : "",
                      stamp, hex, p - body);
    c->out = memcpy(body - len, head, len);
    c->out_len = p - c->out;
}

static void watch(struct connection *c, int operation)
{
    struct epoll_event event = {
        .events = c->writing ? EPOLLIN | EPOLLOUT : EPOLLIN,
        .data.ptr = c,
    };
    epoll_ctl(poller, operation, c->fd, &event);
}

static void dial(struct connection *c)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };

    c->fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    setsockopt(c->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    if (connect(c->fd, (struct sockaddr *) &address, sizeof address) != 0
        && errno != EINPROGRESS) {
        err(1, "connect");
    }
    c->writing = false;
    watch(c, EPOLL_CTL_ADD);
}

/* Counts the request in hand, if there is one, under `outcome`. */
static void finish(struct connection *c, long *outcome, bool hang_up)
{
    if (hang_up) {
        close(c->fd);
        c->fd = -1;
    }
    if (c->busy) {
        c->busy = false;
        idle[(idle_first + idle_count++) % connections] = c;
        ++*outcome;
    }
}

static void transmit(struct connection *c)
{
    ssize_t n = write(c->fd, c->out, c->out_len);
    if (n < 0 && errno != EAGAIN) {
        finish(c, &broken, true);
        return;
    }
    if (n > 0) {
        c->out += n;
        c->out_len -= n;
    }
    if (c->writing != (c->out_len > 0)) {
        c->writing = !c->writing;
        watch(c, EPOLL_CTL_MOD);
    }
}

static void start(struct connection *c, double due)
{
    if (c->fd < 0) {
        dial(c);
    }
    c->out = fixed;
    c->out_len = fixed_len;
    if (fixed == NULL) {
        compose(c);
    }
    c->in_len = 0;
    c->busy = true;
    c->due = due;
    sent++;
    transmit(c);
}

static bool reply_complete(const struct connection *c)
{
    static const char name[] = "\r\nContent-Length:";
    const char *end = strstr(c->in, "\r\n\r\n");
    const char *length = strcasestr(c->in, name);

    if (end == NULL || length == NULL) {
        return end && (!strstr(c->in, "chunked") || strstr(end, "\n0\r\n\r\n"));
    }
    long body_len = strtol(length + strlen(name), NULL, 10);
    return c->in + c->in_len >= end + 4 + body_len;
}

static void receive(struct connection *c)
{
    ssize_t n = read(c->fd, c->in + c->in_len, sizeof c->in - 1 - c->in_len);
    if (n <= 0) {
        if (n == 0 || errno != EAGAIN) {
            finish(c, &broken, true);
        }
        return;
    }
    c->in_len += n;
    c->in[c->in_len] = '\0';
    if (!reply_complete(c)) {
        return;
    }

    bool success = c->in[strlen("HTTP/1.1 ")] == '2';
    if (success) {
        double t = now();
        latencies_ms[accepted] = (float) ((t - c->due) * 1e3);
        if (accepted_file != NULL) {
            fprintf(accepted_file, "%ld %.6f\n", c->number, t);
        }
    }
    finish(c, success ? &accepted : &refused,
           strcasestr(c->in, "Connection: close") != NULL);
}

static void poll_once(double wait)
{
    struct epoll_event events[256];
    struct timespec limit = { .tv_nsec = (long) (wait * 1e9) };
    int n = epoll_pwait2(poller, events, 256, &limit, NULL);

    for (int i = 0; i < n; i++) {
        struct connection *c = events[i].data.ptr;
        if (events[i].events & ~EPOLLOUT) {
            receive(c);
        }
        if (c->busy && c->writing) {
            transmit(c);
        }
    }
}

/* With -r, latency runs from when a request was due, so stalls show. */
static void run(double began)
{
    for (;;) {
        double t = now(), wait = 0.1;
        bool sending = sent < count && t - began < seconds;

        while (sending && idle_count > 0 && sent < count) {
            double due = rate ? began + (double) sent / (double) rate : t;
            if (due > t) {
                wait = due - t < wait ? due - t : wait;
                break;
            }
            idle_count--;
            start(idle[idle_first++ % connections], due);
        }
        if (!sending
            && (idle_count == connections
                || t - began > seconds + GRACE_SECONDS)) {
            return;
        }
        poll_once(wait);
    }
}

static FILE *open_file(const char *name, const char *mode)
{
    FILE *file = fopen(name, mode);
    if (file == NULL) {
        err(1, "%s", name);
    }
    return file;
}

static void read_options(int argc, char **argv)
{
    static long *const numbers[128] = {
        ['p'] = &port,       ['c'] = &connections, ['n'] = &count,
        ['b'] = &bytes,      ['q'] = &queues,      ['r'] = &rate,
        ['d'] = &duplicates, ['o'] = &offset,
    };

    for (int o; (o = getopt(argc, argv, "p:c:n:b:q:r:d:o:t:u:f:a:x")) != -1;) {
        if (numbers[o] != NULL) {
            *numbers[o] = strtol(optarg, NULL, 10);
        } else if (o == 't') {
            seconds = strtod(optarg, NULL);
        } else if (o == 'u') {
            path = optarg;
        } else if (o == 'f') {
            FILE *file = open_file(optarg, "r");
            fixed = allocate(FILE_BYTES_MAX);
            fixed_len = fread(fixed, 1, FILE_BYTES_MAX, file);
            fclose(file);
        } else if (o == 'a') {
            accepted_file = open_file(optarg, "w");
        } else if (o == 'x') {
            one_shot = true;
        } else {
            exit(2);
        }
    }
}

static void prepare(void)
{
    poller = epoll_create1(0);
    mac = HMAC_CTX_new();
    HMAC_Init_ex(mac, secret, sizeof secret - 1, EVP_sha256(), NULL);
    filler_count = bytes > 1 << 20 ? 1 : FILLERS_MAX;
    for (long i = 0; i < filler_count; i++) {
        fillers[i] = make_filler(bytes - ENVELOPE_BYTES);
    }
    latencies_ms = allocate(count * sizeof(float));
    idle = allocate(connections * sizeof(struct connection *));
    while (idle_count < connections) {
        struct connection *c = allocate(sizeof *c);
        c->fd = -1;
        c->buffer = allocate(HEAD_BYTES + bytes + SLACK_BYTES);
        idle[idle_count++] = c;
    }
}

static int by_value(const void *a, const void *b)
{
    float x = *(const float *) a, y = *(const float *) b;
    return (x > y) - (x < y);
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    read_options(argc, argv);
    prepare();

    double began = now();
    run(began);
    double took = now() - began;

    qsort(latencies_ms, accepted, sizeof(float), by_value);
    printf("{\"sent\":%ld,\"distinct\":%ld,\"accepted\":%ld,\"failed\":%ld,"
           "\"bytes\":%ld,\"began\":%.6f,\"took\":%.6f,\"p99\":%.3f}\n",
           sent, distinct, accepted, refused + broken, body_bytes, began, took,
           latencies_ms[accepted * 99 / 100]);
    return 0;
}
