#include "base/os/spawn.h"

#include "base/arena.h"
#include "base/fd.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>

enum { STACK_BYTES = 32 << 10 };

struct child {
    const struct spawn *request;
    int *sources, *targets; /* of the descriptors */
    size_t fd_count;
    pid_t parent;
    int failure; /* an errno, written by a child that shares our memory */
};

/* A child that executes never returns, so a sanitizer's marks would stay on the stack that it borrowed. */
#define UNSANITIZED __attribute__((no_sanitize("address")))

UNSANITIZED static bool map_descriptors(const struct child *child) {
    for (size_t i = 0; i < child->fd_count; i++) {
        int source = child->sources[i], target = child->targets[i];
        /* dup2 would close a descriptor that a later entry still needs. */
        for (size_t later = i + 1; later < child->fd_count && source != target; later++)
            if (child->sources[later] == target) child->sources[later] = fcntl(target, F_DUPFD_CLOEXEC, 0);
        if ((source == target ? fcntl(target, F_SETFD, 0) : dup2(source, target)) < 0) return false;
    }
    return fd_close_others(0, child->targets, child->fd_count);
}

UNSANITIZED static bool set_up(const struct child *child) {
    unsigned flags = child->request->flags;
    sigset_t mask;
    if (flags & SPAWN_PDEATHSIG) {
        /* The signal is not sent if the parent is gone already. */
        if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || getppid() != child->parent) return false;
    }
    if (flags & SPAWN_SETSID && setsid() < 0) return false;
    if (!map_descriptors(child)) return false;
    if (flags & SPAWN_BLOCK_SIGNALS)
        sigfillset(&mask);
    else
        sigemptyset(&mask);
    return sigprocmask(SIG_SETMASK, &mask, NULL) == 0;
}

/* A container's filter may refuse execve; see oci/runtime/exec_listener.h. */
UNSANITIZED static int execute(void *argument) {
    struct child *child = argument;
    if (set_up(child))
        execveat(AT_FDCWD, child->request->path, (char *const *)child->request->argv, (char *[]){NULL}, 0);
    child->failure = errno;
    return STATUS_REFUSED;
}

/* As vfork. Not posix_spawn, which leaves two signals ignored that the confined program would inherit. */
static pid_t start_program(struct child *child) {
    static max_align_t stack[STACK_BYTES / sizeof(max_align_t)];
    return clone(execute, stack + COUNT(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, child);
}

static pid_t start_function(const struct child *child) {
    const struct spawn *request = child->request;
    pid_t pid = fork();
    if (pid) return pid;
    prctl(PR_SET_NAME, request->name, 0, 0, 0);
    _exit(set_up(child) ? request->function(request->argument) : STATUS_REFUSED);
}

bool spawn(const struct spawn *request, struct process *out, struct error *err) {
    ARENA_SCOPE;
    struct child child = {request, arena_alloc(request->fd_count, sizeof(int)),
                          arena_alloc(request->fd_count, sizeof(int)), .parent = getpid()};
    const char *name = request->function ? request->name : request->path;
    for (const struct spawn_fd *fd = request->fds; fd && fd < request->fds + request->fd_count; fd++) {
        if (fd->ours < 0) continue;
        child.sources[child.fd_count] = fd->ours;
        child.targets[child.fd_count++] = fd->theirs;
    }
    *out = (struct process){0};
    /* If SIGCHLD is ignored, the kernel reaps children at once, and their ids and statuses are lost. Setting
     * the default again would discard one that is pending. */
    struct sigaction on_child;
    if (sigaction(SIGCHLD, NULL, &on_child) == 0 && on_child.sa_handler == SIG_IGN) signal(SIGCHLD, SIG_DFL);
    pid_t pid = request->function ? start_function(&child) : start_program(&child);
    if (pid < 0) return error_set(err, errno, "start %s", name);
    *out = (struct process){pid, pidfd_of(pid)};
    if (!child.failure && out->pidfd < 0 && errno != ENOSYS) child.failure = errno;
    if (!child.failure) return true;
    process_kill(out);
    /* execve also gives ENOENT if the program exists but its dynamic loader does not. */
    if (child.failure == ENOENT && request->path && access(request->path, F_OK) == 0)
        return error_set(err, 0, "start %s: it needs glibc, whose dynamic loader is missing", name);
    return error_set(err, child.failure, "start %s", name);
}

bool spawn_service(const char *path, const char *const *argv, int input, int output, struct process *out,
                   struct error *err) {
    const struct spawn_fd fds[] = {
        {input, STDIN_FILENO}, {output, STDOUT_FILENO}, {STDERR_FILENO, STDERR_FILENO}};
    return spawn(&(struct spawn){path, argv, .fds = fds, .fd_count = COUNT(fds), .flags = SPAWN_SERVICE}, out,
                 err);
}
