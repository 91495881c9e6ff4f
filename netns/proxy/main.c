#include "netns/proxy/modes.h"

#include <unistd.h>

int main(int argc, char **argv) {
    static struct proxy proxy;
    proxy.socket_source = -1;
    if (argc < 1) return STATUS_USAGE;
    bool supervised = argc == 2 && text_equal(argv[1], SUPERVISED_ARGUMENT);
    /* Exit handlers would need calls that the proxy has given up. */
    _exit(supervised ? run_supervised(&proxy) : run_standalone(&proxy, argv + 1));
}
