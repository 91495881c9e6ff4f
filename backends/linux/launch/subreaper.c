/* An init with no namespaces: the launcher itself, as a child subreaper. */
#include "backends/linux/launch/launch.h"
#include "base/os/descendants.h"
#include "base/os/process.h"

#include <fcntl.h>
#include <sys/prctl.h>

bool become_init(struct launch *launch, struct error *err) {
    launch->init = getpid();
    launch->init_pidfd = pidfd_of(launch->init);
    return launch->init_pidfd >= 0 || error_set(err, errno, "pidfd_open");
}

bool join_group(struct launch *launch, struct error *err) {
    if (!launch->in_group) return true;
    SCOPED_FD members = openat(launch->group, "cgroup.procs", O_WRONLY | O_CLOEXEC);
    return (members >= 0 && fd_write_all(members, "0", 1)) || error_set(err, errno, "cgroup.procs");
}

static void ignore_child(pid_t pid, void *unused) { (void)pid, (void)unused; }

/* Killing them at the end takes /proc/PID/task/PID/children, so that is tried now. */
bool adopt_orphans(struct launch *launch, struct error *err) {
    if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0) return error_set(err, errno, "become a subreaper");
    launch->is_subreaper = true;
    return descendants_each_child(launch->init, ignore_child, NULL) ||
           error_set_code(err, ERROR_PROC, errno, "list its children in /proc");
}
