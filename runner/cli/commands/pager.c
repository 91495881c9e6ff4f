#include "runner/cli/commands/pager.h"

#include "base/fd.h"
#include "base/os/path_search.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

/* As git does, it leaves a short text on the screen, and passes colours. The pager gets the interrupt key
 * itself. */
bool pager_show(const struct host_env *host_env, struct bytes text) {
    const char *named = getenv("PAGER"), *term = host_env_getenv(host_env, "TERM");
    if (!text.length || !isatty(STDOUT_FILENO)) return false;
    if (named ? !*named
              : !term || text_equal(term, "dumb") ||
                    !path_search(host_env_getenv(host_env, "PATH"), NULL, "less"))
        return false;
    setenv("LESS", "FRX", false);
    FILE *pager = popen(named ? named : "less", "we"); // NOLINT(cert-env33-c): PAGER is a shell command
    if (!pager) return false;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    fwrite(text.data, 1, text.length, pager);
    return pclose(pager) != W_EXITCODE(STATUS_NOT_FOUND, 0);
}
