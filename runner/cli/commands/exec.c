/* aasm exec */
#include "runner/cli/commands/commands.h"
#include "runner/cli/commands/help.h"
#include "runner/cli/commands/running_run.h"
#include "runner/exec/client.h"
#include "runner/log.h"

static const char usage[] =
    "Runs one more program in the sandbox of a run that is going on.\n"
    "  aasm exec -- bash\n"
    "\n"
    "Usage: aasm exec [RUN_ID] -- PROGRAM [ARG...]\n"
    "\n"
    "The program has the run's grants, working directory and environment. It gets your standard input and "
    "output, and a terminal if you have one. With no RUN_ID, aasm takes this project's run.\n"
    "\n"
    "The exit status is the program's, or 128+N for signal N. It is 125 if aasm refused, 126 if the program "
    "is not executable, and 127 if it was not found.\n";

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
    if (options.help) return help_print(usage, 0, "");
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
