#include "base/spawn.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct spawning {
    const char *path;
    const char *const *argv;
    const int *fds; /* of a service */
    pid_t parent;   /* with which it dies, or 0 */
    int failure;
};

/* These never return, so a sanitizer's marks would stay on the stack for the next child. */
#define UNSANITIZED __attribute__((no_sanitize("address")))

UNSANITIZED static bool become_service(const struct spawning *spawning) {
    sigset_t none;
    sigemptyset(&none);
    return setsid() >= 0 &&
           (!spawning->parent ||
            (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 && getppid() == spawning->parent)) &&
           dup2(spawning->fds[0], STDIN_FILENO) >= 0 && dup2(spawning->fds[1], STDOUT_FILENO) >= 0 &&
           close_range(STDERR_FILENO + 1, ~0U, 0) == 0 && sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

UNSANITIZED static int become(void *argument) {
    struct spawning *spawning = argument;
    if (!spawning->fds || become_service(spawning))
        execve(spawning->path, (char *const *)spawning->argv, (char *[]){NULL});
    spawning->failure = errno;
    return STATUS_REFUSED;
}

/* Not posix_spawn, which leaves two signals ignored that the confined program would inherit. */
static bool spawn(struct spawning *spawning, pid_t *pid, struct error *err) {
    static max_align_t stack[1024];
    pid_t child = clone(become, stack + COUNT(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, spawning);
    if (child > 0) *pid = child;
    return (child > 0 && !spawning->failure) ||
           error_set(err, child < 0 ? errno : spawning->failure, "start %s", spawning->path);
}

bool spawn_program(const char *path, const char *const *argv, pid_t *pid, struct error *err) {
    return spawn(&(struct spawning){.path = path, .argv = argv}, pid, err);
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

int spawn_end(pid_t *pid) {
    int status = 0;
    if (*pid > 0 && kill(*pid, SIGKILL) == 0) TEMP_FAILURE_RETRY(waitpid(*pid, &status, 0));
    *pid = 0;
    return status;
}
