#include <signal.h>
#include <stdlib.h>

#include "drainer/cli/cli.h"

static const struct command *const commands[] = {
    NULL,
};

int main(int argc, char **argv)
{
    /* OpenSSL writes to sockets with write(). */
    signal(SIGPIPE, SIG_IGN);

    /* Before any thread starts: see jobs/cron.h. */
    setenv("TZ", "UTC", 1);

    return cli_main(commands, argc, argv);
}
