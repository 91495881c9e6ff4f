/* The steps that make init the file mediator. */
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/launch/launch.h"

#include <fcntl.h>
#include <sys/socket.h>

bool open_host_proc(struct launch *launch, struct error *err) {
    (void)launch;
    file_mediator.proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return file_mediator.proc >= 0 || error_set_code(err, ERROR_PROC, errno, "/proc");
}

bool send_mounts(struct launch *launch, struct error *err) {
    if (!launch->plan.guard.views.count) return true;
    SCOPED_FD mounts = openat(file_mediator.proc, "self/ns/mnt", O_RDONLY | O_CLOEXEC);
    return (mounts >= 0 && send_message(launch, MESSAGE_MOUNTS, 0, mounts)) ||
           error_set(err, errno, "send it");
}

/* Another user's memory is open to us only after the exec. */
static bool can_read_program(const struct launch *launch) {
    if (!launch->plan.mediated || launch->plan.switch_account) return true;
    SCOPED_FD memory =
        openat(file_mediator.proc, text_format("%d/mem", launch->program), O_RDONLY | O_CLOEXEC);
    return memory >= 0;
}

/* If the program's process has failed, the link has closed, and its reason is given later. */
bool take_listener(struct launch *launch, struct error *err) {
    char byte = 0;
    int ends[2];
    ssize_t got = fd_receive(launch->link, &byte, 1, &file_mediator.listener);
    if (got < 0) return error_set(err, errno, "receive it");
    if (file_mediator.listener < 0) return true;
    if (!can_read_program(launch) && errno != ENOENT && errno != ESRCH)
        return error_set(err, errno, "open the program's memory");
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "socketpair");
    SCOPED_FD theirs = ends[1];
    file_mediator.plan = &launch->plan;
    file_mediator.program = launch->program;
    file_mediator.channel = ends[0];
    file_mediator.launch_channel = launch->channel;
    return send_message(launch, MESSAGE_GUARD, 0, theirs) ||
           error_set(err, errno, "send the mediator's channel");
}
