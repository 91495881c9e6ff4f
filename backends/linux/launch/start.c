/* An init in namespaces of its own, and the sealed plan that it is to carry out. */
#include "backends/linux/launch/launch.h"
#include "base/os/process.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>

bool read_plan(struct launch *launch, struct error *err) {
    struct message message;
    struct bytes encoded;
    SCOPED_FD fd = -1;
    if (fd_receive(launch->channel, &message, sizeof message, &fd) != sizeof message ||
        message.kind != MESSAGE_PLAN)
        return error_set(err, 0, "none came");
    return bytes_unseal(fd, &encoded, err) && launch_plan_decode(encoded, &launch->plan, err);
}

bool close_strays(struct launch *launch, struct error *err) {
    VEC(int) needed = {0};
    PUSH(&needed, launch->channel);
    PUSH(&needed, launch->tmpfs);
    PUSH(&needed, launch->release);
    EACH (fd, &launch->plan.kept_fds) PUSH(&needed, (int)*fd);
    return fd_close_others(STDERR_FILENO + 1, needed.items, needed.count) ||
           error_set(err, errno, "close_range");
}

/* Building the root can hold many descriptors at once. */
bool raise_descriptor_limit(struct launch *launch, struct error *err) {
    if (getrlimit(RLIMIT_NOFILE, &launch->open_files) < 0) return error_set(err, errno, "getrlimit");
    struct rlimit raised = {launch->open_files.rlim_max, launch->open_files.rlim_max};
    return setrlimit(RLIMIT_NOFILE, &raised) == 0 || error_set(err, errno, "setrlimit");
}

bool receive_group(struct launch *launch, struct error *err) {
    struct message message;
    if (!launch->in_group) return true;
    ssize_t got = fd_receive(launch->channel, &message, sizeof message, &launch->group);
    if (got != sizeof message || message.kind != MESSAGE_GROUP || launch->group < 0)
        return error_set(err, 0, "none came");
    return true;
}

/* Returns in two processes. In init, `launch->init` is 0. */
bool create_namespaces(struct launch *launch, struct error *err) {
    int release[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, release) < 0)
        return error_set(err, errno, "socketpair");
    /* CLONE_PARENT makes init the supervisor's child, so that no launcher has to stay behind. */
    struct clone_args request = {
        .flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP |
                 CLONE_PIDFD | CLONE_PARENT,
        .pidfd = (uintptr_t)&launch->init_pidfd,
        .cgroup = (unsigned)launch->group,
    };
    if (launch->in_group) request.flags |= CLONE_INTO_CGROUP;
    launch->init = (pid_t)syscall(SYS_clone3, &request, sizeof request);
    if (launch->init < 0) return error_set_code(err, ERROR_NAMESPACES, errno, "clone3");
    launch->release = release[launch->init ? 1 : 0];
    close(release[launch->init ? 0 : 1]);
    return true;
}

bool send_init(struct launch *launch, struct error *err) {
    return send_message(launch, MESSAGE_INIT, launch->init, launch->init_pidfd) ||
           error_set(err, errno, "send its pidfd");
}

bool move_init(struct launch *launch, struct error *err) {
    return process_move_to_another_cpu(launch->init) || error_set(err, errno, "restore its CPU affinity");
}

bool release_init(struct launch *launch, struct error *err) {
    return fd_write_all(launch->release, "", 1) || error_set(err, errno, "write");
}

bool await_identity_map(struct launch *launch, struct error *err) {
    char byte = 0;
    return read(launch->release, &byte, 1) == 1 || error_set(err, 0, "the launcher gave up");
}
