/* as_proxy FILE [confined]: prints which of a few actions succeed, with or without aa-proxy's confinement. */
#include "netns/proxy/confine.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static void print_if_ok(const char *action, long result) {
    if (result >= 0 && write(STDOUT_FILENO, action, strlen(action)) < 0) _exit(1);
}

int main(int argc, char **argv) {
    struct error err;
    pid_t self = getpid();
    if (argc < 2 || (argc > 2 && !confine_self(&err))) return STATUS_USAGE;
    print_if_ok("hosts\n", open("/etc/hosts", O_RDONLY));
    print_if_ok("tcp\n", socket(AF_INET, SOCK_STREAM, 0));
    print_if_ok("read\n", open(argv[1], O_RDONLY));
    print_if_ok("write\n", open(argv[1], O_WRONLY));
    print_if_ok("unix\n", socket(AF_UNIX, SOCK_STREAM, 0));
    long child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (!child) _exit(0);
    print_if_ok("fork\n", child);
    print_if_ok("signal\n", kill(self, 0));
    _exit(0);
}
