#include "runner/run/supervise.h"

#include "base/fd.h"
#include "runner/run/descriptors.h"
#include "runner/run/terminal.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

struct supervisor {
    const struct backend *backend;
    struct execution *execution;
    struct terminal terminal;
    int signals;
    bool stop_asked, stopped; /* the tree was told to stop; it has */
    struct run_end end;
};

/* An ignored signal stays ignored, in the program too, as under nohup. */
static int catch_signals(void) {
    static const int caught[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,  SIGUSR1, SIGUSR2,
                                 SIGALRM, SIGTSTP, SIGCONT, SIGWINCH, SIGPWR};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT(caught); i++) {
        struct sigaction action;
        if (sigaction(caught[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, caught[i]);
    }
    /* An image may name one as its stop signal. */
    for (int signal = SIGRTMIN; signal <= SIGRTMAX; signal++) sigaddset(&set, signal);
    sigset_t blocked = set;
    sigaddset(&blocked, SIGPIPE);
    return sigprocmask(SIG_BLOCK, &blocked, NULL) < 0 ? -1 : signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* Takes a signal's default action now, though it is blocked. `everyone` is our whole process group. */
static void reraise(int signal, bool everyone) {
    sigset_t only, before;
    sigemptyset(&only);
    sigaddset(&only, signal);
    kill(everyone ? 0 : getpid(), signal);
    sigprocmask(SIG_UNBLOCK, &only, &before);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static void order(const struct supervisor *supervisor, enum tree_order what, int signal) {
    supervisor->backend->order(supervisor->execution, what, signal);
}

static void resume(struct supervisor *supervisor) {
    bool holding = supervisor->terminal.wanted && terminal_hold(&supervisor->terminal);
    order(supervisor, holding ? ORDER_RESUME_FOREGROUND : ORDER_RESUME_BACKGROUND, SIGCONT);
    supervisor->stop_asked = supervisor->stopped = false;
}

static void on_continue(struct supervisor *supervisor) {
    struct terminal *terminal = &supervisor->terminal;
    /* The program may have given its terminal to a job of its own, which must keep it. */
    if (!supervisor->stopped && terminal->holding && terminal_hold(terminal)) return;
    resume(supervisor);
}

/* Returns whether SIGCONT was among the signals. */
static bool forward_signals(struct supervisor *supervisor) {
    struct signalfd_siginfo info;
    bool continued = false;
    while (read(supervisor->signals, &info, sizeof info) == sizeof info) {
        int signal = (int)info.ssi_signo;
        /* A terminal signals a whole job, and kill(1) a single process. */
        bool whole_job = signal == SIGTSTP || (info.ssi_code == SI_KERNEL && signal != SIGALRM);
        if (signal == SIGCONT)
            on_continue(supervisor);
        else if (signal == SIGWINCH && supervisor->terminal.master >= 0)
            terminal_resize(&supervisor->terminal);
        else
            order(supervisor, whole_job ? ORDER_SIGNAL_GROUP : ORDER_SIGNAL_PROGRAM, signal);
        continued |= signal == SIGCONT;
        supervisor->end.asked_to_end |=
            signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT;
        supervisor->stop_asked |= signal == SIGTSTP;
        supervisor->end.interrupted |= signal == SIGINT && whole_job;
    }
    return continued;
}

static void on_stop(struct supervisor *supervisor, int signal) {
    struct terminal *terminal = &supervisor->terminal;
    bool needs_terminal = (signal == SIGTTIN || signal == SIGTTOU) && terminal->master >= 0;
    supervisor->stopped = true;
    terminal->wanted |= needs_terminal;
    if (needs_terminal && terminal_hold(terminal)) {
        resume(supervisor);
        return;
    }
    /* With no terminal there is no job control, and a program that stops itself does not stop its supervisor.
     */
    if (terminal->master < 0 && !supervisor->stop_asked) return;
    /* Only a real key press may stop the caller's other processes. */
    bool everyone = terminal->holding && terminal->last_signal_key == SIGTSTP;
    terminal->last_signal_key = 0;
    terminal_release(terminal);
    reraise(needs_terminal ? SIGTTIN : SIGTSTP, everyone);
    if (forward_signals(supervisor)) return;
    /* The kernel does not stop an orphaned job, and nobody will ever give this one the terminal. */
    if (needs_terminal) terminal_close(terminal);
    resume(supervisor);
}

static void follow(struct supervisor *supervisor) {
    struct terminal *terminal = &supervisor->terminal;
    for (;;) {
        struct pollfd sources[1 + TERMINAL_SOURCES] = {{supervisor->signals, POLLIN, 0}};
        terminal_sources(terminal, sources + 1);
        struct tree_event entry = supervisor->backend->wait(supervisor->execution, sources, COUNT(sources));
        if (entry.change == TREE_ENDED) {
            supervisor->end.status = entry.status;
            supervisor->end.timed_out = entry.timed_out;
            supervisor->end.relayed = terminal->holding && terminal->last_signal_key == SIGINT;
            return;
        }
        bool unclaimed = terminal_has_unclaimed_line(terminal, sources + 1);
        terminal_relay(terminal, sources + 1);
        terminal->wanted |= unclaimed;
        if (unclaimed) resume(supervisor);
        if (sources[0].revents) forward_signals(supervisor);
        if (entry.change == TREE_STOPPED) on_stop(supervisor, WSTOPSIG(entry.status));
    }
}

struct run_end supervise(const struct backend *backend, struct execution *execution,
                         const struct invocation *invocation, struct chore meanwhile) {
    SCOPED_FD signals = catch_signals();
    struct supervisor supervisor = {.backend = backend, .execution = execution, .signals = signals};
    struct console console = {0};
    struct start *start = &supervisor.end.start;
    if (signals < 0 && !error_set(&start->error, errno, "catch signals")) {
        start->result = START_SETUP_FAILED;
        return supervisor.end;
    }
    terminal_open(&supervisor.terminal, invocation->terminal_fds, &console);
    *start = backend->spawn(execution, &console, meanwhile);
    if (start->result != START_RUNNING) return supervisor.end;
    descriptors_release(invocation);
    supervisor.terminal.master = start->terminal;
    if (console.foreground && !terminal_hold(&supervisor.terminal)) resume(&supervisor);
    follow(&supervisor);
    terminal_close(&supervisor.terminal);
    return supervisor.end;
}

int supervise_exit_status(const struct run_end *end) {
    switch (end->start.result) {
    case START_SETUP_FAILED: return STATUS_REFUSED;
    case START_NOT_EXECUTABLE: return STATUS_NOT_EXECUTABLE;
    case START_NOT_FOUND: return STATUS_NOT_FOUND;
    case START_RUNNING: break;
    }
    if (end->timed_out) return STATUS_TIMED_OUT;
    if (WIFEXITED(end->status)) return WEXITSTATUS(end->status);
    /* A shell abandons a loop or a script only if its child really died of the interrupt. */
    if (WTERMSIG(end->status) == SIGINT && (end->interrupted || end->relayed) && getsid(0) != getpid())
        reraise(SIGINT, end->relayed);
    return STATUS_SIGNALLED + WTERMSIG(end->status);
}
