#include <signal.h>
#include <stdlib.h>

#include "drainer/cli/cli.h"

extern const struct command drain_command;
extern const struct command migrate_command;
extern const struct command status_command;
extern const struct command doctor_command;
extern const struct command stats_command;
extern const struct command tail_command;
extern const struct command find_command;
extern const struct command dlq_command;
extern const struct command replay_command;
extern const struct command retry_command;
extern const struct command rules_command;
extern const struct command pause_command;
extern const struct command resume_command;
extern const struct command send_command;

static const struct command *const commands[] = {
    &drain_command,  &migrate_command, &status_command,
    &doctor_command, &stats_command,   &tail_command,
    &find_command,   &dlq_command,     &replay_command,
    &retry_command,  &rules_command,   &pause_command,
    &resume_command, &send_command,    NULL,
};

int main(int argc, char **argv)
{
    /* OpenSSL writes to sockets with write(). */
    signal(SIGPIPE, SIG_IGN);

    /* Before any thread starts: see jobs/cron.h. */
    setenv("TZ", "UTC", 1);

    return cli_main(commands, argc, argv);
}
