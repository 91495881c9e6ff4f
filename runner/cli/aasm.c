#include "base/fd.h"
#include "base/os/path_search.h"
#include "base/screen.h"
#include "base/version.h"
#include "runner/cli/commands/commands.h"
#include "runner/cli/commands/help.h"
#include "runner/control/challenge.h"
#include "runner/log.h"

static const char usage[] = "aasm runs a program, and all that it starts, in a sandbox. In a project, try:\n"
                            "  aasm run --profile workspace exec -- make test\n"
                            "  aasm run claude\n"
                            "\n"
                            "Usage: aasm COMMAND [OPTIONS]\n"
                            "  run\trun a program or a coding agent in a sandbox\n"
                            "  explain\tsee what a run was denied, and what would allow it\n"
                            "  diff\tsee what a run changed, and what is held for review\n"
                            "  undo\ttake back what a run did to the project\n"
                            "  apply, discard\twrite held changes to the project, or drop them\n"
                            "  ps\tlist the runs that are going on\n"
                            "  logs\tprint a run's events\n"
                            "  exec\trun one more program in a running sandbox\n"
                            "  stop\tend a run\n"
                            "  allow, revoke\tlet a running job reach a server, or stop it doing so\n"
                            "  publish\tserve a port of a running job on the host\n"
                            "  receipt\tlist, inspect, verify or prune the records of runs\n"
                            "  policy\tvalidate, show, start or learn a policy\n"
                            "  doctor\tsee what this host can enforce\n"
                            "  --version\tprint the version\n"
                            "\n"
                            "For more, run aasm COMMAND --help, or read man aasm.\n";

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

static int print_help(const struct command *command, char *subcommand) {
    char *words[] = {subcommand, (char[]){"--help"}, NULL};
    const bool has_subcommands = command->run == command_receipt || command->run == command_policy;
    return command->run(subcommand && has_subcommands ? words : words + 1);
}

int main(int argc, char **argv) {
    static const char *const help[] = {"--help", "-h", "help", NULL};
    if (!fd_fill_standard()) return STATUS_REFUSED;
    if (argc < 2) {
        log_line("error: a command is missing; aasm --help lists them");
        return STATUS_USAGE;
    }
    const bool wants_help = words_find(help, argv[1]) >= 0;
    if (wants_help && (argc == 2 || words_find(help, argv[2]) >= 0))
        return print_text(screen_help(STDOUT_FILENO, usage));
    const char *command = argv[wants_help ? 2 : 1];
    strings names = {0};
    for (const struct command *known = commands; known < commands + COUNT(commands); known++) {
        if (text_equal(command, known->name))
            return wants_help ? print_help(known, argv[3]) : known->run(argv + 2);
        PUSH(&names, known->name);
    }
    PUSH(&names, NULL);
    if (text_equal(command, CHALLENGE_WORD)) return challenge_hold();
    if (text_equal(command, "--version")) return print_text(version_line("aasm"));
    if (*command == '-')
        log_line("error: %s comes after a command, as in: aasm run %s ...", command, command);
    else if (words_find((const char *[]){"claude", "codex", "windsurf", NULL}, command) >= 0)
        log_line("error: unknown command \"%s\"; to run that agent: aasm run %s", command, command);
    else if (path_search(getenv("PATH"), NULL, command) && !words_misspelt(names.items, command))
        log_line(
            "error: unknown command \"%s\"; to run that program: aasm run --profile workspace exec -- %s",
            command, text_for_shell(command));
    else
        return help_unknown_command("aasm", command, names.items);
    return STATUS_USAGE;
}
