#include "base/spawn.h"

#include "base/cpus.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/raw_call.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_WORDS = 1024 };

struct spawning {
    const char *path;
    const char *const *argv;
    const int *fds;       /* NULL for a deputy */
    const sigset_t *mask; /* a deputy's */
    pid_t parent;         /* with which it dies, or 0 */
    int failure;
};

/* Unless they fail, these never return, so a sanitizer's marks would stay on the stack for the next child. */
#define UNSANITIZED __attribute__((no_sanitize("address")))

UNSANITIZED static bool tie_to(pid_t parent) {
    return !parent || (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 && getppid() == parent);
}

UNSANITIZED static bool become_service(const struct spawning *spawning) {
    sigset_t none;
    sigemptyset(&none);
    return setsid() >= 0 && dup2(spawning->fds[0], STDIN_FILENO) >= 0 &&
           dup2(spawning->fds[1], STDOUT_FILENO) >= 0 && close_range(STDERR_FILENO + 1, ~0U, 0) == 0 &&
           sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

UNSANITIZED static int become(void *argument) {
    struct spawning *spawning = argument;
    if (tie_to(spawning->parent) &&
        (spawning->fds ? become_service(spawning) : sigprocmask(SIG_SETMASK, spawning->mask, NULL) == 0))
        execve(spawning->path, (char *const *)spawning->argv, spawning->fds ? (char *[]){NULL} : environ);
    spawning->failure = errno;
    return STATUS_REFUSED;
}

/* Not posix_spawn, which leaves two signals ignored that the confined program would inherit. */
static bool spawn(struct spawning *spawning, pid_t *pid, struct error *err) {
    static max_align_t stack[STACK_WORDS];
    pid_t child = clone(become, stack + COUNT(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, spawning);
    if (child > 0) *pid = child;
    return (child > 0 && !spawning->failure) ||
           error_set(err, child < 0 ? errno : spawning->failure, "start %s", spawning->path);
}

struct hurried {
    const char *path;
    const char *const *argv;
    int gate[2]; /* a pipe, whose end lets the child go on */
    int failure;
    max_align_t stack[STACK_WORDS / 8];
};

/* The parent goes on in the same memory meanwhile, so errno is not ours to touch. */
UNSANITIZED static int execute(void *argument) {
    static const char *const no_variables[] = {NULL};
    struct hurried *child = argument;
    char byte = 0;
    long result = raw_call(SYS_close, child->gate[1], 0, 0, 0, 0);
    if (result == 0) result = raw_call(SYS_read, child->gate[0], (long)&byte, 1, 0, 0);
    if (result == 0)
        result = raw_call(SYS_execve, (long)child->path, (long)child->argv, (long)no_variables, 0, 0);
    child->failure = (int)-result;
    return STATUS_REFUSED;
}

bool spawn_program(const char *path, const char *const *argv, pid_t *pid, const int **failure,
                   struct error *err) {
    struct hurried *child = NEW(struct hurried);
    child->path = path;
    child->argv = argv;
    *failure = &child->failure;
    if (pipe2(child->gate, O_CLOEXEC) < 0) return error_set(err, errno, "start %s", path);
    SCOPED_FD entrance = child->gate[0];
    SCOPED_FD latch = child->gate[1];
    *pid = clone(execute, child->stack + COUNT(child->stack), CLONE_VM | SIGCHLD, child);
    if (*pid < 0 ? error_set(err, errno, "start %s", path) : cpus_set_apart(*pid, err)) return true;
    spawn_end(pid);
    return false;
}

bool spawn_service(const char *path, const char *const *argv, int first, int second, pid_t *pid,
                   struct error *err) {
    const int fds[] = {first, second};
    return spawn(&(struct spawning){.path = path, .argv = argv, .fds = fds, .parent = getpid()}, pid, err);
}

bool spawn_apart(const char *const *argv, int input, pid_t *pid, struct error *err) {
    const int fds[] = {input, input};
    return spawn(&(struct spawning){.path = argv[0], .argv = argv, .fds = fds}, pid, err);
}

bool spawn_deputy(const char *const *argv, const sigset_t *mask, pid_t *pid, struct error *err) {
    return spawn(&(struct spawning){.path = argv[0], .argv = argv, .mask = mask, .parent = getpid()}, pid,
                 err);
}

int spawn_end(pid_t *pid) {
    int status = 0;
    if (*pid > 0 && kill(*pid, SIGKILL) == 0) TEMP_FAILURE_RETRY(waitpid(*pid, &status, 0));
    *pid = 0;
    return status;
}
