/* --help, written from the commands' declarations. */

#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "drainer/cli/cli.h"

/* The nth option (from 0) that the command takes, its own first, or NULL. */
const struct cli_option *command_option(const struct command *command,
                                        size_t n);

void help_overview(const struct command *const *commands);
void help_command(const struct command *command);

#endif
