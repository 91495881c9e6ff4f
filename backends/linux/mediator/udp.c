#include "backends/linux/mediator/udp.h"

#include "base/fd.h"
#include "netns/sockets.h"

#include <linux/filter.h>
#include <stdio.h>
#include <sys/xattr.h>

enum { PATH_BYTES = 64, PROTOCOL_BYTES = 32 };

static bool drop_all_that_arrives(int fd) {
    struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
    const struct sock_fprog filter = {1, &drop};
    return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_LOCK_FILTER, &(int){1}, sizeof(int)) == 0;
}

/* A socket that is not connected gives ENOTCONN, and is shut down all the same, for good. That is not in any
 * standard, so a datagram to its own port has to show it. */
static bool stop_sending(int fd) {
    union socket_address own = {0};
    socklen_t size = sizeof own;
    shutdown(fd, SHUT_WR);
    return getsockname(fd, &own.any, &size) == 0 &&
           sendto(fd, "", 0, MSG_NOSIGNAL | MSG_DONTWAIT, &own.any, size) < 0 && errno == EPIPE;
}

/* Since it is bound, the kernel lets the program take no port that a service of the host's might want. */
static bool disable(int fd, int family) {
    const union socket_address any = {.v6.sin6_family = (sa_family_t)family};
    return setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof "lo") == 0 && drop_all_that_arrives(fd) &&
           bind(fd, &any.any, sizeof any.v6) == 0 && stop_sending(fd);
}

void udp_create(const struct notif *notif) {
    SCOPED_FD fd = socket(notif_int(notif, 0), notif_int(notif, 1) | SOCK_CLOEXEC, 0);
    if (fd >= 0 && disable(fd, notif_int(notif, 0)))
        notif_answer_with(notif, fd, notif_int(notif, 1) & SOCK_CLOEXEC);
    else
        notif_answer(notif, fd < 0 ? errno : EPROTONOSUPPORT);
}

bool udp_is_subject(const struct notif *notif) {
    char path[PATH_BYTES], protocol[PROTOCOL_BYTES] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", notif_thread(notif), notif_int(notif, 0));
    return getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1) > 0 &&
           text_after(protocol, "UDP");
}

/* The port has the same place in both families. */
bool udp_binds_any_port(const struct notif *notif) {
    struct sockaddr_in address;
    return notif_read(notif, notif->request.data.args[1], &address, sizeof address) && !address.sin_port;
}
