/* aasm-github stands between a confined step and GitHub's runner, for aasm-ci. */
#include "base/text.h"
#include "oci/ci/aasm-github/file_commands.h"
#include "oci/ci/aasm-github/workflow_commands.h"
#include "runner/log.h"

#include <signal.h>
#include <unistd.h>

int main(int argc, char **argv) {
    /* A cancelled step still has output to deliver. */
    signal(SIGHUP, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    if (argc == 2 && text_equal(argv[1], "filter"))
        return !workflow_commands_filter(STDIN_FILENO, STDOUT_FILENO);
    if (argc == 3 && text_equal(argv[1], "files")) return !file_commands_pass_on(argv[2]);
    log_line("usage: aasm-github filter | aasm-github files DIRECTORY");
    return 2;
}
