/* Asks the user a question on the terminal that a program is using.
 *
 * The question covers the program's screen, and the program's output waits. Keys go on to the program until
 * the terminal has replied to all that it was asked, and none has been typed for a while. */
#pragma once

#include "runner/supervisor/terminal.h"
#include "runner/supervisor/terminal_answer.h"
#include "runner/supervisor/terminal_pipes.h"

enum question_result { QUESTION_ANSWERED, QUESTION_INTERRUPTED, QUESTION_TIMED_OUT, QUESTION_UNASKED };

/* It and its texts have to last until `on_done` has been called, or it is withdrawn. */
struct question {
    const char *text; /* lines that are safe on a terminal */
    const char *const *words;
    int seconds;
    /* `text` is one of `words`, or why it could not be asked. */
    void (*on_done)(void *owner, enum question_result result, const char *text);
    void *owner;
};

enum question_phase { PHASE_WAITING, PHASE_SHOWN, PHASE_ANSWERED };

struct terminal_question {
    struct terminal *terminal;
    struct terminal_pipes pipes;
    const struct question *asked; /* or NULL */
    enum question_phase phase;
    int64_t deadline, phase_since, quiet_since, uncovered_at;
    struct answer_reader reader;
    bool changed_modes; /* the relay was not holding the terminal */
    bool has_stopped;
    struct termios saved;
    struct loop_source timer, widening;
};

/* Why no question can be asked now; or NULL. */
const char *terminal_question_obstacle(const struct terminal_question *state);
/* One at a time. `on_done` is called from the loop. */
void terminal_question_ask(struct terminal_question *state, const struct question *question);
/* `on_done` is not called. */
void terminal_question_withdraw(struct terminal_question *state);
/* Before the terminal changes hands. The question comes back if it can. */
void terminal_question_postpone(struct terminal_question *state);
/* For a signal that asks the program to end. */
void terminal_question_interrupt(struct terminal_question *state);
void terminal_question_resize(struct terminal_question *state);
/* Once the loop has ended. */
void terminal_question_stop(struct terminal_question *state);
