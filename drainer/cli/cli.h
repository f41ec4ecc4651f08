/*
 * Sub-commands. Each declares its options once, in a file of its own, and
 * has a row in drainer/main.c; parsing and --help both come from that.
 */

#ifndef CLI_CLI_H
#define CLI_CLI_H

#include "drainer/config/config.h"

enum exit_status { EXIT_FINE, EXIT_FAILED, EXIT_USAGE };

struct cli_option {
    const char *name;  /* "until-empty" */
    const char *value; /* "FILE", for --help; NULL if it takes none */
    const char *help;
    char letter; /* a short form, or 0 */
    bool repeats;
    bool required;
};

struct cli_example {
    const char *what;
    const char *line;
};

struct invocation;

struct command {
    const char *name;
    const char *summary;     /* one line, for the list of commands */
    const char *description; /* lines of at most 78 columns, or NULL */
    const char *arguments;   /* "URL [FILE]", or NULL */
    size_t arguments_min;
    size_t arguments_max;
    const struct cli_option *options;   /* ends with { 0 }; may be NULL */
    const struct cli_example *examples; /* the same */
    bool reports;                       /* takes --json */

    /* Returns an exit status. With a failure, err is printed if it is set. */
    int (*run)(const struct invocation *call, struct error *err);
};

struct invocation {
    const struct command *command;
    const char **arguments;
    size_t argument_count;
    struct cli_given *given;
    size_t given_count;
    struct arena arena;
};

/* Options by name, the global "config", "redis", "database", "json" too. */
bool cli_flag(const struct invocation *call, const char *name);
const char *cli_value(const struct invocation *call, const char *name);

/* The nth value (from 0) of an option that repeats, or NULL. */
const char *cli_nth(const struct invocation *call, const char *name, size_t n);

/* From -c, --redis, --database and the command's --listen, if it has one. */
struct config_sources cli_sources(const struct invocation *call);
struct config *cli_config(const struct invocation *call, struct error *err);

/* Sets *err, with a hint at the command's --help. Returns EXIT_USAGE. */
int cli_usage(const struct invocation *call, struct error *err,
              const char *format, ...) HW_PRINTF(3, 4);

/* Runs the command that argv names. commands ends with NULL. */
int cli_main(const struct command *const *commands, int argc, char **argv);

#endif
