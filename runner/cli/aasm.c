#include "base/fd.h"
#include "base/version.h"
#include "runner/cli/commands/commands.h"
#include "runner/control/challenge.h"
#include "runner/log.h"

static const char usage[] =
    "aasm runs a program and all that it starts inside a boundary that the kernel enforces.\n"
    "\n"
    "Usage: aasm run [OPTIONS] exec -- PROGRAM [ARG...]   run a program, confined\n"
    "       aasm run [OPTIONS] claude|codex [ARG...]      run an agent, which never gets its API key\n"
    "       aasm explain [RUN_ID]                         what a run was denied, and what would allow it\n"
    "       aasm diff | undo [RUN_ID]                     see what a run changed, or take it back\n"
    "       aasm apply | discard [RUN_ID]                 settle what is held for review\n"
    "       aasm ps | logs | exec | stop [RUN_ID]         work with a run that is going on\n"
    "       aasm allow | revoke HOST, aasm publish PORT   change its network\n"
    "       aasm receipt list | inspect | verify | prune  what runs enforced\n"
    "       aasm receipt summary [DIR]                    verify and count a directory of receipts\n"
    "       aasm policy validate FILE | show | init       check, explain or start a policy\n"
    "       aasm policy learn [RUN_ID...]                 write one from runs that had --learn\n"
    "       aasm doctor                                   what this host can enforce\n"
    "       aasm --version\n"
    "\n"
    "In a project:  aasm run --profile workspace exec -- make test\n"
    "Each command takes --help.\n";

static int command_run_of_aasm(char **arguments) { return command_run(arguments, false); }

static const struct command {
    const char *name;
    int (*run)(char **arguments);
} commands[] = {
    {"run", command_run_of_aasm}, {"explain", command_explain}, {"diff", command_diff},
    {"undo", command_undo},       {"apply", command_apply},     {"discard", command_discard},
    {"ps", command_ps},           {"logs", command_logs},       {"stop", command_stop},
    {"allow", command_allow},     {"revoke", command_revoke},   {"publish", command_publish},
    {"receipt", command_receipt}, {"policy", command_policy},   {"doctor", command_doctor},
    {"exec", command_exec},
};

int main(int argc, char **argv) {
    static const char *const help[] = {"--help", "-h", "help", NULL};
    if (!fd_fill_standard()) return STATUS_REFUSED;
    if (argc < 2) {
        log_line("error: a command is missing; aasm --help lists them");
        return STATUS_USAGE;
    }
    const char *command = argv[1];
    strings names = {0};
    for (const struct command *known = commands; known < commands + COUNT(commands); known++) {
        if (text_equal(command, known->name)) return known->run(argv + 2);
        PUSH(&names, known->name);
    }
    PUSH(&names, NULL);
    if (text_equal(command, CHALLENGE_WORD)) return challenge_hold();
    if (text_equal(command, "--version")) return print_text(version_line("aasm"));
    if (words_find(help, command) >= 0) return print_text(usage);
    if (*command == '-')
        log_line("error: %s comes after a command, as in: aasm run %s ...", command, command);
    else
        log_line("error: unknown command \"%s\"; did you mean \"%s\"?", command,
                 words_nearest(names.items, command));
    return STATUS_USAGE;
}
