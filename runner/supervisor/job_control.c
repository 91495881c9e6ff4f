#include "runner/supervisor/job_control.h"

#include "base/fd.h"

#include <signal.h>
#include <sys/signalfd.h>

enum { DRAIN_OUTPUT_SECONDS = 1 };

static bool asks_to_end(int signal) {
    return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT;
}

void signal_reraise(int signal, bool whole_group) {
    sigset_t only, before;
    sigemptyset(&only);
    sigaddset(&only, signal);
    kill(whole_group ? 0 : getpid(), signal);
    sigprocmask(SIG_UNBLOCK, &only, &before);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static void resume(struct job_control *job) {
    bool holding = job->terminal.wanted && terminal_hold(&job->terminal);
    terminal_resume(&job->terminal);
    job->sandbox->backend->set_foreground(job->sandbox, holding);
    job->stop_asked = job->stopped = false;
    job->stopping_by = 0;
}

static void on_continue(struct job_control *job) {
    terminal_question_postpone(&job->question);
    /* A shell ends a stopped job with SIGTERM and then SIGCONT. If the program continued first, it could stop
     * again before SIGTERM came. */
    job->continue_deferred = job->witness.unanswered != 0;
    if (job->continue_deferred) return;
    /* The program may have given its terminal to a job of its own, which must keep it. */
    if (!job->stopped && job->terminal.holding && terminal_hold(&job->terminal)) return;
    resume(job);
}

/* The program gets a signal as it would have outside: alone, or with its process group. */
static void forward(void *owner, int signal, bool to_group) {
    struct job_control *job = owner;
    job->sandbox->backend->signal(job->sandbox, signal, to_group ? SIGNAL_PROCESS_GROUP : SIGNAL_PROGRAM);
    job->interrupted |= signal == SIGINT && to_group;
    if (job->continue_deferred) on_continue(job);
}

static void handle_signal(struct job_control *job, const struct signalfd_siginfo *info) {
    int signal = (int)info->ssi_signo;
    job->asked_to_end |= asks_to_end(signal);
    job->stop_asked |= signal == SIGTSTP;
    if (asks_to_end(signal)) terminal_question_interrupt(&job->question);
    if (signal == SIGTSTP) terminal_question_postpone(&job->question);
    /* The kernel sends a terminal's signals to a whole job, and a timer's to one process. */
    bool known_for_group = signal == SIGTSTP || (info->ssi_code == SI_KERNEL && signal != SIGALRM);
    if (signal == SIGCONT) {
        on_continue(job);
    } else if (signal == SIGWINCH && job->terminal.master >= 0) {
        terminal_resize(&job->terminal);
        terminal_question_resize(&job->question);
    } else {
        signal_witness_ask(&job->witness, signal, known_for_group);
    }
}

/* Returns whether SIGCONT was among them. */
static bool handle_pending_signals(struct job_control *job) {
    struct signalfd_siginfo info;
    bool continued = false;
    while (read(job->signals, &info, sizeof info) == sizeof info) {
        handle_signal(job, &info);
        continued |= info.ssi_signo == SIGCONT;
    }
    return continued;
}

static void on_signals(void *job) { handle_pending_signals(job); }

static void stop_ourselves(void *owner) {
    struct job_control *job = owner;
    int signal = job->stopping_by;
    if (!signal) return;
    job->stopping_by = 0;
    terminal_release(&job->terminal);
    signal_reraise(signal, job->stop_whole_group);
    if (handle_pending_signals(job)) return;
    /* The kernel does not stop an orphaned process group, and no shell will give it the terminal. */
    if (signal == SIGTTIN) terminal_hang_up(&job->terminal);
    resume(job);
}

void job_control_on_stop(struct job_control *job, int signal) {
    struct terminal *terminal = &job->terminal;
    bool needs_terminal = (signal == SIGTTIN || signal == SIGTTOU) && terminal->master >= 0;
    terminal_question_postpone(&job->question);
    job->stopped = true;
    terminal->wanted |= needs_terminal;
    if (needs_terminal && terminal_hold(terminal)) {
        resume(job);
        return;
    }
    /* With no terminal there is no job control: a program that stops itself does not stop us. */
    if (terminal->master < 0 && !job->stop_asked) return;
    job->stopping_by = needs_terminal ? SIGTTIN : SIGTSTP;
    /* Only a real key press may stop the caller's other processes. */
    job->stop_whole_group = terminal->holding && terminal->last_signal_key == SIGTSTP;
    terminal->last_signal_key = 0;
    if (!terminal_flush(terminal)) stop_ourselves(job);
}

static void on_unclaimed_line(void *job) { resume(job); }

void job_control_init(struct job_control *job, struct stdio *stdio) {
    *job = (struct job_control){
        .question.terminal = &job->terminal, .signals = -1, .witness = SIGNAL_WITNESS_NONE};
    terminal_init(&job->terminal, stdio, (struct terminal_handlers){job, on_unclaimed_line, stop_ourselves});
}

/* An ignored signal stays ignored, in the program too, as under nohup. */
bool job_control_block_signals(struct job_control *job, struct error *err) {
    static const int forwarded[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,  SIGUSR1, SIGUSR2,
                                    SIGALRM, SIGTSTP, SIGCONT, SIGWINCH, SIGPWR};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT(forwarded); i++) {
        struct sigaction action;
        if (sigaction(forwarded[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, forwarded[i]);
    }
    /* An image may name one as its stop signal. */
    for (int signal = SIGRTMIN; signal <= SIGRTMAX; signal++) sigaddset(&set, signal);
    sigset_t blocked = set;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    if (sigprocmask(SIG_BLOCK, &blocked, NULL) == 0)
        job->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    return job->signals >= 0 || error_set(err, errno, "catch signals");
}

bool job_control_attach(struct job_control *job, struct sandbox *sandbox, struct loop *loop,
                        struct error *err) {
    job->sandbox = sandbox;
    job->loop = loop;
    job->terminal.master = fd_take(&sandbox->terminal);
    /* The witness is a fork, so it comes before the terminal's thread. */
    return signal_witness_start(&job->witness, loop, forward, job, err) &&
           terminal_attach(&job->terminal, loop, err);
}

void job_control_start(struct job_control *job) {
    loop_when_readable(job->loop, &job->signal_source, job->signals, on_signals, job);
    terminal_pipes_start(&job->question.pipes, job->loop);
    if (!terminal_start(&job->terminal)) resume(job);
}

int job_control_pending_end(void) {
    sigset_t pending;
    sigpending(&pending);
    for (int signal = 1; signal < SIGRTMIN; signal++)
        if (asks_to_end(signal) && sigismember(&pending, signal)) return signal;
    return 0;
}

static bool read_request_to_end(const struct job_control *job) {
    struct signalfd_siginfo info;
    while (read(job->signals, &info, sizeof info) == sizeof info)
        if (asks_to_end((int)info.ssi_signo)) return true;
    return false;
}

void job_control_stop(struct job_control *job, bool program_was_killed) {
    bool ending = job->asked_to_end && program_was_killed;
    loop_cancel(&job->signal_source);
    signal_witness_stop(&job->witness);
    terminal_question_stop(&job->question);
    while (!terminal_drain(&job->terminal, DRAIN_OUTPUT_SECONDS) ||
           !terminal_pipes_drain(&job->question.pipes, DRAIN_OUTPUT_SECONDS))
        if (ending || read_request_to_end(job)) break;
    terminal_pipes_close(&job->question.pipes);
    terminal_hang_up(&job->terminal);
}

void job_control_destroy(struct job_control *job) {
    process_wait(&job->witness.process, NULL);
    fd_drop(&job->signals);
}
