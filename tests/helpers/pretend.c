/* pretend WHAT PROGRAM [ARG...]: runs it on a kernel that misbehaves.
 *
 *   no-nftables   there is no netfilter netlink
 *   no-CALL       that system call is denied, as by a container runtime
 *   capset        dropping capabilities succeeds, and does nothing
 *   seccomp       so does loading a filter
 */
#include <err.h>
#include <errno.h>
#include <linux/netlink.h>
#include <seccomp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int add_rule(scmp_filter_ctx filter, const char *what) {
    if (strcmp(what, "no-nftables") == 0)
        return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPROTONOSUPPORT), SCMP_SYS(socket), 2,
                                SCMP_A0(SCMP_CMP_EQ, AF_NETLINK, 0),
                                SCMP_A2(SCMP_CMP_EQ, NETLINK_NETFILTER, 0));
    if (strncmp(what, "no-", 3) == 0)
        return seccomp_rule_add(filter, SCMP_ACT_ERRNO(strcmp(what, "no-clone3") == 0 ? ENOSYS : EPERM),
                                seccomp_syscall_resolve_name(what + 3), 0);
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(0), seccomp_syscall_resolve_name(what), 0);
}

int main(int argc, char **argv) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (argc < 3 || !filter || add_rule(filter, argv[1]) < 0 || seccomp_load(filter) < 0)
        errx(200, "cannot load the filter");
    execvp(argv[2], argv + 2);
    err(200, "%s", argv[2]);
}
