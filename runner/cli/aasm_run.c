#include "base/fd.h"
#include "base/version.h"
#include "runner/cli/commands/commands.h"
#include "runner/control/challenge.h"
#include "runner/log.h"

int main(int argc, char **argv) {
    if (argc < 1 || !fd_fill_standard()) return STATUS_REFUSED;
    if (argc == 2 && text_equal(argv[1], "--version")) return print_text(version_line("aasm-run"));
    if (argc == 2 && text_equal(argv[1], CHALLENGE_WORD)) return challenge_hold();
    if (argc > 1 && text_after(argv[1], "--install-")) return command_install(argv + 1);
    return command_run(argv + 1, true);
}
