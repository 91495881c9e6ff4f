#include "oci/knock.h"

#include "base/fd.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

/* It tells our socket from one that is meant for the program. */
static const char greeting[] = "aasm's keeper awaits a knock";

int knock_open(void) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) return -1;
    SCOPED_FD containers = ends[0];
    SCOPED_FD keepers = ends[1];
    if (containers != KNOCK_FD || setsockopt(keepers, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0 ||
        !fd_send(keepers, greeting, sizeof greeting, -1))
        return -1;
    fd_take(&containers);
    return fd_take(&keepers);
}

bool knock_pass_on(struct error *err) {
    return fcntl(KNOCK_FD, F_SETFD, 0) == 0 || error_set(err, errno, "pass on a socket");
}

void knock_withdraw(void) { shutdown(KNOCK_FD, SHUT_RDWR); }

pid_t knock_await(int fd) {
    struct ucred sender = {0};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof sender)];
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    const struct cmsghdr *header =
        TEMP_FAILURE_RETRY(recvmsg(fd, &message, MSG_CMSG_CLOEXEC)) == 1 ? CMSG_FIRSTHDR(&message) : NULL;
    if (header && header->cmsg_type == SCM_CREDENTIALS) memcpy(&sender, CMSG_DATA(header), sizeof sender);
    return sender.pid;
}

void knock_answer(int fd, const struct error *problem) {
    const char *text = problem ? problem->text : "";
    send(fd, text, strlen(text) + 1, MSG_NOSIGNAL);
}

/* The container's seccomp profile has to allow recvmsg in any case. */
static bool is_greeted(void) {
    char seen[sizeof greeting + 1];
    struct msghdr message = {.msg_iov = &(struct iovec){seen, sizeof seen}, .msg_iovlen = 1};
    return recvmsg(KNOCK_FD, &message, MSG_PEEK | MSG_DONTWAIT) == sizeof greeting &&
           memcmp(seen, greeting, sizeof greeting) == 0 && read(KNOCK_FD, seen, sizeof seen) > 0;
}

bool knock(struct error *err) {
    char answer[sizeof err->text] = "";
    if (!is_greeted()) return true;
    SCOPED_FD fd = KNOCK_FD;
    if (!fd_send(fd, "", 1, -1) || TEMP_FAILURE_RETRY(read(fd, answer, sizeof answer - 1)) <= 0)
        return error_set(err, 0, "the container's keeper has ended; run the container again");
    return !*answer || error_set(err, 0, "the container's keeper cannot start: %s", answer);
}
