/* Removes the escape sequences that reach the clipboard or the files of the user's machine from a program's
 * output, and notes the modes that the others set.
 *
 * Only the start of a sequence is held back, until it is known to be harmless. Every introducer counts, even
 * inside a string, because terminals disagree on where a string ends, and tmux and screen unwrap theirs. A
 * start that is malformed or cut short is dropped, since some terminal might complete it with what follows.
 */
#pragma once

#include "runner/supervisor/terminal_modes.h"

/* A filter writes at most FILTER_GROWTH bytes for each that it reads, and what it held from before. */
enum { MAX_HELD_BYTES = 1024, FILTER_GROWTH = 2 };

enum filter_state { FILTER_TEXT, FILTER_ESCAPE, FILTER_CONTROL, FILTER_STRING_START, FILTER_DISCARD };

/* Zeroed is ready. */
struct terminal_filter {
    bool maybe_8_bit;  /* the terminal could take a byte of a UTF-8 character for a C1 control */
    bool under_screen; /* GNU screen, which reads a doubled ESC differently from tmux */

    enum filter_state state;
    unsigned char held[MAX_HELD_BYTES];
    char name[MAX_HELD_BYTES + 2]; /* `held` in its 7-bit form, without ESC and what terminals skip */
    size_t held_count, name_length;
    bool shown;             /* `held` may be text, so it has been written already */
    bool holds_c2;          /* which starts a C1 control in UTF-8 */
    unsigned continuations; /* the bytes that the current UTF-8 character still has */
    bool in_string, in_dcs; /* that the terminal has seen the start of */
    bool ends_discard;      /* the held ESC ended a discarded string */
    bool discards_next_dcs; /* screen's passthrough comes in pieces */
    bool saw_enquiry;       /* ENQ, to which a terminal may reply with any text */

    bool suspended;
    struct terminal_modes wanted, actual; /* they differ only while it is suspended */
    unsigned char *out;
};

/* Returns how many bytes it wrote to `out`. */
size_t terminal_filter_run(struct terminal_filter *filter, const char *text, size_t length, char *out);
/* What gives the terminal back as it was, when the program has stopped or ended. */
struct mode_text terminal_filter_suspend(struct terminal_filter *filter);
/* What ends any sequence that the program has begun, and readies the screen for text of ours. */
struct mode_text terminal_filter_cover(struct terminal_filter *filter);
/* What sets the program's modes again. Empty unless it is suspended. */
struct mode_text terminal_filter_resume(struct terminal_filter *filter);
