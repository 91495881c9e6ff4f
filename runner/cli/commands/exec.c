/* aasm exec */
#include "runner/cli/commands/commands.h"
#include "runner/cli/commands/running_run.h"
#include "runner/exec/client.h"
#include "runner/log.h"

static const char usage[] =
    "Usage: aasm exec [RUN_ID] -- PROGRAM [ARG...]\n"
    "\n"
    "Runs one more program in the sandbox of this project's run, or of the one whose id starts so. It has "
    "the\n"
    "run's boundary, working directory and environment, your standard input and output, and a terminal if "
    "you\n"
    "have one.\n"
    "Example: aasm exec -- bash\n"
    "Exit status: the program's, or 128+N for signal N; 125 refused; 126 not executable; 127 not found.\n";

int command_exec(char **arguments) {
    static const char *const dockers[] = {"-i", "-t", "-it", "-ti", NULL};
    struct options options = options_defaults();
    struct running run;
    struct error err;
    strings argv = {0};
    if (*arguments && words_find(dockers, *arguments) >= 0) {
        log_line("error: leave out %s: the program always gets your input, and a terminal if you have one",
                 *arguments);
        return STATUS_USAGE;
    }
    if (!options_parse(&options, 0, &arguments)) return STATUS_USAGE;
    if (options.help) return print_text(text_format("%s%s", usage, options_help(0)));
    const char *id = *arguments && !text_equal(*arguments, "--") ? *arguments++ : NULL;
    if (!*arguments || !text_equal(*arguments, "--") || !arguments[1]) {
        log_line("error: put the program after --, as in: aasm exec [RUN_ID] -- PROGRAM [ARG...]");
        return STATUS_USAGE;
    }
    while (*++arguments) PUSH(&argv, *arguments);
    if (running_run_find(&options.host_env, id, &run, &err))
        return exec_in_run(options.host_env.state, &run, &argv, host_env_getenv(&options.host_env, "TERM"));
    log_line("error: %s", err.text);
    return STATUS_REFUSED;
}
