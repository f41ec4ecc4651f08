#include "drainer/cli/cli.h"

#include <errno.h>
#include <stdio.h>

#include "common/version.h"
#include "drainer/base/text.h"
#include "drainer/cli/help.h"
#include "drainer/cli/output.h"
#include "drainer/config/config.h"

struct cli_given {
    const struct cli_option *option;
    const char *value; /* "" for an option that takes none */
};

const char *cli_nth(const struct invocation *call, const char *name, size_t n)
{
    for (size_t i = 0; i < call->given_count; i++) {
        if (strcmp(call->given[i].option->name, name) == 0 && n-- == 0) {
            return call->given[i].value;
        }
    }
    return NULL;
}

const char *cli_value(const struct invocation *call, const char *name)
{
    return cli_nth(call, name, 0);
}

bool cli_flag(const struct invocation *call, const char *name)
{
    return cli_nth(call, name, 0) != NULL;
}

struct config_sources cli_sources(const struct invocation *call)
{
    return (struct config_sources){
        .path = cli_value(call, "config"),
        .redis = cli_value(call, "redis"),
        .database = cli_value(call, "database"),
        .listen = cli_value(call, "listen"),
    };
}

struct config *cli_config(const struct invocation *call, struct error *err)
{
    struct config_sources sources = cli_sources(call);

    return config_load(&sources, err);
}

int cli_usage(const struct invocation *call, struct error *err,
              const char *format, ...)
{
    struct buffer message = { 0 };
    va_list args;

    va_start(args, format);
    buffer_vprintf(&message, format, args);
    va_end(args);
    error_set(err, "%s", message.data);
    buffer_free(&message);
    if (call->command == NULL) {
        error_hint(err, "see \"hookwell --help\"");
    } else {
        error_hint(err, "see \"hookwell %s --help\"", call->command->name);
    }
    return EXIT_USAGE;
}

/* word is -x, -xVALUE, --name or --name=VALUE. */
static const struct cli_option *find_option(struct invocation *call,
                                            const char *word,
                                            const char **value,
                                            struct error *err)
{
    bool is_long = word[1] == '-';
    const char *name = word + 1 + is_long;
    size_t len = strcspn(name, "=");
    struct guess guess = { .typed =
                               arena_string(&call->arena, hw_str(name, len)) };
    const struct cli_option *option;

    for (size_t n = 0; (option = command_option(call->command, n)); n++) {
        if (is_long && strcmp(guess.typed, option->name) == 0) {
            *value = name[len] == '=' ? name + len + 1 : NULL;
            return option;
        }
        if (!is_long && name[0] == option->letter) {
            *value = name[1] == '\0' ? NULL : name + 1;
            return option;
        }
        guess_consider(&guess, option->name);
    }
    /* Without its value, which may be a password. */
    cli_usage(call, err, "unknown option \"%.*s\"", (int) (name + len - word),
              word);
    if (guess.name != NULL) {
        error_hint(err, "did you mean \"--%s\"?", guess.name);
    }
    return NULL;
}

/* Takes the option at **words, leaving *words at the last word it used. */
static int take_option(struct invocation *call, char ***words,
                       struct error *err)
{
    const char *value = NULL;
    const struct cli_option *option = find_option(call, **words, &value, err);

    if (option == NULL) {
        return EXIT_USAGE;
    }
    if (option->value == NULL && value != NULL) {
        return cli_usage(call, err, "--%s takes no value", option->name);
    }
    if (option->value != NULL && value == NULL) {
        const char *next = (*words)[1];

        if (next == NULL || strncmp(next, "--", 2) == 0) {
            return cli_usage(call, err, "--%s needs a value: --%s %s",
                             option->name, option->name, option->value);
        }
        value = *++*words;
    }
    if (value != NULL && !option->repeats && cli_flag(call, option->name)) {
        return cli_usage(call, err, "--%s is given twice", option->name);
    }
    call->given[call->given_count++] =
        (struct cli_given){ option, value == NULL ? "" : value };
    return EXIT_FINE;
}

