/* An init with no namespaces: the launcher itself, as a subreaper. */
#include "backends/launch/launch.h"
#include "base/descendants.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

bool become_init(struct launch *launch, struct error *err) {
    launch->init = getpid();
    launch->init_pidfd = (int)syscall(SYS_pidfd_open, launch->init, 0);
    return launch->init_pidfd >= 0 || error_set(err, errno, "pidfd_open");
}

bool join_group(struct launch *launch, struct error *err) {
    if (!launch->in_group) return true;
    SCOPED_FD members = openat(launch->group, "cgroup.procs", O_WRONLY | O_CLOEXEC);
    return (members >= 0 && fd_write_all(members, "0", 1)) || error_set(err, errno, "cgroup.procs");
}

static void pass_over(pid_t pid, void *unused) { (void)pid, (void)unused; }

bool adopt_orphans(struct launch *launch, struct error *err) {
    if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0) return error_set(err, errno, "become a subreaper");
    return descendants_each_child(launch->init, pass_over, NULL) ||
           error_set(err, errno, "list its children in /proc");
}

static void send_signal(pid_t pid, void *signal) { kill(pid, *(int *)signal); }

void signal_tree(const struct launch *launch, int signal) {
    if (launch->in_place)
        descendants_each(launch->init, send_signal, &signal);
    else
        kill(-1, signal);
}

/* In a PID namespace the kernel does it, once init has exited. */
void end_tree(const struct launch *launch) {
    if (launch->in_place) descendants_end(NULL, NULL);
}
