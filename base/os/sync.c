#include "base/os/sync.h"

#include "base/os/raw_syscall.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>

#include <sys/prctl.h>
#include <sys/syscall.h>

enum { STACK_BYTES = 4096 };

/* The child shares errno, and a sanitizer's state, with a parent that goes on running. So it makes raw calls.
 */
#define IN_CHILD __attribute__((no_sanitize("address", "undefined")))

IN_CHILD void sync_paths(const strings *paths) {
    EACH (path, paths) {
        long fd = raw_syscall(SYS_openat, AT_FDCWD, (long)*path, O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0, 0);
        if (fd < 0) continue;
        raw_syscall(SYS_fsync, fd, 0, 0, 0, 0);
        raw_syscall(SYS_close, fd, 0, 0, 0, 0);
    }
}

IN_CHILD static int run_child(void *paths) {
    raw_syscall(SYS_close_range, 0, ~0U, 0, 0, 0);
    raw_syscall(SYS_setsid, 0, 0, 0, 0, 0);
    raw_syscall(SYS_prctl, PR_SET_NAME, (long)"aasm-sync", 0, 0, 0);
    sync_paths(paths);
    return 0;
}

bool sync_paths_in_child(const strings *paths, struct process *out) {
    char *stack = arena_alloc(STACK_BYTES, 1);
    strings *kept = NEW(strings);
    *kept = *paths;
    int pidfd = -1;
    pid_t pid = clone(run_child, stack + STACK_BYTES, CLONE_VM | CLONE_PIDFD | SIGCHLD, kept, &pidfd);
    *out = pid < 0 ? (struct process){0} : (struct process){pid, pidfd};
    return pid > 0;
}