/* The word "help", in a command's place, stands for the option. */
static int take_help(struct invocation *call, struct error *err)
{
    char *option[] = { "-h", NULL };
    char **words = option;

    return take_option(call, &words, err);
}

static int take_command(struct invocation *call,
                        const struct command *const *commands, const char *name,
                        struct error *err)
{
    struct guess guess = { .typed = name };

    for (; *commands != NULL; commands++) {
        if (strcmp((*commands)->name, name) == 0) {
            call->command = *commands;
            return EXIT_FINE;
        }
        guess_consider(&guess, (*commands)->name);
    }
    cli_usage(call, err, "unknown command \"%.*s\"", (int) strcspn(name, ":="),
              name);
    guess_hint(&guess, err->hint, err);
    return EXIT_USAGE;
}

static int take_words(struct invocation *call,
                      const struct command *const *commands, char **words,
                      struct error *err)
{
    bool options_ended = false;
    int status = EXIT_FINE;

    for (; *words != NULL && status == EXIT_FINE; words++) {
        const char *word = *words;

        if (!options_ended && strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (!options_ended && word[0] == '-' && word[1] != '\0') {
            status = take_option(call, &words, err);
        } else if (call->command != NULL) {
            call->arguments[call->argument_count++] = word;
        } else if (strcmp(word, "help") == 0) {
            status = take_help(call, err);
        } else {
            status = take_command(call, commands, word, err);
        }
    }
    return status;
}

static int run_command(struct invocation *call, struct error *err)
{
    const struct command *command = call->command;
    const struct cli_option *option;

    if (call->argument_count < command->arguments_min) {
        return cli_usage(call, err, "too few arguments: %s takes %s",
                         command->name, command->arguments);
    }
    if (call->argument_count > command->arguments_max) {
        return cli_usage(call, err, "too many arguments: %s takes %s",
                         command->name,
                         command->arguments ? command->arguments : "none");
    }
    if (cli_flag(call, "json") && !command->reports) {
        return cli_usage(call, err, "%s has no --json", command->name);
    }
    for (size_t n = 0; (option = command_option(command, n)) != NULL; n++) {
        if (option->required && !cli_flag(call, option->name)) {
            return cli_usage(call, err, "%s needs --%s %s", command->name,
                             option->name, option->value);
        }
    }
    return command->run(call, err);
}

static int dispatch(struct invocation *call,
                    const struct command *const *commands, struct error *err)
{
    if (cli_flag(call, "version")) {
        printf("hookwell %s\n", HW_VERSION);
    } else if (cli_flag(call, "help") && call->command != NULL) {
        help_command(call->command);
    } else if (cli_flag(call, "help")) {
        help_overview(commands);
    } else if (call->command == NULL) {
        return cli_usage(call, err, "no command is given");
    } else {
        return run_command(call, err);
    }
    return EXIT_FINE;
}

int cli_main(const struct command *const *commands, int argc, char **argv)
{
    struct invocation call = { 0 };
    struct error err = { 0 };
    int status;

    call.arguments = arena_calloc(&call.arena, (size_t) argc, sizeof(char *));
    call.given = arena_calloc(&call.arena, (size_t) argc, sizeof(*call.given));
    status = take_words(&call, commands, argv + 1, &err);
    if (status == EXIT_FINE) {
        status = dispatch(&call, commands, &err);
    }
    log_flush(true);

    /* A reader that has seen enough, such as head, is no failure. */
    if ((fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE
        && status == EXIT_FINE) {
        error_set(&err, "cannot write the output: %s", strerror(errno));
        status = EXIT_FAILED;
    }
    if (status != EXIT_FINE && err.message[0] != '\0') {
        print_failure(&err);
    }
    arena_free(&call.arena);
    return status;
}
