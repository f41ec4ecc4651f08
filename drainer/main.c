#include <signal.h>
#include <stdlib.h>

#include "drainer/cli/cli.h"

extern const struct command drain_command;
extern const struct command migrate_command;

static const struct command *const commands[] = {
    &drain_command,
    &migrate_command,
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
