/* LD_PRELOAD: a lookup of slow-dns.invalid blocks until the file named by
 * SLOW_DNS_UNTIL exists, and then gives 127.0.0.1. No resolver ever sees that
 * name. Other names are looked up as usual. */

#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { POLL_US = 50000 };

int getaddrinfo(const char *name, const char *service,
                const struct addrinfo *hints, struct addrinfo **found)
{
    __typeof__(getaddrinfo) *next = dlsym(RTLD_NEXT, "getaddrinfo");

    if (name != NULL && strcmp(name, "slow-dns.invalid") == 0) {
        const char *path = getenv("SLOW_DNS_UNTIL");

        fputs("slow-dns: a lookup has begun\n", stderr);
        while (path == NULL || access(path, F_OK) != 0) {
            usleep(POLL_US);
        }
        name = "127.0.0.1";
    }
    return next(name, service, hints, found);
}
