#include "base/fd.h"
#include "base/version.h"
#include "runner/cli/commands/commands.h"
#include "runner/log.h"

static const char usage[] =
    "aasm runs a program and all that it starts inside a boundary that the kernel enforces.\n"
    "\n"
    "Usage: aasm run [OPTIONS] exec -- PROGRAM [ARG...]   run a program, confined\n"
    "       aasm run [OPTIONS] claude|codex [ARG...]      run an agent, which never gets its API key\n"
    "       aasm explain [RUN_ID]                         what a run was denied, and what would allow it\n"
    "       aasm diff | undo [RUN_ID]                     see what a run changed, or take it back\n"
    "       aasm apply | discard [RUN_ID]                 settle what is held for review\n"
    "       aasm receipt list | inspect | verify | prune  what runs enforced\n"
    "       aasm receipt summary [DIR]                    verify and count a directory of receipts\n"
    "       aasm policy validate FILE | show | init       check, explain or start a policy\n"
    "       aasm doctor                                   what this host can enforce\n"
    "       aasm --version\n"
    "\n"
    "In a project:  aasm run --profile workspace exec -- make test\n"
    "Each command takes --help.\n";

int main(int argc, char **argv) {
    static const char *const commands[] = {"run",     "explain", "diff",   "undo",   "apply",
                                           "discard", "receipt", "policy", "doctor", NULL};
    static const char *const help[] = {"--help", "-h", "help", NULL};
    if (!fd_fill_standard()) return STATUS_REFUSED;
    if (argc < 2) {
        log_line("error: a command is missing; aasm --help lists them");
        return STATUS_USAGE;
    }
    const char *command = argv[1];
    if (text_equal(command, "run")) return command_run(argv + 2, false);
    if (text_equal(command, "explain")) return command_explain(argv + 2);
    if (text_equal(command, "diff")) return command_diff(argv + 2);
    if (text_equal(command, "undo")) return command_undo(argv + 2);
    if (text_equal(command, "apply")) return command_apply(argv + 2);
    if (text_equal(command, "discard")) return command_discard(argv + 2);
    if (text_equal(command, "receipt")) return command_receipt(argv + 2);
    if (text_equal(command, "policy")) return command_policy(argv + 2);
    if (text_equal(command, "doctor")) return command_doctor(argv + 2);
    if (text_equal(command, "--version")) return print_text(version_line("aasm"));
    if (words_find(help, command) >= 0) return print_text(usage);
    if (*command == '-')
        log_line("error: %s comes after a command, as in: aasm run %s ...", command, command);
    else
        log_line("error: unknown command \"%s\"; did you mean \"%s\"?", command,
                 words_nearest(commands, command));
    return STATUS_USAGE;
}
