#include "base/os/process.h"

#include "base/fd.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

int pidfd_of(pid_t pid) { return (int)syscall(SYS_pidfd_open, pid, 0); }

bool pidfd_signal(int pidfd, int signal) {
    return syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0) == 0;
}

bool pidfd_has_exited(int pidfd) { return poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, 0) > 0; }

bool process_move_to_another_cpu(pid_t child) {
    cpu_set_t before, mask;
    int here = sched_getcpu();
    /* An outer sandbox may punish these calls, or record them as the program's. */
    if (here < 0 || prctl(PR_GET_SECCOMP, 0, 0, 0, 0) != 0) return true;
    if (sched_getaffinity(child, sizeof before, &before) < 0) return true;
    mask = before;
    CPU_CLR((size_t)here, &mask);
    if (sched_setaffinity(child, sizeof mask, &mask) < 0) return true;
    /* The kernel remembers a mask that was asked for, and a cpuset that grows later would not widen it. So
     * every CPU is asked for, unless that gives more than before. */
    memset(&mask, 0xff, sizeof mask);
    if (sched_setaffinity(child, sizeof mask, &mask) < 0 || sched_getaffinity(child, sizeof mask, &mask) < 0)
        return false;
    return CPU_EQUAL(&mask, &before) || sched_setaffinity(child, sizeof before, &before) == 0;
}

bool process_signal(const struct process *process, int signal) {
    if (!process->pid) return false;
    /* Without a pidfd the id is still safe to use: only process_wait reaps the child, and that forgets it. */
    return process->pidfd >= 0 ? pidfd_signal(process->pidfd, signal) : kill(process->pid, signal) == 0;
}

int process_wait(struct process *process, struct rusage *usage) {
    int status = 0;
    if (process->pid) TEMP_FAILURE_RETRY(wait4(process->pid, &status, __WALL, usage));
    process_forget(process);
    return status;
}

int process_kill(struct process *process) {
    if (!process_signal(process, SIGKILL)) process_forget(process);
    return process_wait(process, NULL);
}

void process_forget(struct process *process) {
    if (process->pid) fd_drop(&process->pidfd);
    *process = (struct process){0};
}
