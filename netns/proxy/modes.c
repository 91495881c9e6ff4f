#include "netns/proxy/modes.h"

#include "netns/protocol.h"

#include <sys/prctl.h>
#include <unistd.h>

void run_proxy(int argc, char **argv, const struct intercept_ops *intercept) {
    static struct proxy proxy;
    proxy.socket_source = -1;
    proxy.intercept = intercept;
    if (argc < 1) _exit(STATUS_USAGE);
    /* Become non-dumpable before any secret is read. */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0) _exit(STATUS_REFUSED);
    if (intercept) prctl(PR_SET_NAME, "aa-proxy", 0, 0, 0);
    bool supervised = argc == 2 && text_equal(argv[1], SUPERVISED_ARGUMENT);
    /* Exit handlers would need system calls that the seccomp filter denies. */
    _exit(supervised ? run_supervised(&proxy) : run_standalone(&proxy, argv + 1));
}
