#include "drainer/cli/help.h"

#include <stdio.h>

static const struct cli_option global_options[] = {
    { .name = "json", .help = "report as JSON" },
    { .name = "config",
      .letter = 'c',
      .value = "FILE",
      .help = "read settings from FILE" },
    { .name = "redis",
      .value = "URL",
      .help = "the Redis server (default: $REDIS_URL)" },
    { .name = "database",
      .value = "URL",
      .help = "the Postgres database (default: $DATABASE_URL)" },
    { .name = "help", .letter = 'h', .help = "show this help" },
    { .name = "version", .help = "show the version" },
};

const struct cli_option *command_option(const struct command *command, size_t n)
{
    const struct cli_option *own = command == NULL ? NULL : command->options;

    for (; own != NULL && own->name != NULL; own++) {
        if (n-- == 0) {
            return own;
        }
    }
    if (command != NULL && !command->reports) {
        n++; /* past --json */
    }
    return n < HW_COUNT(global_options) ? &global_options[n] : NULL;
}

static int label(char *out, size_t size, const struct cli_option *option)
{
    char letter[] = { '-', option->letter, ',', '\0' };

    return snprintf(out, size, "%3s --%s%s%s", option->letter ? letter : "",
                    option->name, option->value ? " " : "",
                    option->value ? option->value : "");
}

static void list_options(const struct command *command)
{
    const struct cli_option *option;
    char text[80];
    int width = 0;

    for (size_t n = 0; (option = command_option(command, n)) != NULL; n++) {
        int len = label(text, sizeof(text), option);

        width = len > width ? len : width;
    }
    printf("\nOptions:\n");
    for (size_t n = 0; (option = command_option(command, n)) != NULL; n++) {
        label(text, sizeof(text), option);
        printf("  %-*s  %s%s\n", width, text, option->help,
               option->repeats ? " (repeatable)" : "");
    }
}

void help_overview(const struct command *const *commands)
{
    printf("Usage: hookwell COMMAND [OPTION...]\n\n"
           "Moves the webhooks that nginx accepted from Redis into Postgres.\n"
           "\nCommands:\n");
    for (; *commands != NULL; commands++) {
        printf("  %-8s  %s\n", (*commands)->name, (*commands)->summary);
    }
    list_options(NULL);
    printf("\nRun \"hookwell COMMAND --help\" for its options and examples.\n");
}

void help_command(const struct command *command)
{
    const struct cli_example *example = command->examples;
    const struct cli_option *option;
    struct hw_str about = hw_str_trim(hw_cstr(
        command->description ? command->description : command->summary));

    printf("Usage: hookwell %s", command->name);
    for (size_t n = 0; (option = command_option(command, n)) != NULL; n++) {
        if (option->required) {
            printf(" --%s %s", option->name, option->value);
        }
    }
    printf(" [OPTION...]%s%s\n\n%.*s\n", command->arguments ? " " : "",
           command->arguments ? command->arguments : "", (int) about.len,
           about.data);
    list_options(command);
    if (example != NULL) {
        printf("\nExamples:");
        for (; example->line != NULL; example++) {
            printf("\n  # %s\n  %s\n", example->what, example->line);
        }
    }
}
