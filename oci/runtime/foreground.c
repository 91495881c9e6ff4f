#include "oci/runtime/foreground.h"

#include "base/fd.h"
#include "oci/runtime/early_signal.h"
#include "runner/log.h"
#include "runner/supervisor/signal_witness.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

struct foreground {
    const struct settings *settings;
    const char *id;
    pid_t runtime;
    int signals, status;
    struct signal_witness witness;
    bool done;
};

/* The runtime is in our process group, and has not been reaped. */
static void forward(void *owner, int signal, bool to_group) {
    const struct foreground *foreground = owner;
    if (!to_group && !foreground->done) kill(foreground->runtime, signal);
}

static void on_signal(void *owner) {
    struct foreground *foreground = owner;
    struct signalfd_siginfo info;
    if (read(foreground->signals, &info, sizeof info) != sizeof info) return;
    if (info.ssi_signo == SIGCHLD) {
        foreground->done = waitpid(foreground->runtime, &foreground->status, WNOHANG) > 0;
        return;
    }
    early_signal_note(foreground->settings, foreground->id, (int)info.ssi_signo);
    signal_witness_ask(&foreground->witness, (int)info.ssi_signo, false);
}

/* Unlike any other child of ours, it gets our descriptors and our environment. */
static _Noreturn void execute(char *const *argv, pid_t parent, const sigset_t *mask) {
    const char *activated = getenv("LISTEN_PID");
    if (activated && text_equal(activated, text_format("%d", parent)))
        setenv("LISTEN_PID", text_format("%d", getpid()), true);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 && getppid() == parent &&
        sigprocmask(SIG_SETMASK, mask, NULL) == 0)
        execv(*argv, argv);
    log_line("error: cannot run %s: %s", *argv, strerror(errno));
    _exit(STATUS_INVALID);
}

/* Those that stop a job stop us too, as a shell expects. */
static int catch_signals(sigset_t *before) {
    sigset_t set;
    sigfillset(&set);
    sigdelset(&set, SIGTSTP);
    sigdelset(&set, SIGTTIN);
    sigdelset(&set, SIGTTOU);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (number != SIGCHLD && sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigdelset(&set, number);
    }
    signal(SIGCHLD, SIG_DFL);
    return sigprocmask(SIG_BLOCK, &set, before) == 0 ? signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK) : -1;
}

int foreground_run(const struct settings *settings, const char *id, char *const *argv, struct error *err) {
    sigset_t before;
    struct loop_source source = {0};
    struct foreground foreground = {settings, id, .signals = catch_signals(&before),
                                    .witness = SIGNAL_WITNESS_NONE};
    const pid_t self = getpid();
    if (foreground.signals < 0 || (foreground.runtime = fork()) < 0)
        return error_set(err, errno, "start %s", *argv), -1;
    if (!foreground.runtime) execute(argv, self, &before);
    struct loop *loop = loop_create(err);
    if (!loop || !signal_witness_start(&foreground.witness, loop, forward, &foreground, err)) return -1;
    loop_when_readable(loop, &source, foreground.signals, on_signal, &foreground);
    if (!loop_run(loop, &foreground.done, err)) return -1;
    loop_cancel(&source);
    signal_witness_stop(&foreground.witness);
    process_kill(&foreground.witness.process);
    loop_destroy(loop);
    early_signal_take(settings, id);
    return WIFSIGNALED(foreground.status) ? STATUS_SIGNALLED + WTERMSIG(foreground.status)
                                          : WEXITSTATUS(foreground.status);
}
