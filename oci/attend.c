#include "oci/attend.h"

#include "base/spawn.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* A terminal signals our whole process group, but tells only a session's leader that it has hung up. */
static bool came_to_us_alone(const siginfo_t *info) {
    bool hangs_up = (info->si_signo == SIGHUP || info->si_signo == SIGCONT) && getsid(0) == getpid();
    return info->si_code != SI_KERNEL || hangs_up || info->si_signo == SIGALRM;
}

/* If job control has stopped it, the shell has to see us stop too. */
static bool has_ended(pid_t child, int *status) {
    pid_t changed = waitpid(child, status, WNOHANG | WUNTRACED);
    if (changed <= 0 || !WIFSTOPPED(*status)) return changed;
    if (WSTOPSIG(*status) != SIGSTOP) raise(SIGSTOP);
    return false;
}

bool attend(const char *const *argv, int *status, struct error *err) {
    sigset_t all, before;
    pid_t child = 0;
    sigfillset(&all);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_SETMASK, &all, &before);
    bool started = spawn_deputy(argv, &before, &child, err);
    if (!started) spawn_end(&child);
    for (siginfo_t info; child;) {
        int received = sigwaitinfo(&all, &info);
        if (received == SIGCHLD && has_ended(child, status)) child = 0;
        if (received > 0 && received != SIGCHLD && came_to_us_alone(&info)) kill(child, received);
    }
    /* What is left to do has a deadline, and no other signal may cut it short. */
    sigdelset(&all, SIGALRM);
    sigprocmask(SIG_SETMASK, &all, NULL);
    return started;
}

int attend_exit_alike(int status) {
    sigset_t only;
    if (WIFEXITED(status)) return WEXITSTATUS(status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    sigemptyset(&only);
    sigaddset(&only, WTERMSIG(status));
    signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(WTERMSIG(status));
    return STATUS_SIGNALLED + WTERMSIG(status);
}
