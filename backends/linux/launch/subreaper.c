/* An init with no namespaces: the launcher itself, as a subreaper. */
#include "backends/linux/launch/launch.h"
#include "base/os/descendants.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* A wrapper makes us the leader of a process group, which cannot open a session. So a child goes on instead.
 */
static bool step_aside(struct error *err) {
    pid_t child = _Fork();
    if (child < 0) return error_set(err, errno, "fork");
    /* We die with the wrapper, and the supervisor learns of that only from init's end. */
    if (!child)
        return prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 ||
               error_set(err, errno, "set the parent-death signal");
    close_range(0, ~0U, 0);
    _exit(waitpid(child, NULL, 0) == child ? 0 : STATUS_REFUSED);
}

bool become_init(struct launch *launch, struct error *err) {
    if (launch->wrapped && !step_aside(err)) return false;
    launch->init = getpid();
    launch->init_pidfd = (int)syscall(SYS_pidfd_open, launch->init, 0);
    return launch->init_pidfd >= 0 || error_set(err, errno, "pidfd_open");
}

bool join_group(struct launch *launch, struct error *err) {
    if (!launch->in_group) return true;
    SCOPED_FD members = openat(launch->group, "cgroup.procs", O_WRONLY | O_CLOEXEC);
    return (members >= 0 && fd_write_all(members, "0", 1)) || error_set(err, errno, "cgroup.procs");
}

static bool receive_descriptor(const struct launch *launch, int number) {
    struct message message;
    SCOPED_FD fd = -1;
    if (fd_receive(launch->channel, &message, sizeof message, &fd) != sizeof message ||
        message.kind != MESSAGE_DESCRIPTOR)
        return false;
    return fd == number ? fd_take(&fd) >= 0 : dup2(fd, number) >= 0;
}

/* The channel came as standard input, and makes way first. */
bool receive_descriptors(struct launch *launch, struct error *err) {
    uint32_t highest = STDERR_FILENO;
    if (!launch->wrapped) return true;
    EACH (fd, &launch->plan.kept_fds) highest = *fd > highest ? *fd : highest;
    int channel = fcntl(launch->channel, F_DUPFD_CLOEXEC, highest + 1);
    if (channel >= 0) launch->channel = channel;
    bool received =
        channel >= 0 && receive_descriptor(launch, STDIN_FILENO) && receive_descriptor(launch, STDOUT_FILENO);
    EACH (fd, &launch->plan.kept_fds) received = received && receive_descriptor(launch, (int)*fd);
    return received || error_set(err, errno, "put them in place");
}

static void pass_over(pid_t pid, void *unused) { (void)pid, (void)unused; }

bool adopt_orphans(struct launch *launch, struct error *err) {
    if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0) return error_set(err, errno, "become a subreaper");
    return descendants_each_child(launch->init, pass_over, NULL) ||
           error_set_code(err, ERROR_PROC, errno, "list its children in /proc");
}
