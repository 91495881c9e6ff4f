/* Makes the supervisor and the program act as one job: forwards signals, relays the terminal, and stops and
 * continues with the program. */
#pragma once

#include "runner/supervisor/signal_witness.h"
#include "runner/supervisor/terminal_question.h"

struct job_control {
    struct sandbox *sandbox;
    struct loop *loop;
    struct terminal terminal;
    struct terminal_question question;
    struct signal_witness witness;
    int signals; /* a signalfd */
    struct loop_source signal_source;

    bool stop_asked, stopped; /* the program was sent SIGTSTP; it has stopped */
    int stopping_by;          /* the signal by which we stop too, once its output is shown; or 0 */
    bool stop_whole_group;
    bool continue_deferred;         /* SIGCONT waits until the signals before it are forwarded */
    bool asked_to_end, interrupted; /* as in struct run_end */
};

/* Also fills in how the sandbox's terminal starts out. */
void job_control_init(struct job_control *job, struct stdio *stdio);
/* From here on, signals wait for job_control_start. */
MUST_USE bool job_control_block_signals(struct job_control *job, struct error *err);
/* Between the backend's `create` and `start`. Takes the sandbox's terminal. */
MUST_USE bool job_control_attach(struct job_control *job, struct sandbox *sandbox, struct loop *loop,
                                 struct error *err);
/* Before the start: a signal that has come and asks the program to end, or 0. */
int job_control_pending_end(void);
void job_control_start(struct job_control *job);
void job_control_on_stop(struct job_control *job, int signal);
/* Once the sandbox has stopped. Waits until the terminal has shown the last of its output, but only briefly
 * if a signal to us has ended the program, or now asks us to end. */
void job_control_stop(struct job_control *job, bool program_was_killed);
void job_control_destroy(struct job_control *job);

/* Takes a signal's default action now, though it is blocked. `whole_group` sends it to our process group. */
void signal_reraise(int signal, bool whole_group);
