/* Copies what the program prints to the caller's terminal, in a thread of its own.
 *
 * A write to a terminal that nobody reads blocks. O_NONBLOCK does not help, since the caller's other
 * processes share that flag. */
#pragma once

#include "base/error.h"
#include "runner/supervisor/terminal_filter.h"

#include <pthread.h>

struct terminal_output {
    int control; /* to the thread. Readable when a flush is done; -1 once the thread has been told to end */
    bool running;
    pthread_t thread;
    int master, screen, threads_control; /* the thread's */
    struct terminal_filter *filter;      /* the same */
    _Atomic bool is_covered;
    struct {
        _Atomic unsigned unpainted; /* requests that the thread has yet to write */
        _Atomic bool needs_repaint, wants_paste_marks, saw_enquiry;
    } covered; /* what the thread found when it last covered the screen */
};

#define TERMINAL_OUTPUT_NONE ((struct terminal_output){.control = -1})

/* `screen` may be -1, and the output is then discarded. */
MUST_USE bool terminal_output_start(struct terminal_output *output, int master, int screen,
                                    struct error *err);
/* The thread copies nothing before this. Call it once the screen's modes are set, since those decide whether
 * a carriage return is dropped. */
void terminal_output_begin(const struct terminal_output *output);
/* Asks for what has been printed so far to be shown, and then for the program's modes to be undone. False if
 * no answer will come. */
bool terminal_output_flush(const struct terminal_output *output);
/* Asks for the modes that a flush undid to be set again. */
void terminal_output_resume(const struct terminal_output *output);
/* Asks for `text` to be written on a screen that covers the program's, whose output waits from then on. */
void terminal_output_cover(struct terminal_output *output, const char *text);
/* Whether the last such text has been written. */
bool terminal_output_is_current(const struct terminal_output *output);
void terminal_output_uncover(const struct terminal_output *output);
/* For when `control` is readable. */
void terminal_output_flushed(const struct terminal_output *output);
/* The thread flushes, closes its descriptor of the master, and ends. Does not wait. */
void terminal_output_end(struct terminal_output *output);
/* The same, and waits at most `seconds`. If it returns false, the thread still uses `output`. */
bool terminal_output_join(struct terminal_output *output, int seconds);
